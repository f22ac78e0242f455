"""No condition can run Python or stall a worker."""

import pytest

from speculapro.cel.api import check, compile_function
from speculapro.cel.errors import CelError, EvaluationError, TooManySteps
from speculapro.cel.limits import MAX_CHARS, MAX_DEPTH
from tests.cel.support import TXN, declarations, evaluate

HUNDRED = list(range(100))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("true || " * 1100 + "true", "at most 8192 characters"),
        ("!" * 8000 + "true", "nests over 64"),
        ("[" * 4000 + "]" * 4000, "nests over 64"),
        ("1" + "+1" * 4000, "nests over 64"),
        ("txn.attributes" + ".a" * 4000, "nests over 64"),
        ('"' + "\\a" * 4000, "never closed"),
        ("9" * 8000 + " > 1", "a whole number must be"),
        ("params.n.all(a, params.n.all(b, params.n.all(c, true)))", "over 20000 steps"),
        (" && ".join(["params.n == params.n"] * 101), "at most 20000 values"),
        ("params.endless == []", "nests over 8"),
        ("txn.name.matches(r'\\pL{20}')", "too large"),
        ("txn.name.matches('(a{1000}){1000}')", "RE2 refuses"),
    ],
    ids=lambda value: value[:20],
)
def test_too_much_is_refused_on_saving(text, reason):
    endless = []
    endless.append(endless)
    with pytest.raises(CelError, match=reason):
        check(text, declarations(n=HUNDRED, endless=endless))


def test_conditions_at_the_limits_run():
    assert evaluate("!" * MAX_DEPTH + "true") is True
    assert evaluate("[1].all(x, " * (MAX_DEPTH - 1) + "true" + ")" * (MAX_DEPTH - 1)) is True
    assert evaluate("txn.attributes.x || (" * (MAX_DEPTH - 2) + "true" + ")" * (MAX_DEPTH - 2)) is True
    assert evaluate("(" * 4000 + "true" + ")" * 4000) is True
    assert evaluate(("txn.attributes.x || " * 400 + "true").ljust(MAX_CHARS)) is True


@pytest.mark.parametrize(
    "text",
    [
        "txn.attributes.n.all(a, " * 6 + "true" + ")" * 6,
        "txn.attributes.n.exists(a, " * 6 + "1 / 0 == 1" + ")" * 6,
        "['ab']" + ".map(s, s + s)" * 50 + " == []",
        "[[1]]" + ".map(l, l + l)" * 50 + " == []",
        "[1]" + ".map(x, [x, x])" * 50 + " == []",
        "[1]" + ".map(x, {1: x, 2: x})" * 50 + " == []",
        "txn.attributes.n.exists(a, txn.name.contains('b'))",
        "txn.attributes.n.exists(a, txn.name.matches('b'))",
        " && ".join(["txn.attributes == txn.attributes"] * 200),
        "lists.big.exists(item, item == 'b')",
        "lists.big.exists(i, item, item == 'b')",
        "txn.name.replace('', txn.name)",
        "'aaaa'" + ".replace('a', 'aaaa')" * 50,
        "txn.name.split('')",
        "txn.attributes.n.map(n, '').join(txn.name)",
        "strings.quote(" * 50 + "''" + ")" * 50,
        "'%x'.format([" * 30 + "'a'" + "])" * 30,
        "txn.attributes.n.map(n, '%s'.format([txn.attributes.n]))",
        "txn.name.replace('a', 'ééé')" + ".reverse()" * 50,
        "txn.attributes.n.exists(a, txn.name.lastIndexOf('b') > 0)",
        "[1]" + ".transformList(i, x, [x, x])" * 50 + " == []",
        "[1]" + ".transformMap(i, x, [x, x])" * 50 + " == {}",
        "[1]" + ".transformMapEntry(i, x, {i: [x, x]})" * 50 + " == {}",
    ],
    ids=lambda text: text[:40],
)
def test_work_that_depends_on_the_data_is_cut_off(text):
    lists = {"big": frozenset(map(str, range(30_000)))}
    with pytest.raises(EvaluationError, match=r"over 20000 steps|division by zero"):
        evaluate(text, lists=lists, attributes={"n": HUNDRED}, name="a" * 100_000)


def test_time_functions_cost_more_and_unknown_zones_are_not_searched_for(monkeypatch):
    monkeypatch.setattr("speculapro.cel.times.ZoneInfo", None)
    text = "txn.attributes.zones.exists(zone, txn.occurred_at.getHours(zone) == 1)"
    with pytest.raises(EvaluationError, match="is not a time zone"):
        evaluate(text, attributes={"zones": ["Africa/Nowhere"] * 1000})
    with pytest.raises(EvaluationError, match="over 20000 steps"):
        evaluate(text, attributes={"zones": ["+01:00"] * 2000})


def test_each_evaluation_has_its_own_allowance():
    holds = compile_function(check("lists.names.exists(name, txn.name.contains(name))", declarations()))
    lists = {"names": frozenset(f"name {number}." for number in range(4000))}
    assert [holds(TXN | {"name": "a name 999."}, lists) for _ in range(3)] == [True] * 3


def test_a_pattern_that_backtracks_elsewhere_is_linear_here():
    assert evaluate("txn.name.matches('^(a+)+$')", name="a" * 200 + "b") is False


@pytest.mark.parametrize(
    "text",
    ["__import__('os')", "_meter", "_0", "len", "txn.__class__", "txn.name.__class__", "txn.name.format()"],
)
def test_python_names_mean_nothing(text):
    with pytest.raises(CelError):
        check(text, declarations(), is_condition=False)


def test_a_rule_s_words_reach_the_code_only_as_data():
    hostile = "'); raise SystemExit; ('"
    assert evaluate(f'"{hostile}" + params.p', {"p": hostile}) == hostile * 2
    assert evaluate("[1].map(_meter, [2].map(_item0, _meter + _item0 + size(lists.__class__)))") == [[3]]
    with pytest.raises(EvaluationError, match="no key '__class__'"):
        evaluate("txn.attributes.__class__")


@pytest.mark.parametrize(
    ("name", "item", "most"),
    [("short", "{}.", 5000), ("n" * 32, "{}.", 4000), ("n" * 64, "{:032}", 2857)],
)
def test_a_list_loop_takes_its_steps_for_each_name_and_each_32_characters(name, item, most):
    def search(count):
        names = frozenset(map(item.format, range(count)))
        return evaluate("lists.names.exists(n, txn.name.contains(n))", lists={"names": names}, name=name)

    assert search(most) is False
    with pytest.raises(TooManySteps):
        search(most + 1)
