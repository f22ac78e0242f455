import numpy as np
import pytest

from loadtest import rulesets, scenarios
from loadtest.messages import payloads
from loadtest.workload import ABSENT, Workload
from speculapro.records import wire
from speculapro.rules.files import load_rules

SMALL = Workload(customers=500, history_days=20)


def test_the_seed_alone_decides_the_records():
    def first(seed):
        return list(payloads(Workload(seed=seed, customers=50), 0, 120))

    assert first(1) == first(1) != first(2)


def test_any_stretch_equals_the_same_stretch_of_the_whole():
    assert list(payloads(SMALL, 730, 1610)) == list(payloads(SMALL, 0, 2000))[730:1610]


def test_only_history_is_backfill():
    around = payloads(SMALL, SMALL.history - 2, SMALL.history + 2)
    assert [bool(wire.parse(payload).backfill) for payload in around] == [True, True, False, False]


def test_it_has_the_documented_shape():
    table = Workload().table(0, 100_000)
    assert (np.diff(table.at_ms) > 0).all()
    assert (table.at_ms[-1] - table.at_ms[0]) / 86_400_000 == pytest.approx(10, abs=0.01)
    assert table.is_event.mean() == pytest.approx(0.02, abs=0.002)
    assert (table.device != ABSENT).mean() == pytest.approx(0.6, abs=0.01)
    records_each = np.bincount(table.counterparty[table.counterparty != ABSENT])
    assert records_each.max() > 2000 and np.median(records_each) < 5


def test_the_hot_counterparty_takes_half_of_the_live_records_and_leaves_the_history_alone():
    hot = Workload(customers=500, history_days=20, hot_share=0.5)
    assert list(payloads(hot, 0, hot.history)) == list(payloads(SMALL, 0, SMALL.history))
    live = hot.table(hot.history, hot.history + 10_000)
    assert 0.5 <= (live.counterparty == 0).mean() < 0.56


def test_the_standard_rules_cover_every_entity_and_bucket_size():
    rules = load_rules([scenarios.STANDARD_RULES])
    features = {feature for rule in rules for feature in rule.features.values()}
    assert len(rules) == 30 and len(features) >= 30
    assert {feature.entity for feature in features} == {"account", "customer", "counterparty", "device"}
    sizes = np.searchsorted([15 * 60, 2 * 3600, 48 * 3600, 30 * 86400], [each.window for each in features])
    assert set(sizes) == {0, 1, 2, 3, 4}


def test_ten_times_the_rules_have_ten_times_the_features():
    rules = load_rules([scenarios.STANDARD_RULES])
    before, after = (
        len({feature for rule in each for feature in rule.features.values()})
        for each in (rules, rulesets.tenfold(rules))
    )
    assert after == 10 * before
