import asyncio
import random
import shutil
from contextlib import closing

import psycopg
import pytest

from speculapro.records.model import Counterparty, Place, StoredRecord
from speculapro.roles.persist import writer
from speculapro.services.postgres.migrate import MIGRATIONS, migrate
from speculapro.workspace.parties.activity import party_activity
from speculapro.workspace.parties.names import display_names
from speculapro.workspace.parties.profile import show_party
from speculapro.workspace.parties.search import find_parties
from speculapro.workspace.parties.transactions import TransactionFilter, find_payments, list_transactions
from tests.support.books import Book, empty_database, hit_on, payment
from tests.workspace.party_records import load, refs, store


def find(book, text):
    return refs(book.run(find_parties(book.by(), text)).parties)


def test_a_reference_is_found_by_its_start_and_the_exact_one_comes_first(book):
    store(book, *(payment(f"t-{n}", customer=f"C-{n}") for n in range(30)))
    book.look_up(payment(customer="placeholder"))
    assert find(book, "c-2") == ["C-2", *(f"C-2{n}" for n in range(10))]
    assert find(book, "place") == ["placeholder"]
    found = book.run(find_parties(book.by(), "C-"))
    assert (len(found.parties), found.has_more) == (20, True)
    assert not book.run(find_parties(book.by(), "C-2")).has_more


def test_a_name_is_found_by_the_starts_of_its_words_in_any_order(book):
    shop = book.counterparty("till-9", "", "Ɛsi O'Néil-Mensah")
    store(book, payment(counterparty=shop))
    load(book, "external_id,attributes.name\nc-1,Kwame MENSAH\nc-2,Kwame Boateng")
    assert find(book, "mens kwa") == ["c-1"]
    assert set(find(book, "Ménsah")) == {"c-1", shop.fingerprint}
    for text in ("oneil, esi", "TILL 9", shop.fingerprint):
        assert find(book, text) == [shop.fingerprint]
    assert find(book, "kwame ensah") == find(book, shop.fingerprint[:8]) == []


def test_an_import_replaces_the_terms_of_the_one_before(book):
    store(book, payment())
    load(book, "external_id,attributes.name,attributes.phone\nc-1,Ama Owusu,0240000089")
    load(book, "external_id,attributes.name,attributes.phone\nc-1,Ama Boateng,")
    assert [find(book, text) for text in ("owusu", "0240000089", "ama boa", "c-1")] == [
        [],
        [],
        ["c-1"],
        ["c-1"],
    ]


def test_a_counterparty_is_found_under_each_name_that_it_came_with(new_book):
    book = new_book(counterparty_key="identifier")
    old, new = (book.counterparty("till-9", "", name) for name in ("Esi", "Yaw"))
    store(book, payment(counterparty=old))
    store(book, payment("t-2", minutes=1, counterparty=new))
    assert [each.display_name for each in book.run(find_parties(book.by(), "esi")).parties] == [
        "Yaw (till-9)"
    ]
    assert find(book, "yaw") == [old.fingerprint]


@pytest.mark.parametrize("text", ["024 000 0089", "+233 24 000 0089", "233240000089", "+233 (0)24-000-0089"])
def test_a_phone_number_is_found_in_any_spelling(book, text):
    shop = book.counterparty("+233240000089")
    store(book, payment(customer="0240000089", account="233240000089", counterparty=shop))
    store(book, payment("t-2", customer="0550000089"))
    load(book, '{"external_id": "c-1", "attributes": {"msisdn": 233240000089}}')
    load(book, "external_id,attributes.mobile\nc-2,024-000-0089")
    assert set(find(book, text)) == {"0240000089", "233240000089", shop.fingerprint, "c-1", "c-2"}


