import csv
from datetime import timedelta
from decimal import Decimal

import msgspec
import pytest

from speculapro.base.errors import Conflict, Forbidden, NotFound, UsageError
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.parties.activity import Activity, party_activity
from speculapro.workspace.parties.names import display_names
from speculapro.workspace.parties.party_import import import_parties
from speculapro.workspace.parties.profile import Profile, show_party
from speculapro.workspace.parties.search import FoundParties, find_parties
from speculapro.workspace.parties.transactions import (
    Transaction,
    TransactionFilter,
    find_payments,
    list_transactions,
)
from tests.support.books import START, hit_on, payment
from tests.workspace.party_records import load, refs, store


def show(book, kind, ref):
    return book.run(show_party(book.by(), kind, ref))


def test_a_party_is_known_from_a_record_an_import_or_an_alert_alone(book):
    store(book, payment(customer="recorded"), payment("t-2", customer="recorded", minutes=60 * 24 * 40))
    load(
        book,
        "external_id,attributes.full_name,designations\nimported,Ama Owusu,pep; watch 2001-01-01..2001-12-31",
    )
    shop = {"subject_type": "counterparty", "subject": "f" * 32, "subject_name": "0240000089"}
    book.record(hit_on(payment(customer="alerted")), hit_on(payment("t-3"), **shop))

    recorded = show(book, "customer", "recorded")
    assert (recorded.first_seen_at, recorded.last_seen_at) == (START, START + timedelta(40))
    assert recorded.is_placeholder
    imported = show(book, "customer", "imported")
    assert (imported.display_name, imported.last_seen_at) == ("Ama Owusu", None)
    assert [(each.name, each.in_force) for each in imported.designation_periods] == [
        ("pep", True),
        ("watch", False),
    ]
    assert show(book, "customer", "alerted").display_name == "alerted"
    assert show(book, "counterparty", "+233240000089").ref == "f" * 32
    for kind, ref in [("customer", "record"), ("customer", "Recorded"), ("account", "recorded")]:
        with pytest.raises(NotFound):
            show(book, kind, ref)


def test_a_customer_has_accounts_and_an_account_has_owners(book):
    store(book, payment("t-1", account="joint"), payment("t-2", account="own"), payment("t-3"))
    store(book, payment("t-4", customer="c-2", account="joint"), payment("t-5", account="own"))
    assert refs(show(book, "customer", "c-1").accounts) == ["joint", "own"]
    joint = show(book, "account", "joint")
    assert (refs(joint.owners), joint.has_more_linked) == (["c-1", "c-2"], False)

    store(book, *(payment(f"p-{n}", customer=f"p-{n}", account="pool") for n in range(51)))
    pool = show(book, "account", "pool")
    assert (len(pool.owners), pool.has_more_linked) == (50, True)


@pytest.mark.parametrize("stored", ["024 000 0089", "+233240000089", "2330240000089", "240000089"])
def test_a_counterparty_answers_to_its_identifier_in_any_spelling(book, stored):
    shop = book.counterparty(stored, "mtn", "Esi's Shop")
    store(book, payment(counterparty=shop), payment("t-2", counterparty=book.counterparty("0550000089")))
    for spelling in (shop.fingerprint, "0240000089", "+233 (0) 24 000 0089", "00233240000089"):
        profile = show(book, "counterparty", spelling)
        assert (profile.ref, profile.display_name) == (shop.fingerprint, f"Esi's Shop ({stored})")


def test_an_identifier_that_several_share_is_a_conflict_that_lists_them(book):
    esi, yaw = (book.counterparty("GB-12 ab", "", name) for name in ("Esi", "Yaw"))
    store(book, payment("t-1", counterparty=esi), payment("t-2", counterparty=yaw))
    with pytest.raises(Conflict) as refused:
        show(book, "counterparty", "gb12AB")
    assert esi.fingerprint in str(refused.value)
    assert yaw.fingerprint in str(refused.value)
    assert refs(show(book, "counterparty", esi.fingerprint).same_identifier) == [yaw.fingerprint]


def test_a_counterparty_shows_the_broader_import_that_rules_read(book):
    load(book, "counterparty_identifier,designations\n+233 24 000 0089,sanctioned")
    assert show(book, "counterparty", "0240000089").designations == ["sanctioned"]
    shop = book.counterparty("0240000089", "mtn", "Esi")
    store(book, payment(counterparty=shop))
    profile = show(book, "counterparty", "0240000089")
    assert (profile.ref, profile.designations) == (shop.fingerprint, ["sanctioned"])


def test_a_counterparty_says_when_it_is_one_of_ours(book):
    store(book, payment(counterparty=book.counterparty("a-2")), payment("t-2", customer="c-2", account="a-2"))
    assert [(each.kind, each.ref) for each in show(book, "counterparty", "a-2").ours] == [("account", "a-2")]


def test_display_names_fall_back_to_the_reference(book):
    shop = book.counterparty("", "", "Esi")
    store(book, payment(counterparty=shop))
    load(book, "external_id,attributes.name\nc-1,Ama")
    wanted = [("customer", "c-1"), ("account", "c-1"), ("counterparty", shop.fingerprint)]
    assert book.run(display_names(book.by(), wanted)) == dict(zip(wanted, ["Ama", "c-1", "Esi"], strict=True))


