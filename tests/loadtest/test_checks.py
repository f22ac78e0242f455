"""Each check must be able to fail."""

import numpy as np
import pytest

from loadtest import checks, report
from loadtest.baselines import sql
from loadtest.checks import StoredHit
from loadtest.commits import commit_times, percentiles_ms
from loadtest.recount import Recount
from loadtest.tenants import Tenants
from loadtest.workload import Workload
from speculapro.base.settings import from_mapping
from speculapro.rules.definition import from_document

TABLE = Workload(customers=20).table(0, 300)
RECOUNT = Recount(TABLE)
RULE = from_document(
    {
        "id": "busy",
        "features": {"n": {"entity": "customer", "agg": "count", "window": "7d"}},
        "when": "features.n >= 11",
    }
)
FEATURE = RULE.features["n"]
HITS = [
    StoredHit(position, "busy", {"n": count}, True)
    for position in np.flatnonzero(~TABLE.is_event & (TABLE.status < 2)).tolist()
    if (count := RECOUNT.value(FEATURE, position)) >= 11
]


@pytest.mark.parametrize(
    ("hits", "wrong"), [(HITS, 0), (HITS[1:], 1), ([*HITS, StoredHit(0, "busy", {"n": 1}, True)], 1)]
)
def test_a_missing_or_extra_hit_is_found(hits, wrong):
    tenants = Tenants(from_mapping({"SP_HASH_KEY": "k" * 16}), 1, [RULE], None)
    assert checks.hits_found(RECOUNT, tenants, TABLE, hits).wrong == wrong


def test_a_hit_that_counted_a_record_twice_is_found():
    doubled = HITS[0]._replace(features={"n": HITS[0].features["n"] + 1})
    check = checks.hit_values(RECOUNT, [RULE], [doubled, *HITS[1:]])
    assert (check.compared, check.wrong) == (len(HITS), 1)


@pytest.mark.parametrize(
    ("changed", "in_alerts", "wrong"),
    [
        ({}, 1, 0),
        ({"records": 299}, 1, 1),
        ({"records_unreadable": 1}, 1, 1),
        ({"hits": 2}, 1, 1),
        ({}, 0, 1),
    ],
)
def test_totals_that_do_not_add_up_are_found(changed, in_alerts, wrong):
    totals = {f"speculapro_{name}_total": n for name, n in {"records": 300, "hits": 1, **changed}.items()}
    assert checks.totals(lambda name: totals.get(name, 0), 300, HITS[:1], in_alerts).wrong == wrong


def test_a_wrong_baseline_value_is_found():
    right = RECOUNT.value(FEATURE, 250, sliding=True)
    assert sql.check_values(RECOUNT, [(250, FEATURE, right), (250, FEATURE, right + 1)]).wrong == 1


def test_a_record_is_committed_when_its_own_partition_has_passed_it():
    seen = [
        (0.0, np.array([0, 0])),
        (1.0, np.array([2, 0])),
        (2.0, np.array([2, 1])),
        (3.0, np.array([3, 1])),
    ]
    assert commit_times(seen, np.array([0, 0, 1, 0]), np.array([0, 1, 0, 2])).tolist() == [1, 1, 2, 3]


def test_percentiles_never_hide_a_slow_record_by_averaging():
    levels = percentiles_ms(np.array([0.01] * 99 + [2.0]))
    assert (levels["p50"], levels["p99"]) == (10, 2000)


def test_the_projection_names_the_part_that_runs_out_first():
    cpu_us = {"workers": 100, "redis": 50, "postgres": 10, "kafka": 0}
    assert report.project(cpu_us, workers=16, shards=1) == (20_000, "redis")
    assert report.project(cpu_us, workers=16, shards=16) == (160_000, "workers")
