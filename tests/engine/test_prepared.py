import pytest

from speculapro.engine.prepared import _loops
from speculapro.rules.definition import from_document


@pytest.mark.parametrize(
    ("when", "limit", "is_slow"),
    [
        ("features.last.filter(a, a == txn.amount).size() >= 3", 200, False),
        ("features.last.map(a, a * 2.0).exists(i, a, i > 0 && a > 9.0)", 5, False),
        ("features.last.all(a, a > 1.0 && a < 9.0)", 200, True),
        ("features.last.all(a, features.last.exists(b, b > a))", 5, True),
        ("features.last.all(a, counterparty.name.contains(string(a)))", 5, True),
        ("features.last.all(a, a > 1.0) && lists.names.exists(n, n == txn.type)", 5, True),
    ],
)
def test_a_short_loop_over_recent_amounts_is_not_treated_as_slow(when, limit, is_slow):
    last = {"entity": "customer", "agg": "recent", "limit": limit, "window": "7d"}
    assert _loops(from_document({"id": "t.loop", "features": {"last": last}, "when": when})) is is_slow