def test_the_condition_on_subjects_has_no_limit(book):
    load(book, "external_id,attributes.name\n" + "".join(f"c-{n},Ama Number{n % 2}\n" for n in range(300)))
    book.record(*(hit_on(payment(f"t-{n}", customer=f"c-{n}")) for n in range(310)))
    found = [len(book.rows("alerts", "list", "--search", text)) for text in ("ama", "number1 a", "c-30", "%")]
    assert found == [300, 150, 11, 0]


def test_no_text_stops_a_batch_or_means_more_than_itself(book):
    chance = random.Random(1)
    widest = "".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(1024))
    texts = [
        widest,
        "\ufdfa" * 1024,
        "a " * 511 + "a",
        "9" * 1024,
        "\U0010ffff",
        "\u0301",
        "%",
        "_",
        "\\",
        '{"a",}',
    ]
    texts += ["'; DROP TABLE records; --", "%(workspace)s", "NULL"]
    for number, text in enumerate(texts):
        ref = text[:256].strip()
        other = Counterparty(f"{number:032}", ref, ref, text)
        store(book, payment(ref, customer=ref, account=ref, counterparty=other))
        assert book.run(show_party(book.by(), "counterparty", other.fingerprint)).ours[0].ref == ref
    by = book.by()
    for text in texts:
        assert text[:256].strip() in refs(book.run(find_parties(by, text[:256])).parties)
    assert set(find(book, "_")) == {"_"}
    load(book, f"external_id,attributes.name,attributes.phone\n{widest[:256]},{widest * 8},{'9' * 5000}")


def test_two_persisters_that_meet_a_new_party_do_not_wait_for_each_other(book):
    shop, second = book.counterparty("0240000089", "", "Esi"), book.connect("speculapro_system")
    store(book, payment("t-0", customer="c-0"))

    async def write(conn, external_id):
        record = payment(external_id, account="a-1", counterparty=shop)
        await writer.write(conn, book.workspace, [StoredRecord(record, Place("topic", 0, 0))])

    async def both():
        async with asyncio.timeout(30), book.system.transaction(), second.transaction():
            await write(book.system, "t-1")
            await write(second, "t-2")

    book.run(both())
    assert find(book, "esi") == [shop.fingerprint]
    assert refs(book.run(show_party(book.by(), "customer", "c-1")).accounts) == ["a-1"]


def test_an_upgrade_by_an_owner_who_is_not_a_superuser_indexes_what_is_stored(postgres_url, tmp_path):
    url = empty_database(postgres_url)
    # Without the search, but with the columns that today's code writes.
    searching = shutil.ignore_patterns("0033*", "0038*", "004[01]*")
    earlier = shutil.copytree(MIGRATIONS, tmp_path / "earlier", ignore=searching)

    async def upgrade(directory):
        async with await psycopg.AsyncConnection.connect(url, autocommit=True) as conn:
            await migrate(conn, directory)

    asyncio.run(upgrade(earlier))
    with asyncio.Runner() as runner, closing(Book(url, tmp_path, runner, country="GH")) as book:
        shop = book.counterparty("0240000089", "", "Esi")
        store(book, payment(account="a-1", counterparty=shop))
        load(book, "external_id,attributes.name\nc-2,Ama")
        book.record(hit_on(payment(customer="alerted")))
        book.run(upgrade(MIGRATIONS))
        found = [find(book, text) for text in ("esi", "+233240000089", "ama", "alerted", "a-1")]
        assert found == [[shop.fingerprint], [shop.fingerprint], ["c-2"], ["alerted"], ["a-1"]]
        assert refs(book.run(show_party(book.by(), "account", "a-1")).owners) == ["c-1"]


