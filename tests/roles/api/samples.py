"""Rules, records and look-ups that the tests of the API role share."""

from tests.support.pipeline import sql
from tests.support.writers import (
    settle,
)

COUNT = """
id: test.count
action: tag
realtime: true
features: {count: {entity: customer, agg: count, window: 24h}}
when: features.count >= 1
"""

SIM_SWAP = """
id: test.sim_swap
action: block
realtime: true
score: 90
when: has(customer.hours_since.sim_swap) && customer.hours_since.sim_swap < 1.0
"""


def stored_ids(stack, name: str) -> list[str]:
    settle(stack)
    query = "SELECT external_id FROM records JOIN workspaces ON id = workspace_id WHERE name = %s ORDER BY 1"
    return [external_id for (external_id,) in sql(stack, query, name)]


def count_of(decision: dict) -> int:
    return decision["hits"][0]["features"]["count"]


def sim_swap(external_id: str = "e-1") -> dict:
    when = {"occurred_at": "2026-03-03T14:30:00Z"}
    return {"external_id": external_id, "customer_external_id": "c-1", "type": "sim_swap"} | when
