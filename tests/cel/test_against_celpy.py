"""Seeded random expressions over random values give what celpy's interpreter gives.

Left out, because celpy 0.5 is wrong there: dividing a double by zero (it always gives +inf),
`contains` on a concatenation (it fails) and int(-2.0**63) (it allows it). Other tests cover them.
"""

import random
import re
from collections import Counter

import celpy
import pytest
from celpy import celtypes

from speculapro.cel.api import check, compile_function, compile_together
from speculapro.cel.declarations import Declarations, Variable
from speculapro.cel.errors import EvaluationError
from speculapro.cel.types import BOOL, DOUBLE, INT, STRING, list_of, map_of
from tests.cel.support import typed

INTS = [0, 1, -1, 2, -3, 7, 100, 2**31, 2**63 - 1, -(2**63)]
DOUBLES = [0.0, 1.0, -2.5, 0.1, 950.0, 1e18, 1e308]
STRINGS = ["", "a", "b", "ab", "12", "é"]
TYPES = {"i": INT, "j": INT, "x": DOUBLE, "s": STRING, "p": BOOL, "l": list_of(INT), "m": map_of(STRING, INT)}
DECLARATIONS = Declarations(tuple(TYPES), {name: Variable(type_, name) for name, type_ in TYPES.items()})

# <b>, <i>, <d>, <s> and <l> grow into a bool, an int, a double, a string and a list of ints.
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
FORMS = {
    "b": [
        *[f"<{kind}> {op} <{kind}>" for kind in "ids" for op in COMPARISONS],
        *["<b> && <b>", "<b> || <b>", "<b> && <b> || <b>", "<b> && <b> && <b>"] * 4,
        *["!<b>", "<b> == <b>", "<b> ? <b> : <b>", "<i> in <l>", "<s> in m", "has(m.a)", "<l> == <l>"],
        *["<s>.startsWith(<s>)", "<s>.endsWith(<s>)", "s.contains(<s>)", "<s>.matches('^a+b?$')"],
        *["<l>.all(i, <b>)", "<l>.exists(j, <b>)", "<l>.exists_one(i, <b>)", "m.exists(s, <b>)"],
    ],
    "i": [
        *[f"<i> {op} <i>" for op in "+-*/%"],
        "-<i>",
        "<b> ? <i> : <i>",
        "size(<s>)",
        "size(<l>)",
        "m[<s>]",
        "m.a",
        "int(<d> / -2.5)",
        "<l>[size(<s>)]",
    ],
    "d": [
        *[f"<d> {op} <d>" for op in "+-*"],
        "<d> / -2.5",
        "<d> / 0.1",
        "-<d>",
        "double(<i>)",
        "<b> ? <d> : <d>",
    ],
    "s": ["<s> + <s>", "string(<i>)", "<b> ? <s> : <s>"],
    "l": ["<l> + <l>", "[<i>, <i>]", "<l>.filter(i, <b>)", "<l>.map(j, <i>)"],
}
LEAVES = {
    "b": ["p", "true", "false"],
    "i": ["i", "j"] * 4 + [str(number) for number in INTS],
    "d": ["x"] * 4 + [repr(number) for number in DOUBLES],
    "s": ["s"] * 4 + [repr(text) for text in STRINGS],
    "l": ["l", "l", "[1, 2]", "[0]"],
}


def grow(rng, kind, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES[kind])
    return re.sub(r"<(\w)>", lambda hole: f"({grow(rng, hole[1], depth - 1)})", rng.choice(FORMS[kind]))


def random_values(rng):
    return {
        "i": rng.choice(INTS),
        "j": rng.choice(INTS),
        "x": rng.choice(DOUBLES),
        "s": rng.choice(STRINGS),
        "p": rng.random() < 0.5,
        "l": rng.choices(INTS, k=rng.randrange(4)),
        "m": {key: rng.choice(INTS) for key in rng.sample(STRINGS, 3)},
    }


def plain(value):
    if isinstance(value, celpy.CELEvalError):
        raise value
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, celtypes.BoolType | bool):
        return bool(value)
    return next(kind(value) for kind in (int, float, str) if isinstance(value, kind))


def by_celpy(program, values):
    try:
        return typed(
            plain(program.evaluate({name: celpy.json_to_cel(value) for name, value in values.items()}))
        )
    except (celpy.CELEvalError, OverflowError):
        return "error"


def by_us(function, values):
    try:
        return typed(function(*values.values()))
    except EvaluationError:
        return "error"


@pytest.mark.parametrize("seed", range(4))
def test_compiled_code_agrees_with_celpy(seed):
    rng, environment, seen = random.Random(seed), celpy.Environment(), Counter()
    for _ in range(150):
        text = grow(rng, rng.choice("bbbidsl"), depth=3)
        program = environment.program(environment.compile(text))
        function = compile_function(check(text, DECLARATIONS, is_condition=False))
        for values in (random_values(rng) for _ in range(3)):
            found = by_us(function, values)
            assert found == by_celpy(program, values), f"{text} with {values}"
            seen["error" if found == "error" else "value"] += 1
    assert seen["value"] > 300 and seen["error"] > 20


def test_conditions_give_the_same_together_as_alone_and_from_their_canonical_text():
    rng = random.Random(7)
    conditions = [check(grow(rng, "b", depth=4), DECLARATIONS) for _ in range(100)]
    together = compile_together(conditions)
    alone = [compile_function(check(checked.canonical, DECLARATIONS)) for checked in conditions]
    for values in (random_values(rng) for _ in range(50)):
        outcomes = {
            position: "error" if error else typed(True) for position, error in together(*values.values())
        }
        expected = [by_us(function, values) for function in alone]
        assert [outcomes.get(position, typed(False)) for position in range(len(alone))] == expected