# Unlike EXPLAIN, this also counts what functions and triggers read.
ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace"""


async def reading(conn, work):
    async with conn.transaction():
        [(before,)] = await (await conn.execute(ROWS_READ)).fetchall()
        await work
        [(after,)] = await (await conn.execute(ROWS_READ)).fetchall()
    return after - before


@pytest.mark.parametrize("is_analysed", [True, False])
@pytest.mark.slow
def test_what_is_read_does_not_grow_with_what_is_stored(lone_book, is_analysed):
    book = lone_book
    biller, by = book.counterparty("0240000089", "", "Water Company"), book.by()

    def paid(n):
        other = biller if n % 2 else book.counterparty(f"055{n:07}", "", f"Kwame Number{n}")
        own = {
            "customer": f"c-{n % 5000}",
            "account": f"a-{n % 5000}",
            "device": "agent" if n % 2 else f"d-{n}",
        }
        return payment(f"t-{n}", minutes=n * 4, direction="out", counterparty=other, **own)

    for n in range(8):  # so that the session plans its triggers while the tables are small
        store(book, paid(n))
    store(book, *map(paid, range(8, 20_000)))
    book.look_up(*map(paid, range(5000)))  # a table of a few parties would rightly be read whole
    if is_analysed:
        with psycopg.connect(book.admin_url, autocommit=True) as conn:
            conn.execute("ANALYZE")

    async def last_page():
        listing = await list_transactions(by, "counterparty", biller.fingerprint, TransactionFilter())
        page = await listing.page(50, backwards=True)
        await listing.page(50, page.next, backwards=True)

    works = {
        "profile": (lambda: show_party(by, "counterparty", "+233240000089"), 100),
        "customer": (lambda: party_activity(by, "customer", "c-7"), 400),
        "hub": (lambda: party_activity(by, "counterparty", biller.fingerprint), 2200),
        "transactions": (last_page, 300),
        "payment": (lambda: find_payments(by, "t-9"), 20),
        "names": (lambda: display_names(by, [("customer", f"c-{n}") for n in range(50)]), 200),
        "common name": (lambda: find_parties(by, "kwame"), 300),
        "two names": (lambda: find_parties(by, "kwame number9998"), 300),
        "reference": (lambda: find_parties(by, "c"), 300),
        "phone": (lambda: find_parties(by, "+233550000010"), 50),
    }
    if not is_analysed:
        del works["transactions"]  # a listing needs statistics to choose between its index and a sort
    read = {name: book.run(reading(by.conn, work())) for name, (work, _) in works.items()}
    assert {name: rows for name, rows in read.items() if not 0 < rows <= works[name][1]} == {}
    batch = [StoredRecord(payment(f"u-{n}", counterparty=biller), Place("topic", 0, n)) for n in range(10)]
    assert book.run(reading(book.system, writer.write(book.system, book.workspace, batch))) < 50


@pytest.mark.parametrize("few", [0, 1000], ids=["row by row", "from the matches"])
def test_the_queue_is_searched_alike_however_many_parties_match(book, monkeypatch, few):
    monkeypatch.setattr("speculapro.services.postgres.listing.FEW_CANDIDATES", few)
    shop = book.counterparty("+233550000089", "", "Mensah Stores")
    store(book, record := payment(account="a-1", counterparty=shop), payment("t-2", customer="c-2"))
    load(book, "external_id,attributes.name,attributes.phone\nc-1,Ama Mensah,0240000001\nc-2,Kofi Ama,")
    subjects = [
        ("account", "a-1", "a-1"),
        ("customer", "c-2", "c-2"),
        ("counterparty", shop.fingerprint, "shop"),
    ]
    for kind, subject, name in subjects:
        book.record(hit_on(record, kind, subject_type=kind, subject=subject, subject_name=name))
    for text, names in {
        "mens": {"a-1", "shop"},
        "MENSAH ama": {"a-1"},
        "ama": {"a-1", "c-2"},
        "C-": {"a-1", "c-2"},
        "+233 24 000 0001": {"a-1"},
        "055 000 0089": {"shop"},
        "23355": {"shop"},
        "ama stores": set(),
        "%": set(),
    }.items():
        assert {each["subject_name"] for each in book.rows("alerts", "list", "--search", text)} == names, text
