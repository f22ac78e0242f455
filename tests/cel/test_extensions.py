"""The string extensions and the loops with two variables, held to simple models."""

import random
from fractions import Fraction
from functools import cache

import pytest

from speculapro.cel.api import check, compile_function, compile_inputs
from speculapro.cel.errors import EvaluationError
from speculapro.cel.possible import Possible, possible
from tests.cel.support import TXN, declarations, evaluate, typed

ERROR = "an error"


@cache
def compiled(text):
    return compile_function(check(text.replace("$", "txn.attributes."), declarations(), is_condition=False))


def run(text, **attributes):
    try:
        return typed(compiled(text)(TXN | {"attributes": attributes}, {}))
    except EvaluationError:
        return typed(ERROR)


def starts(text, part):
    return [at for at in range(len(text) + 1) if text[at : at + len(part)] == part]


def cuts(text, part, most):
    """Where `part` is found from the left, without overlaps."""
    found = []
    for at in starts(text, part):
        if len(found) != most and (not found or at >= found[-1] + len(part)):
            found.append(at)
    return found


def between(text, part, places):
    return [text[a:b] for a, b in zip([0, *(at + len(part) for at in places)], [*places, None], strict=True)]


def split(text, part, most=-1):
    if most == 0 or text == part == "":
        return []
    places = [at for at in cuts(text, part, -1) if part or 0 < at < len(text)]
    return between(text, part, places[: most - 1] if most > 0 else places)


def inside(text, *positions):
    return list(positions) == sorted(positions) and all(0 <= each <= len(text) for each in positions)


STRING_MODELS = {
    "$s.charAt($i)": lambda s, t, u, i, j: [*s, ""][i] if inside(s, i) else ERROR,
    "$s.substring($i)": lambda s, t, u, i, j: s[i:] if inside(s, i) else ERROR,
    "$s.substring($i, $j)": lambda s, t, u, i, j: s[i:j] if inside(s, i, j) else ERROR,
    "$s.indexOf($t)": lambda s, t, u, i, j: min(starts(s, t), default=-1),
    "$s.lastIndexOf($t)": lambda s, t, u, i, j: max(starts(s, t), default=-1),
    "$s.indexOf($t, $i)": lambda s, t, u, i, j: (
        min((at for at in starts(s, t) if at >= i), default=-1) if inside(s, i) else ERROR
    ),
    "$s.lastIndexOf($t, $i)": lambda s, t, u, i, j: (
        max((at for at in starts(s, t) if at <= i), default=-1) if inside(s, i) else ERROR
    ),
    "$s.replace($t, $u)": lambda s, t, u, i, j: u.join(between(s, t, cuts(s, t, -1))),
    "$s.replace($t, $u, $i)": lambda s, t, u, i, j: u.join(between(s, t, cuts(s, t, i))),
    "$s.split($t)": lambda s, t, u, i, j: split(s, t),
    "$s.split($t, $i)": lambda s, t, u, i, j: split(s, t, i),
    "$s.split($t).join($t)": lambda s, t, u, i, j: s,
    "[$s, $t, $u].join()": lambda s, t, u, i, j: s + t + u,
    "$s.reverse()": lambda s, t, u, i, j: "".join(reversed(s)),
}


@pytest.mark.parametrize("declared", [False, True], ids=["dyn", "typed"])
@pytest.mark.parametrize(("text", "model"), STRING_MODELS.items(), ids=STRING_MODELS)
def test_a_string_function_agrees_with_its_model(text, model, declared):
    rng = random.Random(text)
    for name in "stuij" * declared:
        text = text.replace(f"${name}", f"{'int' if name in 'ij' else 'string'}(${name})")
    for _ in range(500):
        s, t, u = ("".join(rng.choices("aaé😀", k=rng.randrange(most))) for most in (8, 3, 3))
        given = {"s": s, "t": t, "u": u, "i": rng.randrange(-2, 9), "j": rng.randrange(-1, 9)}
        assert run(text, **given) == typed(model(**given)), given


def test_quoted_text_reads_back_as_itself():
    rng = random.Random(1)
    for _ in range(200):
        text = "".join(rng.choices("an\\\"'\a\b\f\n\r\t\vé😀", k=rng.randrange(8)))
        assert evaluate(evaluate("strings.quote(txn.name)", name=text)) == text


def test_formatted_numbers_are_exact_or_rounded_half_to_even():
    rng = random.Random(1)
    for _ in range(500):
        number = rng.choice(
            [rng.randrange(-999, 999) / 8, rng.uniform(-1, 1) * 10.0 ** rng.randrange(-20, 25)]
        )
        places, whole = rng.randrange(4), rng.randrange(-(2**63), 2**63)
        template = f"%s %.{places}f %d %x %o %b"
        given = {"template": template, "values": [number, number, *[whole] * 4]}
        text = compiled("$template.format($values)")(TXN | {"attributes": given}, {})
        plain, fixed, *wholes = text.split()
        assert float(plain) == number and "e" not in plain and not plain.endswith(".0")
        assert Fraction(fixed) == round(Fraction(number), places) and len(fixed.partition(".")[2]) == places
        assert list(map(int, wholes, (10, 16, 8, 2))) == [whole] * 4


