import json
import re
import shutil
import zipfile
from decimal import Decimal
from hashlib import sha256

import pytest
from lxml import etree
from msgspec.structs import replace

from speculapro.reports.goaml import selection
from tests.support.books import hit_on, payment
from tests.support.deployment import ROOT
from tests.support.goaml import PROFILE, SCHEMA, example_profile, validates
from tests.workspace.party_records import load, store

SPLIT = """
id: split
description: Deposits that together pass the threshold
features:
  day: {entity: customer, agg: sum, window: 24h, type: cash_in}
  usual: {entity: customer, agg: count, window: 90d}
when: features.day >= 100.0 && features.usual > 0
"""
KYC = {"gender": "F", "id_number": "X-1", "phone": "240000001", "occupation": "Trader"}
KYC |= {"id_issued": "2020-01-02", "id_expires": "2030-01-01"}


def paid(external_id, amount, **fields):
    return payment(external_id, amount * 100, **{"original_amount": Decimal(amount)} | fields)


def customer(book, ref="c-1", name="Ama Serwaa Mensah", **attributes):
    facts = {"name": name, "birth_date": "1990-03-04", "nationality": "GH", "attributes": KYC | attributes}
    load(book, json.dumps({"kind": "customer", "external_id": ref, **facts}))


def profile(book, text=PROFILE, schema=SCHEMA):
    book.file("unit.xsd", schema)
    return book.file("profile.yaml", text)


def report(book, *words, text=PROFILE):
    out = book.directory / "out.xml"
    book.cli("reports", "goaml", *words, "--profile", profile(book, text), "--out", out)
    return etree.parse(out)


def listed(tree):
    return {
        each.findtext("transactionnumber"): each.findtext("amount_local") for each in tree.iter("transaction")
    }


@pytest.fixture
def case(book):
    agent = book.counterparty("a-1", "", "Issah Ventures")
    records = [
        paid("old", 7, minutes=-9000, counterparty=agent),
        *(paid(f"t-{n}", 400, minutes=n, counterparty=agent) for n in range(3)),
        paid("other", 5, minutes=1, customer="c-2"),
    ]
    book.deploy(SPLIT)
    store(book, *records)
    book.evaluate(records[3], value=1200)
    customer(book)
    return book.cli("cases", "open", "--customer", "c-1").stdout.strip()


def test_a_report_lists_the_payments_behind_the_hits_and_drafts_the_narrative(book, case):
    tree = report(book, "--case", case)
    assert listed(tree) == dict.fromkeys(("t-0", "t-1", "t-2"), "400.00")
    ends = [tree.findtext(f"transaction/{it}_person/ref") for it in ("t_from/from", "t_to_my_client/to")]
    assert ends == ["a-1", "c-1"]
    draft = book.cli("reports", "draft", "--case", case).stdout.strip()
    assert tree.findtext("reason") == draft
    assert "Ama Serwaa Mensah (c-1)" in draft and "1,200.00 GHS received in 3 payments" in draft
    assert "usual of split looks back over a month" in book.rows("reports", "list")[0]["cautions"][0]
    assert "Deposits that together pass the threshold" in draft
    edited = book.file("narrative.txt", "She said <&> it was for fees.")
    tree = report(book, "--case", case, "--narrative", edited, "--since", "2026-01-01", "--leave-out", "t-1")
    assert list(listed(tree)) == ["old", "t-0", "t-2"] and tree.findtext("reason") == edited.read_text()


def test_the_case_keeps_the_file_who_filed_it_when_and_the_reference(book, case):
    report(book, "--case", case)
    [kept] = book.rows("reports", "list", "--not-filed")
    book.cli("cases", "close", case, "--disposition", "true_positive", "--reason", "reported")
    book.cli("reports", "filed", kept["id"], "--as", "kofi")
    assert "only its reference" in book.refused("reports", "filed", kept["id"])
    book.cli("reports", "filed", kept["id"], "--reference", "FIU-7", "--as", "esi")
    assert "as FIU-7" in book.refused("reports", "filed", kept["id"], "--reference", "FIU-8")
    [shown] = book.rows("cases", "show", case)
    [filed] = shown["reports"]
    assert (filed["filed_by"], filed["reference"], filed["total"]) == ("kofi", "FIU-7", "1200.00")
    assert filed["filed_at"] and [it["event"] for it in shown["timeline"]][-2:] == [
        "report_filed",
        "report_referenced",
    ]
    book.cli("reports", "download", kept["id"], "--out", again := book.directory / "again.xml")
    assert again.read_bytes() == (book.directory / "out.xml").read_bytes()

    book.cli("cases", "export", case, "--out", book.directory / "case.zip")
    with zipfile.ZipFile(book.directory / "case.zip") as archive:
        sums = dict(line.split("  ")[::-1] for line in archive.read("SHA256SUMS").decode().splitlines())
        assert sums == {it: sha256(archive.read(it)).hexdigest() for it in archive.namelist()[:-1]}
        assert sums[f"reports/{filed['name']}"] == filed["sha256"]
        assert b'"t-0"' in archive.read("hits-explained.jsonl") and b"case.close" in archive.read(
            "audit.jsonl"
        )
        assert b"FIU-7" in archive.read("case.html") and b"features.day >= 100.0" in archive.read(
            "alerts.jsonl"
        )


