"""Whatever a rule reads, its hit stays small and still says why."""

import msgspec
import pytest

from speculapro.cel.api import check, compile_inputs
from speculapro.cel.limits import MAX_INPUT_BYTES, MAX_INPUTS_BYTES
from tests.cel.support import TXN, declarations
from tests.support.books import book, new_book, payment  # noqa: F401

MANY = [f"A-{number}" for number in range(9000)]
FITS = "x" * (MAX_INPUT_BYTES - 2)


def inputs(when, attributes=None, **params):
    return compile_inputs(check(when, declarations(**params)))(TXN | {"attributes": attributes or {}}, {})


@pytest.mark.parametrize(
    ("when", "attributes", "params", "expected"),
    [
        ("txn.country in params.p", {}, {"p": ["GH"]}, {"txn.country": "GH", "params.p": ["GH"]}),
        (
            "txn.country in params.p",
            {},
            {"p": MANY},
            {"txn.country": "GH", "size(params.p)": 9000, "txn.country in params.p": False},
        ),
        (
            "params.p[txn.country] > 1",
            {},
            {"p": dict.fromkeys(["GH", *MANY], 7)},
            {"size(params.p)": 9001, "txn.country": "GH", "params.p[txn.country]": 7},
        ),
        ("size(params.p) > 0", {}, {"p": {"inner": MANY}}, {"size(params.p)": 1}),
        ("params.p.exists(a, a in params.p)", {}, {"p": MANY[:200]}, {"size(params.p)": 200}),
        ("'a' in txn.attributes.tags", {"tags": ["a"]}, {}, {"txn.attributes.tags": ["a"]}),
        (
            "'A-1' in txn.attributes.tags",
            {"tags": MANY},
            {},
            {"size(txn.attributes.tags)": 9000, '"A-1" in txn.attributes.tags': True},
        ),
        ("txn.attributes.memo != ''", {"memo": FITS}, {}, {"txn.attributes.memo": FITS}),
        (
            "txn.attributes.memo != ''",
            {"memo": FITS + "y"},
            {},
            {"txn.attributes.memo": "x" * 100 + "...", "size(txn.attributes.memo)": 1023},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_small_value_is_kept_whole_and_a_large_one_in_short(when, attributes, params, expected):
    assert inputs(when, attributes, **params) == expected


def test_many_values_together_are_bounded_and_the_largest_go_first():
    attributes = {f"a{number}": FITS for number in range(200)}
    found = inputs(
        " && ".join([*(f"txn.attributes.{a} != ''" for a in attributes), "txn.hour > 0"]), attributes
    )
    assert len(msgspec.json.encode(found)) <= MAX_INPUTS_BYTES
    assert (found["txn.hour"], found["inputs omitted"], len(found)) == (14, 185, 17)


def test_an_alert_explains_a_hit_on_a_long_parameter(book):  # noqa: F811
    book.deploy(f"id: r\nparams: {{agents: {MANY[:2000]}}}\nwhen: txn.attributes.agent in params.agents")
    book.evaluate(payment(attributes={"agent": "A-7"}))
    (hit,) = book.rows("hits", "list")
    assert len(str(hit["inputs"])) < 200
    shown = " ".join(book.cli("alerts", "show", hit["alert"]).stdout.split())
    for line in ('txn.attributes.agent "A-7"', "txn.attributes.agent in params.agents true"):
        assert line in shown.replace(":", "")
