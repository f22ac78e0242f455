"""A mistake is refused on saving, with a caret under it and the fix."""

import json
import random
from contextlib import suppress
from datetime import date

import pytest

from speculapro.cel.api import check, compile_function, compile_inputs
from speculapro.cel.errors import CelError, EvaluationError
from tests.cel.support import TXN, declarations

DECLARED = declarations(limit=5, tiers={"gold": 1.0}, kinds=["cash_in", "Cash_Out"], day=date(2026, 3, 3))

# The caret belongs under the character after the §.
MISTAKES = {
    "txn.§amont > 1.0": "txn has no 'amont'; did you mean amount?",
    "txn.§zzz > 1.0": "it has amount, hour",
    "features.§fan_in > 3": "declare it under features",
    "params.tiers.§glod > 1.0": "did you mean gold?",
    "§amount > 1.0": "write txn.amount",
    "§tnx.amount > 1.0": "unknown name 'tnx'",
    "txn.type == §cash_in": 'put text in quotes: "cash_in"',
    "txn.hour > 1 == §True": "did you mean true?",
    "§txn == 1": "as in txn.amount",
    "txn.amount §* 2 > 1.0": "write 2.0",
    "txn.amount §/ txn.hour > 1.0": "write double(txn.hour)",
    "0.9 §* params.limit > 1.0": "give params.limit as 5.0",
    "txn.amount §% 100.0 == 0.0": "int(txn.amount) % 100",
    "(true §? 1 : 2.0) > 0": "write 1.0",
    "§txn.amount": "compare it: txn.amount > 0.0",
    "true && §txn.hour": "compare it: txn.hour > 0",
    'txn.amount §> "100"': "take the quotes off",
    "1 < txn.hour §< 5": "write a < b && b < c",
    "txn.country §!= null": "use has()",
    'txn.type §== ["a"]': "write item in list",
    '§!txn.type == "a"': "!(a == b)",
    "txn.hour §in lists.watched": "int is never in list(string)",
    '"a" §in txn.name': "contains",
    'txn.direction == §"outgoing"': "it is one of in, out",
    '§"Cash_In" != txn.type': "write 'cash_in'",
    'txn.country in ["GH", §"ng"]': "write 'NG'",
    "txn.type in §params.kinds": "write 'cash_out'",
    "§len(txn.name) > 1": "write size(x)",
    'txn.name.§startswith("a")': "write x.startsWith(...)",
    "txn.name.§size > 1": "write size(...)",
    "txn.name.§contains(1)": "it takes (string, string)",
    'txn.name.matches(§"(?=a)")': "RE2 refuses this pattern",
    "txn.name.matches(§txn.type)": "a string in quotes or a parameter",
    'txn.name.matches(§"\\d")': "use a raw string",
    'duration(§"7d") > duration("1h")': '"168h"',
    'txn.occurred_at > timestamp(§"2026-03-03")': '"2026-03-03T14:35:00Z"',
    'txn.occurred_at.getHours(§"Africa/Acra") > 1': "is not a time zone",
    "txn.occurred_at > §params.day": "needs an offset",
    '§has(txn.attributes["a"])': '"key" in txn.attributes',
    "txn.hour.§all(x, true)": "a list or a map",
    "[1].§exists(true)": "takes a name and an expression",
    "[1].§transformList(x, x)": "takes two names and an expression",
    "[1].all(x, §x, true)": "rename one",
    "[1].all(i, v, §i)": "compare it: i > 0",
    "[1].transformMapEntry(i, v, §v) == {}": "write {key: value}",
    "txn.name.substring(§-4) == ''": "write size(text) - 4",
    "txn.name.substring(4, §2) == ''": "give the end, not a length",
    "[1].§join() == ''": "items.map(x, string(x))",
    "§'%5d'.format([1]) == ''": "format has no clause '%5'",
    "§'%.101f'.format([1]) == ''": "at most 100 decimal places",
    "§'%s'.format([1, 2]) == ''": "needs 1 in its list, not 2",
    "§'%x'.format([txn.amount]) == ''": "not double; write %s",
    "§quote(txn.name) == ''": "write strings.quote(x)",
    "txn.hour > 1 §and true": "write &&",
    "txn.hour > 1 §OR true": "write ||",
    "txn.hour §not in [1]": "!(a in b)",
    "txn.hour §= 1": "write ==",
    "txn.hour §inside [1]": "unexpected 'inside'",
    "txn.amount > 50§,000": "without separators",
    "txn.type == §\u201ca\u201d": "straight quotes",
    'txn.type == §"a': "never closed",
    "(txn.hour > 1§": "ends too soon",
    "§ // nothing": "the condition is empty",
    "txn.hour > §9223372036854775808": "add .0",
    "txn.amount > §1e999": "too large",
}