def test_a_transfer_between_customers_is_one_payment_and_a_payment_is_as_it_now_stands(book):
    def side(own, other, direction):
        named = replace(book.counterparty(other), customer=other)
        fields = {"customer": own, "account": f"a-{own}", "direction": direction, "counterparty": named}
        return paid("both", 50, type="transfer", **fields)

    records = [side("c-1", "c-2", "out"), side("c-2", "c-1", "in")]
    records += [paid("fx", 150, minutes=1, currency="USD", original_amount=Decimal(10))]
    store(book, *records, paid("undo", 60, minutes=2, status="reversal", reverses="fx"))
    book.deploy("{id: r, when: 'false'}")
    book.record(hit_on(records[0], records=[*records, paid("unstored", 9, minutes=3)]))
    tree = report(book, "--case", book.cli("cases", "open", "--customer", "c-1").stdout.strip())
    assert listed(tree) == {"both": "50.00", "fx": "90.00", "unstored": "9.00"}
    assert [each.text for each in tree.find("transaction").iter("account")] == ["a-c-1", "a-c-2"]
    assert tree.findall("transaction")[1].findtext("comments") == "completed 6.00 USD at 15"
    assert "not stored" in book.rows("reports", "list")[0]["cautions"][0]


def leg(book, external_id, own, direction, other=None, amount=50, **fields):
    named = other and replace(book.counterparty(other), customer=other)
    fields = {"customer": own, "account": f"a-{own}", "type": "transfer"} | fields
    return paid(external_id, amount, direction=direction, counterparty=named, **fields)


def on_hits(book, records, *hit):
    store(book, *records)
    book.deploy("{id: r, when: 'false'}")
    book.record(hit_on(hit[0], records=list(hit)))
    tree = report(book, "--case", book.cli("cases", "open", "--customer", hit[0].customer).stdout.strip())
    ends = [[each.text for each in it.iter("account")] for it in tree.iter("transaction")]
    return ends, tree, book.rows("reports", "list")[-1]


def test_a_transfers_records_may_have_other_ids_and_either_may_be_reversed(book):
    pairs = [
        leg(book, f"{n}-{it[1]}", *it) for n in (1, 2) for it in (("c-1", "out", "c-2"), ("c-2", "in", "c-1"))
    ]
    undo = leg(book, "undo", "c-2", "out", amount=20, status="reversal", reverses="2-in", minutes=5)
    ends, tree, kept = on_hits(book, [*pairs, undo], *pairs[:3])
    assert ends == [["a-c-1", "a-c-2"]] * 2 and listed(tree) == {"1-out": "50.00", "2-out": "30.00"}
    assert kept["total"] == "80.00"


def test_each_end_comes_from_its_own_record(book):
    records = [leg(book, "to", "c-2", "in", "c-1"), leg(book, "to", "c-1", "out")]
    records += [leg(book, "own", "c-2", way, account=way, minutes=1) for way in ("in", "out")]
    records += [leg(book, "unknown", "c-2", "out", minutes=2)]
    ends, tree, kept = on_hits(book, records, records[0], *records[2:])
    assert ends == [["a-c-1", "a-c-2"], ["out", "in"], ["a-c-2", "a-c-2"]]
    assert "50.00 GHS moved between own accounts" in tree.findtext("reason")
    assert "both sides: 1, such as unknown" in kept["cautions"][0]


def test_a_hit_on_a_reversal_lists_its_payment_once_and_adds_nothing_to_the_total(book):
    records = [paid("t", 100), paid("undo", 100, status="reversal", reverses="t", minutes=1)]
    _, tree, kept = on_hits(book, records, records[1])
    assert (listed(tree), kept["total"]) == ({"t": "100.00"}, "0.00")


def test_a_period_with_too_many_records_is_refused_and_never_cut(book, case, monkeypatch):
    monkeypatch.setattr(selection, "MAX_PAYMENTS", 4)
    store(book, paid("login", 0, direction="event", type="login", minutes=-9001), paid("last", 1, minutes=9))
    assert "at most 4" in book.refused("reports", "draft", "--case", case, "--since", "2026-01-01")


def test_a_deposit_with_an_agent_is_one_payment_as_the_customer_made_it(book):
    load(book, "external_id,segment\nagent,agent\n")
    store(
        book,
        leg(book, "debit", "agent", "out", "c-1", 2000, type="cash_out"),
        leg(book, "credit", "c-1", "in", "agent", 2000, type="cash_in"),
    )
    assert listed(report(book, "--cash-day", "2026-03-03")) == {"credit": "2000.00"}