def loop_model(name, pairs):
    """The test is 6 / v > 2, which fails on 0. Entries are {v: k}."""
    failed, passed = any(v == 0 for _, v in pairs), [(k, v) for k, v in pairs if v in (1, 2)]
    if name == "exists" and passed:
        return True
    if name == "all" and any(v == 3 for _, v in pairs):
        return False
    if failed or (name == "transformMapEntry" and len({v for _, v in passed}) < len(passed)):
        return ERROR
    return {
        "exists": False,
        "all": True,
        "existsOne": len(passed) == 1,
        "transformList": [{v: k} for k, v in passed],
        "transformMap": {k: {v: k} for k, v in passed},
        "transformMapEntry": {v: k for k, v in passed},
    }[name]


@pytest.mark.parametrize(
    "name", ["all", "exists", "existsOne", "transformList", "transformMap", "transformMapEntry"]
)
def test_a_loop_with_two_variables_agrees_with_its_model(name):
    rng = random.Random(name)
    text = f"$items.{name}(k, v, 6 / v > 2{', {v: k}' * name.startswith('transform')})"
    for _ in range(300):
        numbers = rng.choices([0, 1, 1, 2, 2, 3], k=rng.randrange(5))
        by_key = dict(zip(rng.sample("abcde", 5), numbers, strict=False))
        assert run(text, items=numbers) == typed(loop_model(name, list(enumerate(numbers)))), numbers
        assert run(text, items=by_key) == typed(loop_model(name, sorted(by_key.items()))), by_key


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{'b': 0, 2: 0, true: 0, 1u: 0, 'a': 0}.transformList(k, v, string(k)).join()", "true12ab"),
        ("{true: 1, 1: 2}.transformMap(k, v, v * 2)[true]", 2),
        ("[5].transformList(i, v, [7].transformList(v, w, [i, v, w]))", [[[0, 0, 7]]]),
        ("['a', 'b'].transformMapEntry(i, v, {v: i, v + v: -i})", {"a": 0, "aa": 0, "b": 1, "bb": -1}),
        ("lists.names.transformList(i, name, '%d%s'.format([i, name])).join(' ')", "0a 1b"),
        ("lists.names.join('+')", "a+b"),
        ("['a'].map(strings, strings.quote(strings))", ['"a"']),
        ("'%s'.format([b'a\\xff\\xfeb'])", "a\ufffdb"),
        ("'%s %s %d'.format([duration('1.5s'), 100.0, 1e21])", "1.5s 100 1" + "0" * 21),
    ],
)
def test_values(text, expected):
    assert typed(evaluate(text, lists={"names": frozenset("ba")})) == typed(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("txn.country.substring(0, 3)", "a string of size 2 has no position 3; guard it with size"),
        ("['a', 1].join()", "join needs strings, found int"),
        ("(txn.name + '%s %s').format([1])", "more clauses than values"),
        ("(txn.name + '100%').format([1])", "no clause '%'"),
        ("'%d'.format([dyn('a')])", "%d takes int or uint or double, not string"),
        ("[1].transformMapEntry(i, v, dyn(v))", "needs a map for each item, found int"),
    ],
)
def test_errors(text, message):
    with pytest.raises(EvaluationError, match=message):
        evaluate(text)


def test_canonical_text_has_one_spelling_and_reads_back():
    text = "['a'].existsOne( i,v,strings . quote(v)==('%d'+'').format([i]) )"
    canonical = '["a"].exists_one(i, v, strings.quote(v) == ("%d" + "").format([i]))'
    assert check(text, declarations()).canonical == check(canonical, declarations()).canonical == canonical


def test_a_hit_records_what_the_extensions_read():
    text = "txn.name.split('-')[0] in lists.banks && txn.attributes.exists(k, v, v in lists.banks)"
    read = compile_inputs(check(text, declarations()))
    assert read(TXN | {"name": "gcb-1", "attributes": {"via": "gcb"}}, {"banks": frozenset(["gcb"])}) == {
        "txn.name": "gcb-1",
        'txn.name.split("-")[0] in lists.banks': True,
        "txn.attributes": {"via": "gcb"},
        "size(lists.banks)": 1,
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("txn.name.substring(1, 3)", ["-b"]),
        ("txn.name.split('-').join('+')", ["a+b", "c"]),
        ("txn.name.replace('', params.long)", None),  # too much work to list, though each alone can run
        ("['x', 'y'].exists(i, v, v == txn.name)", [False]),
        ("['x', 'c'].exists(i, v, v == txn.name)", None),
        ("['x', 'y'].exists(i, v, i == 1)", None),
        ("txn.attributes.exists(k, v, k == 'agent')", [False]),
        ("txn.attributes.exists(k, v, v == 'agent')", None),
        ("[].transformMap(i, v, v)", [{}]),
        ("{}.transformList(k, v, v)", [[]]),
    ],
)
def test_possible_values_follow_the_extensions(text, expected):
    inputs = {"txn.name": Possible(["a-b", "c"]), "txn.attributes": Possible(members=frozenset(["fee"]))}
    tree = check(text, declarations(long="x" * 120_000), is_condition=False).tree
    assert possible(tree, lambda node: inputs[node.name]).values == expected
