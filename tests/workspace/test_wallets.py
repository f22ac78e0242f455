import random

import pytest

from speculapro.base.errors import UserError
from speculapro.engine.evaluator import Evaluator
from speculapro.features.readings import Reading, Signals
from speculapro.records.identity import digest_of
from speculapro.records.phones import phone_number
from speculapro.workspace import registry
from speculapro.workspace.parties.book import PartyBook
from speculapro.workspace.parties.lookup import PartyCache, load_party_book
from speculapro.workspace.parties.party_file import read_party_file
from tests.workspace.party_records import load, store
from tests.workspace.wallet_records import ABENA, SPELLINGS, YAW, paying

WALLETS = registry.define("acme", currency="GHS", country="GH", wallets=True)
PLAIN = registry.define("acme", currency="GHS", country="GH")
ONE_OF_EACH_SCOPE = "\n---\n".join(
    f"{{id: on_{scope}, scope: {scope}, when: 'txn.amount > 0.0'}}"
    for scope in ("customer", "account", "counterparty")
)


@pytest.fixture
def book(new_book):
    return new_book(country="GH", wallets=True)


def read_by_rules(book, record, *paths):
    """The values that a real-time rule reads, with only the parties that a decision looks up."""
    book.deploy(f"{{id: r, realtime: true, when: 'size([{', '.join(f'dyn({p})' for p in paths)}]) > 0'}}")
    evaluator = Evaluator(book.setup())
    parties = book.look_up(record, kinds=evaluator.realtime_party_kinds)
    [hit] = evaluator.evaluate([record], [Reading([], Signals())], parties, realtime_only=True).hits
    return [hit.inputs[path] for path in paths]


def subjects(book):
    return sorted((each["subject_type"], each["subject_name"]) for each in book.rows("alerts", "list"))


def test_every_spelling_of_a_payment_is_the_same_record():
    records = [paying(WALLETS, each, "024 000 0072", name=each) for each in SPELLINGS]
    assert {(each.customer, each.account, each.counterparty.identifier) for each in records} == {
        (ABENA, ABENA, YAW)
    }
    assert len(set(map(digest_of, records))) == 1


@pytest.mark.parametrize("ref", ["C-1001", "80012", "024***0071", "4912345678901", "0240000071x"])
def test_a_reference_that_is_no_phone_number_stays_as_it_is(ref):
    record = paying(WALLETS, ref, ref, account="savings")
    assert (record.customer, record.account, record.counterparty.identifier) == (ref, "savings", ref)


def test_bank_accounts_as_long_as_a_phone_number_stay_apart():
    first, second = (paying(WALLETS, each, None) for each in ("100000071", "0100000071"))
    assert (first.customer, second.customer) == ("100000071", "0100000071")
    first, second = (paying(WALLETS, ABENA, "712345678", name=name) for name in ("Abena", "Yaw"))
    assert first.counterparty.fingerprint != second.counterparty.fingerprint


def test_without_wallets_nothing_is_respelled_and_naming_the_customer_changes_no_digest():
    plain, named = (paying(PLAIN, "0240000071", "0240000072", ours=ours) for ours in (None, "c-2"))
    assert (plain.customer, plain.account, plain.counterparty.identifier) == ("0240000071", "", "0240000072")
    assert (named.counterparty.customer, digest_of(named)) == ("c-2", digest_of(plain))
    assert paying(PLAIN, "c-1", None, ours="c-2").counterparty.identifier == "c-2"


def test_wallets_need_a_country(book):
    create = ("workspace", "create", book.workspace.name + "-2", "--currency", "GHS", "--wallets")
    assert "--wallets needs --country" in book.refused(*create, scoped=False)
    book.cli(*create, "--country", "gh", "--events-set-profile", scoped=False)
    made = book.run(registry.find(book.system, create[2]))
    assert (made.wallets, made.events_set_profile) == (True, True)


@pytest.mark.parametrize("kind", ["customer", "account", "counterparty"])
def test_a_sanctioned_wallet_is_sanctioned_in_every_part_and_spelling(book, kind):
    load(book, f"kind,external_id,designations,segment\n{kind},024 000 0071,sanctioned,Agent\n")
    paths = ("customer.designations", "account.designations", "account.segment", "counterparty.designations")
    own = read_by_rules(book, paying(book.workspace, "233240000071", YAW), *paths)
    assert own == [["sanctioned"], ["sanctioned"], "agent", []]
    paid = read_by_rules(book, paying(book.workspace, YAW, "240000071", name="Anyone"), *paths)
    assert paid == [[], [], "", ["sanctioned"]]
    assert book.rows("parties", "show", "--customer", "0240000071")[0]["designations"] == ["sanctioned"]


