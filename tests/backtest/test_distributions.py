import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speculapro.backtest.distributions import Histogram
from speculapro.backtest.report.charts import bins
from speculapro.backtest.thresholds import Threshold, find_thresholds
from speculapro.features.definitions import define
from speculapro.rules.definition import from_document
from tests.features.harness import attribute


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("features.n >= params.most", [(">=", 5)]),
        ("3 < features.n && double(features.n) <= 9.5", [(">", 3), ("<=", 9.5)]),
        ("features.n > params.most * 2", [(">", 10)]),
        ("features.n > params.tiers[customer.kyc_level]", [(">", 10), (">", 20)]),
        ("double(features.n) > txn.amount", []),
        ("features.n * 2 > params.most", []),
    ],
)
def test_thresholds_are_the_constants_that_a_feature_is_compared_with(when, expected):
    features = {"n": {"entity": "customer", "agg": "count", "window": "1d"}}
    params = {"most": 5, "tiers": {"a": 10, "b": 20}}
    rule = from_document({"id": "r", "when": when, "features": features, "params": params})
    assert find_thresholds(rule).get("n", []) == [Threshold(*pair) for pair in expected]


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["count", "sum"]),
    st.sampled_from(["<", "<=", ">", ">=", "=="]),
    st.integers(-2, 40),
    st.lists(st.lists(st.integers(0, 40) | st.integers(0, 10**17), min_size=1), min_size=1, max_size=4),
)
def test_a_histogram_counts_as_a_plain_recount_does(agg, comparison, halves, batches):
    threshold = Threshold(comparison, halves / 2)
    histogram = Histogram("n", define(entity="customer", agg=agg, window="1d"), [threshold])
    batches = [sorted(value // 2 if agg == "count" else value / 2 for value in batch) for batch in batches]
    for batch in batches:
        histogram.add(batch)
    readings = [value for batch in batches for value in batch]
    meeting = sum(map(threshold.holds, readings))
    assert (
        histogram.meeting(threshold) == meeting == sum(each.count for each in bins(histogram) if each.meets)
    )
    assert sum(each.count for each in bins(histogram)) == len(readings)


def test_what_of_measures_may_be_negative():
    threshold = Threshold("<", -2.5)
    feature = define(entity="customer", agg="min", window="1d", of=attribute("balance"))
    histogram = Histogram("lowest", feature, [threshold])
    histogram.add([-1e15, -3.0, -2.5, -0.001])
    assert (histogram.meeting(threshold), histogram.highest) == (2, -0.001)
    histogram.add([0.0, 4.0])
    assert [each.count for each in bins(histogram) if each.count] == [1] * 6
