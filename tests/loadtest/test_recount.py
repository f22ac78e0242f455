import asyncio
from datetime import datetime

import numpy as np
import pytest

from loadtest import checks, history
from loadtest.recount import Recount
from loadtest.tenants import Tenants
from loadtest.workload import ABSENT, KINDS, Table, Workload
from speculapro.base.settings import from_mapping
from speculapro.features.definitions import define
from speculapro.rules.definition import from_document
from tests.support.stack import fresh_name

CASH_IN = next(number for number, kind in enumerate(KINDS) if kind.type == "cash_in")
UNUSUAL_FEATURES = [
    {"entity": "customer", "agg": "stddev", "window": "30d"},
    {"entity": "customer", "agg": "min", "window": "this_week", "direction": "out"},
    {"entity": "customer", "agg": "count", "window": "14d", "hours": "same_hour"},
    {"entity": "customer", "agg": "count", "window": "30d", "status": "failed"},
    {"entity": "account", "agg": "max", "window": "this_month", "exclude_current": True},
    {"entity": "account", "agg": "avg", "window": "48h", "rounding": "up", "channel": ["momo", "agent"]},
    {"entity": "account_counterparty", "agg": "sum", "window": "20d"},
    {"entity": "counterparty", "agg": "distinct_customers", "window": "today"},
    {"entity": "device", "agg": "distinct_customers", "window": "30d"},
    {"entity": "device", "agg": "count", "window": "30d", "direction": "event"},
]


def deposits(*times):
    """One customer's deposits of 1.00, 10.00, 100.00 and so on."""
    count = len(times)
    zeros, absent = np.zeros(count, np.int32), np.full(count, ABSENT)
    at_ms = np.array([int(datetime.fromisoformat(f"{time}Z").timestamp() * 1000) for time in times])
    amounts = 100 * 10 ** np.arange(count)
    return Table(
        np.arange(count), at_ms, zeros, zeros, zeros, absent, absent, zeros + CASH_IN, zeros, amounts
    )


@pytest.mark.parametrize(
    ("rounding", "sliding", "total"), [("down", False, 1100), ("up", False, 1111), ("down", True, 1110)]
)
def test_a_window_is_whole_buckets_unless_it_slides(rounding, sliding, total):
    table = deposits("2026-03-02T14:10", "2026-03-02T14:50", "2026-03-02T15:05", "2026-03-03T14:35")
    feature = define(entity="customer", agg="sum", window="24h", rounding=rounding)
    assert Recount(table).value(feature, 3, sliding=sliding) == total


def test_later_records_and_absent_entities_count_for_nothing():
    recount = Recount(deposits("2026-03-02T14:10", "2026-03-02T14:11"))
    assert recount.value(define(entity="customer", agg="count", window="1h"), 0) == 1
    assert recount.value(define(entity="device", agg="count", window="1h"), 1) == 0


@pytest.mark.parametrize(("days_lost", "agrees"), [(0, True), (1, False)])
def test_final_tallies_pass_on_a_real_store_unless_it_missed_records(redis_url, days_lost, agrees):
    settings = from_mapping({"SP_REDIS_URL": redis_url, "SP_HASH_KEY": "k" * 16})
    features = {f"f{number}": feature for number, feature in enumerate(UNUSUAL_FEATURES)}
    rule = from_document({"id": "unusual", "features": features, "when": "txn.amount > 0.0"})
    workload, tenants = (
        Workload(customers=60, history_days=35, workspaces=2),
        Tenants(settings, 2, [rule], fresh_name()),
    )
    asyncio.run(history.load(Workload(customers=60, history_days=35 - days_lost, workspaces=2), tenants))
    table = workload.table(0, workload.history + 200)

    check = asyncio.run(
        checks.final_tallies(Recount(table), tenants, table.take(slice(workload.history, None)))
    )

    assert check.compared > 1900
    assert (check.wrong == 0) == agrees, check.examples