@pytest.mark.parametrize("kind", ["customer", "account"])
def test_naming_the_customer_behind_a_sanctioned_number_does_not_clear_it(book, kind):
    load(book, f"kind,external_id,designations\n{kind},0240000071,sanctioned\ncustomer,C-7,pep\n")
    record = paying(book.workspace, "C-1", "233240000071", ours="C-7")
    paths = ("counterparty.designations", "counterparty.customer_external_id")
    assert read_by_rules(book, record, *paths) == [["pep", "sanctioned"], "C-7"]
    store(book, record)
    assert book.rows("parties", "show", "--counterparty", ABENA)[0]["designations"] == ["pep", "sanctioned"]


def test_in_any_workspace_a_counterparty_has_what_is_known_of_the_customer_that_it_is(new_book):
    book = new_book()
    load(book, "external_id,name,segment,risk_rating,designations\nc-2,Yaw Asare,agent,high,sanctioned\n")
    load(book, "counterparty_identifier,risk_rating,designations\nacc-2,low,pep\n")
    names = ("is_customer", "name", "segment", "risk_rating", "designations")
    paths = [f"counterparty.{name}" for name in names]
    named, unnamed = (paying(book.workspace, "c-1", "acc-2", ours=ours) for ours in ("c-2", None))
    assert read_by_rules(book, named, *paths) == [True, "Yaw Asare", "agent", "high", ["pep", "sanctioned"]]
    assert read_by_rules(book, unnamed, *paths) == [False, "", "", "low", ["pep"]]
    store(book, named)
    [shown] = book.rows("parties", "show", "--counterparty", "acc-2")
    assert (shown["designations"], shown["ours"][0]["ref"]) == (["pep", "sanctioned"], "c-2")


def test_a_number_is_ours_after_its_first_record_even_if_another_worker_read_that(book):
    def is_customer(minutes):
        record = paying(book.workspace, ABENA, YAW, minutes=minutes)
        return read_by_rules(book, record, "counterparty.is_customer")[0]

    assert not is_customer(9)
    own_cache, book.parties = book.parties, PartyCache()
    book.look_up(paying(book.workspace, YAW, None, minutes=5))
    book.parties = own_cache
    assert [is_customer(minutes) for minutes in (4, 5, 6)] == [False, False, True]


@pytest.mark.parametrize(("wallets", "capacity"), [(True, 5), (True, 1000), (False, 1000)])
def test_the_database_and_a_backtest_join_parties_alike(new_book, wallets, capacity):
    book, rng = new_book(country="GH", wallets=wallets), random.Random(capacity)
    rows = (
        "customer,0240000001,pep,low",
        "account,0240000002,frozen,",
        "counterparty,0240000003,listed,high",
    )
    path = book.file("parties.csv", "\n".join(("kind,external_id,designations,risk_rating", *rows)))
    book.cli("parties", "import", path)
    in_memory = PartyBook(book.workspace, read_party_file(path, book.workspace))
    book.parties = PartyCache(capacity)

    def number():
        return rng.choice(["0", "233", "+233 "]) + f"24000000{rng.randrange(9)}"

    for _ in range(12):
        records = [
            paying(
                book.workspace,
                number(),
                number(),
                ours=rng.choice([None, number()]),
                minutes=rng.randrange(999),
            )
            for _ in range(3)
        ]
        live = book.look_up(*records)
        for other in (in_memory, book.run(load_party_book(book.system, book.workspace))):
            assert other.look_up(records) == live


def test_one_wallet_has_one_alert_and_one_case(book):
    book.deploy(ONE_OF_EACH_SCOPE)
    book.evaluate(paying(book.workspace, "0240000071", "0200000009", id="t-1"))
    book.evaluate(paying(book.workspace, YAW, "233240000071", id="t-2", minutes=1))
    assert subjects(book) == [("counterparty", "+233200000009"), ("customer", ABENA), ("customer", YAW)]
    [alert] = book.rows("alerts", "list", "--subject", "024 000 0071")
    assert (alert["rules"], alert["hit_count"]) == (["on_account", "on_counterparty", "on_customer"], 3)
    assert len(book.rows("hits", "list", "--subject", "233240000071")) == 3
    assert f"customer {YAW}" in book.cli("alerts", "show", alert["id"]).stdout
    book.cli("cases", "open", "--account", "0240000071")
    [case] = book.rows("cases", "list", "--search", "0240000071")
    assert (case["subject_type"], book.rows("alerts", "show", alert["id"])[0]["case"]) == (
        "customer",
        case["id"],
    )