def test_transactions_page_both_ways_and_take_filters(book):
    shop, by = book.counterparty("0240000089"), book.by()
    store(
        book,
        payment("b", 12_34, counterparty=shop),
        payment("b", direction="out", type="transfer"),
        payment("a", 0, minutes=1, direction="event", type="sim_swap"),
        payment("c", minutes=60 * 24 * 40),
        payment("d", customer="c-2", counterparty=shop),
    )

    def ids(kind="customer", ref="c-1", *, backwards=False, **filters):
        listing, found, cursor = (
            book.run(list_transactions(by, kind, ref, TransactionFilter(**filters))),
            "",
            None,
        )
        while True:
            page = book.run(listing.page(1, cursor, backwards=backwards))
            found += "".join(each.external_id for each in page.items)
            if not (cursor := page.next):
                return found

    assert (ids(), ids(backwards=True)) == ("bbac", "cabb")
    assert (ids(since=START + timedelta(minutes=1)), ids(until=START + timedelta(minutes=1))) == ("ac", "bb")
    assert (ids(direction="event"), ids(type="Transfer"), ids("counterparty", "+233240000089")) == (
        "a",
        "b",
        "bd",
    )
    received, sent = book.run(find_payments(by, "b"))
    assert (received.amount, received.counterparty_fingerprint, sent.counterparty_fingerprint) == (
        Decimal("12.34"),
        shop.fingerprint,
        "",
    )


def test_another_workspace_sees_nothing(book, new_book):
    other = new_book(country="GH")
    shop = book.counterparty("0240000089", "", "Esi")
    store(
        book,
        payment(account="a-1", counterparty=shop, device="d"),
        payment("t-2", customer="c-2", device="d"),
    )
    load(book, "external_id,attributes.name\nc-1,Ama")
    by = other.by()
    for kind, ref in [("customer", "c-1"), ("account", "a-1"), ("counterparty", shop.fingerprint)]:
        with pytest.raises(NotFound):
            show(other, kind, ref)
    assert [other.run(find_parties(by, text)).parties for text in ("c-", "esi", "ama", "0240000089")] == [
        []
    ] * 4
    assert other.run(find_payments(by, "t-1")) == []

    store(other, payment("own", 5, device="d"))
    profile, activity = show(other, "customer", "c-1"), other.run(party_activity(by, "customer", "c-1"))
    assert (profile.display_name, profile.accounts) == ("c-1", [])
    assert (activity.records, activity.devices[0].other_customers) == (1, 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda by: show_party(by, "device", "d"),
        lambda by: show_party(by, "customer", "c\0"),
        lambda by: show_party(by, "counterparty", " "),
        lambda by: party_activity(by, "customer", "c-1", 0),
        lambda by: list_transactions(by, "true OR customer", "c-1", TransactionFilter()),
        lambda by: list_transactions(by, "customer", "c-1", TransactionFilter(direction="up")),
        lambda by: list_transactions(by, "customer", "c-1", TransactionFilter(type="\0")),
        lambda by: list_transactions(by, "customer", "c-1", TransactionFilter(since=START, until=START)),
        lambda by: find_parties(by, "a" * 257),
        lambda by: find_payments(by, "\ud800"),
        lambda by: display_names(by, [("customer", "\0")]),
    ],
)
def test_a_bad_input_is_a_usage_error(book, call):
    with pytest.raises(UsageError):
        book.run(call(book.by()))


def test_importing_needs_a_rule_author(book):
    with pytest.raises(Forbidden):
        book.run(import_parties(book.by(actor=Actor("ama", roles=frozenset({"analyst"}))), []))


def test_every_result_can_be_described():
    assert msgspec.json.schema_components([Profile, Activity, Transaction, FoundParties])


def test_the_commands_show_list_and_find_and_text_stays_text(book):
    shop = book.counterparty("0240000089", "mtn", "=Esi\x1b[2J")
    store(
        book,
        payment(account="a-1", counterparty=shop, device="d"),
        payment("t-2", customer="c-2", device="d"),
    )
    load(book, "external_id,attributes.name,designations\nc-1,Ama,pep 2001-01-01..2001-12-31")

    shown = book.cli("parties", "show", "--customer", "c-1").stdout
    for part in ("Ama", "(not in force)", "account a-1", "=Esi\\x1b[2J (0240000089)  100.00", "c-2"):
        assert part in shown
    [row] = book.rows("parties", "show", "--counterparty", "+233240000089")
    assert row["activity"]["money_out"] == {"amount": "100.00", "count": 1}
    [row] = csv.DictReader(
        book.cli("parties", "show", "--counterparty", "0240000089", "--format", "csv").stdout.splitlines()
    )
    assert row["display_name"].startswith("'=Esi")

    [row] = book.rows(
        "parties", "transactions", "--account", "a-1", "--since", "2026-03-03", "--type", "cash_in"
    )
    assert (row["external_id"], row["amount"]) == ("t-1", "100.00")
    assert book.rows("parties", "transactions", "--account", "a-1", "--until", "2026-03-03") == []
    assert [(row["kind"], row["ref"]) for row in book.rows("parties", "find", "t-1")] == [("payment", "t-1")]
    [found] = book.rows("parties", "find", "ama")
    assert (found["kind"], found["ref"], found["display_name"]) == ("customer", "c-1", "Ama")
    assert "give one of" in book.refused("parties", "show")
    assert "parties find" in book.refused("parties", "transactions", "--customer", "nobody")
