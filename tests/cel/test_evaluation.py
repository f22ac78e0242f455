"""What compiled conditions do beyond the conformance suite's reach."""

import math
from datetime import UTC, datetime

import pytest

from speculapro.cel.api import check, compile_inputs, compile_together
from speculapro.cel.errors import EvaluationError
from tests.cel.support import TXN, declarations, evaluate, typed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("txn.hour == 14.0 && txn.hour < 14.5 && txn.amount > txn.hour && txn.amount != txn.hour", True),
        ("txn.hour in [13.0, 14.0] && txn.amount in [950] && !(txn.hour in [1, 2])", True),
        ("txn.hour - 13 in [true, 'a']", False),
        ("9007199254740979 + txn.hour == 9007199254740992.0", True),
        ("9007199254740979 + txn.hour in [9007199254740992.0]", True),
        ("9007199254740979 + txn.hour > 9007199254740992.0", False),
        ("-txn.amount / 0.0", -math.inf),
        ("txn.amount / -0.0", -math.inf),
        ("(txn.amount - 950.0) / 0.0", math.nan),
        ("(txn.type + 'x').contains('nx')", True),
        ("' Éa '.trim().upperAscii() + 'ÉA'.lowerAscii()", "ÉAÉa"),
        ("{true: 'a', 1: 'b'}[txn.hour > 0]", "a"),
        ("{true: 1}.map(key, key)", [True]),
        ("[1, 2].map(x, [3].map(x, x) + [x])", [[3, 1], [3, 2]]),
        ("[1, 2, 3].map(txn, txn > 1, txn * 2)", [4, 6]),
        ("has(txn.country) && !has(txn.name) && !has(lists.absent)", True),
        ("string(txn.amount) + string(0.5) + string(true)", "9500.5true"),
        ("txn.occurred_at - timestamp('2026-03-03T15:00:00+01:00') == duration('35m')", True),
        ("string(txn.occurred_at + duration('1h0.25s'))", "2026-03-03T15:35:00.25Z"),
        ("string(duration('-1m40s')) + string(duration('1.5ms'))", "-100s0.0015s"),
        ("[txn.occurred_at.getHours('Asia/Kolkata'), txn.occurred_at.getMinutes('-00:30')]", [20, 5]),
        (
            "[txn.occurred_at.getMonth(), txn.occurred_at.getDate(), txn.occurred_at.getDayOfWeek()]",
            [2, 3, 2],
        ),
        ("duration('-90m').getHours()", -1),
    ],
)
def test_values(text, expected):
    assert typed(evaluate(text)) == typed(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("txn.attributes.agent == 'a'", "txn.attributes has no key 'agent'; guard it with has"),
        ("txn.attributes.n.deeper == 1", "txn.attributes.n is of type int, not a map"),
        ("txn.attributes.n > 'a'", "> does not apply to int and string"),
        ("txn.attributes.n && true", "expected a bool, found int"),
        ("txn.hour / (txn.hour - 14) == 1", "division by zero"),
        ("[1][txn.hour - 15] == 1", "has no item -1"),
        ("double('1_000')", "is not a number"),
        ("int(' 1')", "is not a whole number"),
        ("txn.occurred_at + duration('87000000h')", "timestamp overflow"),
    ],
)
def test_errors_name_their_cause(text, message):
    with pytest.raises(EvaluationError, match=message):
        evaluate(text, attributes={"n": 1})


def test_an_attribute_of_another_type_is_unequal_and_true_is_not_one():
    assert evaluate("txn.attributes.n == 1.0", attributes={"n": 1}) is True
    assert evaluate("txn.attributes.n == 1", attributes={"n": True}) is False
    assert evaluate("txn.attributes.n in [1]", attributes={"n": True}) is False
    assert (
        evaluate("txn.attributes.n in lists.a", lists={"a": frozenset("1")}, attributes={"n": [1]}) is False
    )


def test_a_named_list_is_empty_if_absent_and_is_looped_over_in_order():
    assert evaluate("txn.country in lists.absent || size(lists.absent) > 0") is False
    assert evaluate("lists.`a-b`.map(x, x)", lists={"a-b": frozenset("dbeca")}) == list("abcde")


def test_a_list_s_name_may_be_quoted_either_way():
    checked = check(
        '"a" in lists["high-risk"] || "a" in lists.`un.1267` || "a" in lists.plain', declarations()
    )
    assert checked.lists == {"high-risk", "un.1267", "plain"}
    assert evaluate('txn["country"] in lists["high-risk"]', lists={"high-risk": frozenset(["GH"])}) is True


def test_a_look_up_never_walks_the_list():
    class Unwalkable(frozenset):
        def __iter__(self):
            raise AssertionError("walked")

    lists = {"big": Unwalkable(["GH"])}
    assert evaluate("txn.country in lists.big && [txn.country].all(c, c in lists.big)", lists=lists) is True


def test_params_of_every_shape():
    params = {"tiers": {"GH": {"max": 900}}, "since": datetime(2026, 1, 1, tzinfo=UTC), "pattern": "^cash"}
    text = (
        "txn.amount > params.tiers[txn.country].max && txn.occurred_at > params.since"
        " && txn.type.matches(params.pattern) && !(has(params.tiers.NG) && params.tiers.NG.max > 0)"
    )
    assert evaluate(text, params) is True


def test_a_failing_condition_does_not_disturb_the_others():
    texts = ["txn.attributes.x == 1", "false", "txn.attributes.x == 1 || true", "txn.amount / 0.0 > 1.0"]
    outcomes = compile_together([check(text, declarations()) for text in texts])(TXN, {})
    failed = [(position, isinstance(error, EvaluationError)) for position, error in outcomes]
    assert failed == [(0, True), (2, False), (3, False)]


def test_inputs_hold_what_was_read_but_never_a_whole_list():
    checked = check(
        "features.cash_24h > params.limits.day && txn.country in lists.watched && has(txn.attributes.agent)"
        " && (txn.attributes['absent'] == 1 || txn.occurred_at.getHours() > 1) && lists.watched.all(x, true)",
        declarations(limits={"day": 5.0, "week": 9.0}),
    )
    txn = TXN | {"attributes": {"agent": "ag-7", "unread": 1}}
    assert compile_inputs(checked, skip=("features",))(txn, {"watched": frozenset(["GH", "NG"])}) == {
        "params.limits.day": 5.0,
        "txn.country": "GH",
        "txn.country in lists.watched": True,
        "txn.attributes.agent": "ag-7",
        "txn.occurred_at": "2026-03-03T14:35:00Z",
        "size(lists.watched)": 2,
    }
    assert checked.reads[:4] == ("features.cash_24h", "params.limits.day", "txn.country", "lists.watched")
