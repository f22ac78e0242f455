"""The words and drawings of paths, without a database."""

import re
from datetime import timedelta
from decimal import Decimal
from uuid import uuid4
from xml.etree import ElementTree

import pytest

from speculapro.casework.path_svg import draw
from speculapro.casework.paths import Path, PathParty, Step
from speculapro.casework.reason_findings import duration, evidence_sentence, path_sentence, share
from speculapro.cli.path_text import print_path
from speculapro.records.model import Workspace
from tests.support.books import START
from tests.support.findings import HOSTILE

WORKSPACE = Workspace(id=uuid4(), name="w", currency="GHS", exponent=2)


def path(shape, *payments, more=0):
    """Each payment is a payer, a payee and an amount, an hour after the last. The subject is `a`."""

    def party(ref):
        return PathParty("customer", ref, ref, has_profile=True)

    steps = [
        Step(party(payer), party(payee), Decimal(f"{amount}.00"), START + timedelta(hours=n), f"t-{n}")
        for n, (payer, payee, amount) in enumerate(payments)
    ]
    return Path(shape, party("a"), len(steps) + more, steps)


def printed(capsys, found):
    print_path(found, "GHS")
    return capsys.readouterr().out.splitlines()


def test_a_ring_closes_in_plain_text(capsys):
    assert printed(capsys, path("cycle", ("a", "b", 1000), ("b", "a", 900))) == [
        "+-> customer a",
        "|   v  1,000.00 GHS  2026-03-03 14:00:00Z  t-0",
        "|   customer b",
        "+---+    900.00 GHS  2026-03-03 15:00:00Z  t-1",
    ]


def test_a_large_fan_is_folded_keeps_its_total_and_says_when_it_is_not_whole(capsys):
    payments = [(f"p-{n % 300}", "a", n) for n in range(900)]
    found = path("gather_scatter", *payments, ("a", "z", 5), more=99)
    lines, svg = printed(capsys, found), ElementTree.fromstring(draw(found, "GHS"))
    assert len(lines) == 16
    assert lines[0].endswith("from customer p-299")
    assert lines[11].endswith("(867 payments)  and 289 more")
    assert lines[-1] == "Only the latest 901 of its 1,000 payments are drawn and listed."
    amounts = [each.text.split()[0] for each in svg.iterfind(".//text[@class='amount']")]
    assert sum(Decimal(each.replace(",", "")) for each in amounts) == sum(range(900)) + 5
    whole = {"hours": 960.5, "gathered": 500000.0, "scattered": 5.0, "payers": 350, "payees": 1}
    assert path_sentence(WORKSPACE, found, whole) == (
        "Customer a received 500,000.00 GHS from 350 payers, and paid 5.00 GHS (0%) to 1 payee."
        " It took 1,000 payments and 40 days."
    )


def test_a_leg_that_the_hit_does_not_list_is_not_drawn_as_nothing(capsys):
    found = path("scatter_gather", ("a", "m", 9), ("a", "n", 5), ("m", "z", 8), more=1)
    assert printed(capsys, found)[2] == "+-> 5.00 GHS -> not listed     --+  through customer n"
    assert ">not listed<" in draw(found, "GHS")


@pytest.mark.parametrize("name", [HOSTILE, "שלום עולם " * 30, "漢" * 200, "a\nb\0"])
@pytest.mark.parametrize("shape", ["cycle", "chain", "gather_scatter", "scatter_gather"])
def test_a_name_stays_text_and_payments_of_nothing_can_be_drawn(capsys, shape, name):
    found = path(shape, ("a", name, 0), (name, "z" if shape in ("chain", "scatter_gather") else "a", 0))
    inputs = {"gathered": 0.0, "scattered": 0.0, "payers": 1, "payees": 1, "middles": 1}
    markup = draw(found, "GHS", lambda kind, ref: f"/{kind}?ref={ref[:30]!a}")
    svg = ElementTree.fromstring(markup)
    assert {each.tag for each in svg.iter()} <= {
        *["svg", "title", "desc", "g", "a", "path", "polygon", "circle", "text"]
    }
    assert max(len(each.text) for each in svg.iter("text")) <= 24
    for text in (markup, path_sentence(WORKSPACE, found, inputs), *printed(capsys, found)):
        assert not re.search("[\0-\x1f\u202e]", text)


def test_shares_and_times_are_never_rounded_up():
    assert [share(Decimal(part), Decimal(10_000)) for part in (9_999, 10_000, 12_500)] == [
        "99.9%",
        "100%",
        "125%",
    ]
    assert [duration(timedelta(seconds=each)) for each in (0.9, 61, 7_199, 90_000)] == [
        *["under a second", "1 minute 1 second", "1 hour 59 minutes", "1 day 1 hour"]
    ]


def test_a_querys_sentence_has_its_description_and_a_bounded_part_of_its_evidence():
    assert evidence_sentence("Many\nbranches", {"year": 2026, "total": 1500.5}, []) == (
        "Many branches. The search found year = 2026 and total = 1,500.5."
    )
    assert evidence_sentence("", {}, []) == "The search found this subject."
    long = evidence_sentence("", {f"c{n}": HOSTILE * 5 for n in range(40)}, [])
    assert long.endswith("and 33 other values.")
    assert len(long) < 1000
    assert "\x1b" not in long