def test_a_cash_report_has_what_reaches_the_threshold_on_that_local_day(new_book):
    book = new_book(timezone="Africa/Nairobi")  # the payments start at 17:00 there
    store(
        book,
        *(paid(f"split-{n}", 500, minutes=n) for n in range(2)),
        paid("out", 600, direction="out", type="cash_out"),
        paid("whole", 1000, customer="c-2", minutes=419),
        paid("next-day", 5000, customer="c-2", minutes=420),
        paid("transfer", 5000, customer="c-3", type="transfer"),
        paid("failed", 5000, customer="c-4", status="failed"),
        paid("reversed", 5000, customer="c-5"),
        paid("grew", 10, customer="c-6", status="pending"),
        paid("pending", 5000, customer="c-7", status="pending"),
    )
    store(book, paid("undo", 5000, customer="c-5", status="reversal", reverses="reversed", minutes=900))
    store(book, paid("grew", 2000, customer="c-6", minutes=1))
    day = ("--cash-day", "2026-03-03")
    singly = {"whole": "1000.00", "grew": "2000.00"}
    assert listed(report(book, *day)) == singly | {"split-0": "500.00", "split-1": "500.00"}
    assert listed(report(book, *day, text=PROFILE.replace("1000}", "1000, per: payment}"))) == singly
    words = (
        "reports",
        "goaml",
        "--profile",
        profile(book),
        "--out",
        book.directory / "none.xml",
        "--cash-day",
    )
    assert "but the persister is stopped" in book.refused(*words, "2026-03-01")
    assert "has ended" in book.refused(*words, "2999-01-01")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("${txn.amount}", "${txn.amout}", r"profile.yaml:\d+: .*amount"),
        ("${txn.amount}", "${txn.amount", "no } to close"),
        ("${txn.amount}", "${txn.type | modes}", "no code list modes"),
        ("${txn.amount}", "1.50", "quotes"),
        (
            "${txn.amount}",
            "${txn.type}",
            r"payment t-0:\n  amount_local is 'cash_in' \(from txn.type\), which is not",
        ),
        ("subject: {person: {", "subject: {person: {when: [x], ", "one condition"),
        ("amount_local", "amount", "amount_local is required.*\n.*amount is not in the unit's schema"),
        (
            "${party.ref}",
            "${party.attributes.x}",
            r"c-1 \(Ama Serwaa Mensah\):\n  person/ref is missing; it comes",
        ),
        ("${txn.amount}", "${1 / 0}", "cannot be worked out"),
        ("schema: unit.xsd", "schema: absent.xsd", "No such file"),
    ],
)
def test_a_wrong_profile_is_explained_and_nothing_is_written(book, case, old, new, cause):
    words = ("--case", case, "--profile", profile(book, PROFILE.replace(old, new, 1)))
    assert re.search(
        cause, book.refused("reports", "goaml", *words, "--out", out := book.directory / "out.xml")
    )
    assert not out.exists() and book.rows("reports", "list") == []


def test_a_schema_cannot_bring_in_other_files(book):
    including = SCHEMA.replace("<xs:element", '<xs:include schemaLocation="profile.yaml"/><xs:element', 1)
    assert "one file" in book.refused("reports", "set-profile", profile(book, schema=including))


@pytest.mark.parametrize("unit", ["goaml-5.0.1", "uae-5.0.2"])
def test_units_schemas_accept_the_example_and_what_is_missing_is_listed_by_party(book, case, test_data, unit):
    schema, out = test_data / f"goaml/{unit}.xsd", book.directory / "out.xml"
    book.cli("reports", "set-profile", example_profile(book.directory, schema))
    book.cli("reports", "goaml", "--case", case, "--out", out)
    assert validates(out, schema) and etree.parse(out).findtext(".//to_person/middle_name") == "Serwaa"

    customer(book, "c-9")
    activity = book.cli("cases", "open", "--customer", "c-9").stdout.strip()
    book.cli("reports", "goaml", "--case", activity, "--out", out)
    assert validates(out, schema) and etree.parse(out).find("activity") is not None

    customer(book, name="Ama", gender="woman", phone="", id_issued="soon")
    head, owner, *faults = book.refused("reports", "goaml", "--case", case, "--out", out).splitlines()
    assert "not written" in head and owner == "customer c-1 (Ama):"
    assert sorted(each.strip() for each in faults) == [
        "person/gender is 'woman' (from party.attributes.gender), which is not one of"
        " the unit's codes: -, F, M",
        "person/identification/issue_date is 'soon' (from party.attributes.id_issued),"
        " which is not a date like 1990-03-04",
        "person/last_name is missing; it comes from party.last_name",
        *["person/phones/phone/tph_number is missing; it comes from party.attributes.phone"]
        * (unit != "uae-5.0.2"),  # which takes a customer without a phone
    ]


def test_the_schema_that_has_that_code_accepts_a_cash_report(book, test_data):
    customer(book)
    store(book, paid("t-1", 60_000, channel="agent"))
    shutil.copy(schema := test_data / "goaml/goaml-5.0.1.xsd", book.directory / "unit.xsd")
    words = ("--profile", shutil.copy(ROOT / "config/goaml/profile.yaml", book.directory))
    book.cli(
        "reports", "goaml", "--cash-day", "2026-03-03", *words, "--out", out := book.directory / "out.xml"
    )
    assert validates(out, schema) and etree.parse(out).findtext("report_code") == "CTR"