def test_a_transfer_counts_once_in_a_wallets_exposure(book):
    book.deploy(ONE_OF_EACH_SCOPE)
    sent = paying(book.workspace, ABENA, YAW, ours=YAW)
    received = paying(book.workspace, YAW, ABENA, ours=ABENA, direction="in")
    book.evaluate(sent, received)
    book.evaluate(paying(book.workspace, ABENA, YAW, ours=YAW, id="t-2"))
    book.evaluate(paying(book.workspace, YAW, ABENA, ours=ABENA, direction="in", id="t-2"))
    assert [each["exposure"] for each in book.rows("alerts", "list")] == ["200.00", "200.00"]


def test_without_wallets_each_scope_keeps_its_own_alert(new_book):
    book = new_book(country="GH")
    book.deploy(ONE_OF_EACH_SCOPE)
    book.evaluate(paying(book.workspace, "c-1", "acc-2", account="a-1", ours="c-2"))
    assert subjects(book) == [("account", "a-1"), ("counterparty", "acc-2"), ("customer", "c-1")]


def test_a_suppression_covers_the_wallet_in_any_spelling_but_not_whoever_pays_it(book):
    book.deploy(ONE_OF_EACH_SCOPE)
    made = book.cli(
        "suppressions", "create", "--customer", "0240000071", "--until", "1d", "--reason", "agent"
    )
    book.cli("suppressions", "approve", made.stdout.strip(), "--as", "officer")
    book.evaluate(paying(book.workspace, "233240000071", None))
    book.evaluate(paying(book.workspace, YAW, "+233 24 000 0071", id="t-2", minutes=1))
    assert subjects(book) == [("customer", YAW)]


def test_a_listed_number_matches_in_any_spelling(book):
    book.cli("lists", "add", "watched", "024 000 0071", "233240000071", "254722000345", "KP")
    assert [each["item"] for each in book.rows("lists", "show", "watched")] == [ABENA, "254722000345", "KP"]
    listed = book.setup().lists["watched"]
    assert all(each in listed for each in (*SPELLINGS, "+254 722 000345", "KP"))
    assert not any(each in listed for each in (YAW, "+KP", "", 7))
    book.cli("lists", "remove", "watched", "0240000071")
    assert ABENA not in book.setup().lists["watched"]


def test_loading_a_stored_list_respells_none_of_it(book):
    book.cli("lists", "add", "watched", "0240000071", "0240000072")
    before = phone_number.cache_info()
    assert sorted(book.setup().lists["watched"]) == [ABENA, YAW]
    assert phone_number.cache_info() == before


def test_a_wallet_is_found_once_and_by_the_start_of_its_local_number(book):
    load(
        book, "external_id,name,segment,birth_date,nationality\n0240000071,Abena Ofori,agent,1984-02-29,gh\n"
    )
    store(book, paying(book.workspace, ABENA, YAW), paying(book.workspace, YAW, ABENA, direction="in"))
    facts = {"segment": "agent", "birth_date": "1984-02-29", "nationality": "GH"}
    for text in ("ofori", "024 000 0071", "233240000071"):
        found = book.rows("parties", "find", text)
        assert found == [{"kind": "customer", "ref": ABENA, "display_name": "Abena Ofori", **facts}]
    assert [each["ref"] for each in book.rows("parties", "find", "024 00")] == [ABENA, YAW]
    assert len(book.rows("parties", "transactions", "--account", "0240000071")) == 1
    [paid] = book.rows("parties", "show", "--counterparty", "0240000071")
    assert (paid["display_name"], paid["segment"]) == (f"Abena Ofori ({ABENA})", "agent")


@pytest.mark.parametrize(
    ("row", "note"),
    [
        ("customer,254722000345,,sanctioned", "write its +"),
        ("counterparty,254722000345,Trader,sanctioned", "write its +"),
        ("customer,Total,,pep", "if it is a total"),
        ("counterparty,+254722000345,Trader,sanctioned", None),
        ("customer,233240000071,,sanctioned", None),
    ],
)
def test_a_doubtful_reference_in_a_party_file_gets_a_note(tmp_path, row, note):
    path, notes = tmp_path / "parties.csv", []
    path.write_text(f"kind,external_id,counterparty_name,designations\n{row}\n")
    read_party_file(path, WALLETS, on_note=notes.append)
    assert [note in each for each in notes] == ([True] if note else [])


def test_the_table_of_parties_tells_namesakes_apart(book):
    load(book, "external_id,name\n0240000071,Corner Shop\n0240000072,Corner Shop\n")
    table = book.cli("parties", "list").stdout
    assert ABENA in table
    assert YAW in table


def test_two_spellings_of_one_wallet_may_not_disagree(tmp_path):
    (tmp_path / "parties").write_text("external_id,risk_rating\n0240000071,low\n233240000071,high\n")
    with pytest.raises(UserError, match=":3: line 2"):
        read_party_file(tmp_path / "parties", WALLETS)