@pytest.mark.parametrize(("marked", "advice"), MISTAKES.items())
def test_a_mistake_gets_a_caret_and_its_fix(marked, advice):
    text = marked.replace("§", "")
    with pytest.raises(CelError) as refusal:
        check(text, DECLARED)
    reason, line, caret = str(refusal.value).split("\n")
    assert advice in reason
    assert (line, caret) == (f"    {text}", " " * (4 + marked.index("§")) + "^")


def test_a_mistake_on_a_later_line_shows_that_line():
    with pytest.raises(CelError) as refusal:
        check('txn.name == """a\nb""" // it\'s fine\n  && txn.huor > 1\n', DECLARED)
    assert (refusal.value.line, refusal.value.column) == (3, 10)
    assert str(refusal.value).endswith("\n      && txn.huor > 1\n             ^")


def test_a_long_line_is_cut_around_the_caret_and_holds_no_escape_codes():
    with pytest.raises(CelError) as refusal:
        check("true && " * 50 + 'txn.name == "\x1b[2J" && nope' + " && true" * 50, DECLARED)
    _, line, caret = str(refusal.value).split("\n")
    assert line[caret.index("^") :].startswith("nope")
    assert len(line) < 140 and line.isprintable()


def test_canonical_text_ignores_spelling_and_resolves_params():
    one = check(
        "(txn.amount>=params.low)&&txn.type in params.kinds // band", declarations(low=1e3, kinds=["a"])
    )
    other = check("txn.amount >= 1000.00\n  && (txn.type in ['\\x61'])", declarations())
    assert one.canonical == other.canonical == '(txn.amount >= 1000.0) && (txn.type in ["a"])'


ATOMS = """txn.amount txn.hour txn.name txn.attributes txn.attributes.a txn.attributes.b lists.a x
txn.occurred_at params.tiers params.kinds params.limit 0 -1 2u 0.0 1e308 null true int '' 'a' b'a' [] {}
[1,'a'] {true:1} duration('1h') 9223372036854775807 txn.attributes.`c-d`"""
FORMS = """@+@ @-@ @*@ @/@ @%@ @<@ @==@ @!=@ (@)in(@) @&&@ @||@ dyn(@) dyn(@) dyn(@) int(@) uint(@)
double(@) string(@) bytes(@) bool(@) size(@) type(@) timestamp(@) duration(@) (@) -@ !@ @[@] [@,@] {@:@}
@?@:@ @.a has(@.a) @.trim() @.getHours(@) @.matches('a') @.size() @.contains(@) @.map(x,@) @.map(x,@,@)
@.all(x,@) @.filter(x,@) @.exists_one(x,@) @.all(y,x,@) @.transformList(x,y,@,@) @.transformMap(y,x,@)
@.transformMapEntry(y,x,@) @.split(@) @.join(@) @.replace(@,@) @.substring(@) @.lastIndexOf(@,@) @.format(@)
'%s'.format([@]) '%x'.format([@]) '%.1e'.format([@]) '%b'.format([@]) strings.quote(@)"""


def test_any_jumble_of_tokens_is_refused_or_runs_without_a_python_error():
    atoms, forms = ATOMS.split(), FORMS.split()
    rng, ran = random.Random(1), 0

    def grow(depth):
        pieces = rng.choice(forms if depth else atoms).split("@")
        return pieces[0] + "".join(grow(rng.randrange(depth)) + piece for piece in pieces[1:])

    for _ in range(3500):
        text = grow(3)
        if rng.random() < 0.2:
            cut = rng.randrange(len(text))
            text = text[:cut] + rng.choice("\"'`\\.(){}\n\0é_") + text[cut + rng.randrange(2) :]
        with suppress(CelError, EvaluationError):
            checked = check(text, DECLARED, is_condition=False)
            arguments = (
                TXN | {"attributes": {"a": rng.choice([1, 0.5, "a", [1], {"a": None}])}},
                {"a": frozenset("a")},
            )
            json.dumps(compile_inputs(checked)(*arguments), allow_nan=False)
            compile_function(checked)(*arguments)
            ran += 1
    assert ran > 200
