"""Many workspaces, or a slow one, on one API worker."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.pipeline import command, payment, sql
from tests.support.stack import eventually
from tests.support.writers import PATIENT, Client, running

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

PACKS = ("behaviour", "limits", "mules", "structuring", "takeover")
BLOCK = "{id: test.block, action: block, realtime: true, when: txn.amount > 0.0}"
# Copy number n is named w-n, and its key is key-n.
COPY = """
INSERT INTO {table} SELECT (jsonb_populate_record(original, jsonb_build_object({changes}))).*
FROM {table} original, generate_series(1, 500) n
"""
OWNER = "'workspace_id', md5(n::text)::uuid"
CHANGES = {
    "workspaces": "'id', md5(n::text)::uuid, 'name', 'w-' || n",
    "rule_versions": OWNER,
    "rule_approvals": OWNER,
    "rules": OWNER,
    "api_keys": f"{OWNER}, 'id', gen_random_uuid(), 'digest', sha256(('key-' || n)::bytea)",
}


def test_with_500_workspaces_the_api_starts_decides_for_any_and_follows_a_change(tmp_path_factory):
    with running(tmp_path_factory) as stack:
        client = Client(stack, BLOCK, api=object())
        for pack in PACKS:
            command(stack, "rules", "install", pack, "-w", client.name)
        for table, changes in CHANGES.items():
            sql(stack, COPY.format(table=table, changes=changes))
        with stack.supervisor("api", **PATIENT) as client.api:
            for number in (1, 250, 500):
                client.key = f"key-{number}"
                answer = client.decide(payment("", "t-1"))
                assert (answer["decision"], answer["degraded"]) == ("block", False)
            command(stack, "rules", "disable", "test.block", "-w", "w-500")
            numbers = iter(range(10_000))
            eventually(lambda: client.decide(payment("", f"x-{next(numbers)}"))["decision"] != "block")
            assert client.api.log().count("api started") == 1


def test_one_workspaces_slow_rules_do_not_use_up_anothers_time(tmp_path_factory):
    rule = "{id: test.r%d, action: tag, realtime: true, when: 'txn.attributes.a.exists(x, x + 1 == 0)'}"
    with (
        running(tmp_path_factory, "api", SP_DECISION_DEADLINE="3s") as stack,
        ThreadPoolExecutor(150) as pool,
    ):
        client, slow = Client(stack, BLOCK), Client(stack, "\n---\n".join(rule % n for n in range(15)))
        numbers = itertools.count()
        for each in (client, slow):
            eventually(lambda each=each: not each.decide(payment("", f"x-{next(numbers)}"))["degraded"])
        heavy = (payment("", f"t-{number}", attributes={"a": [1] * 3000}) for number in range(150))
        burst = [pool.submit(slow.request, "POST", "/v1/decisions", record) for record in heavy]
        while not all(each.done() for each in burst):
            assert client.decide(payment("", f"x-{next(numbers)}"))["degraded_reason"] is None
        assert "deadline" in {each.result()[1].get("degraded_reason") for each in burst}
