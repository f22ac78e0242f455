"""Queries that a batch's workspaces share, though they all use the same references."""

import random

from speculapro.workspace.parties.lookup import Asked, PartyCache, imports_of, load_party_book, look_up_each
from speculapro.workspace.stored_payments import find_past
from tests.support.books import payment
from tests.support.findings import store


def test_each_gets_its_own_parties(new_book):
    rng, cache = random.Random(1), PartyCache(capacity=30)
    books = [new_book(country="GH", wallets=wallets) for wallets in (False, True, False)]
    numbers = [f"+23324000000{n}" for n in range(6)]
    for book, rating in zip(books[:2], ("high", "low"), strict=True):
        text = f"kind,external_id,counterparty_identifier,risk_rating\ncustomer,{numbers[0]},,{rating}\n"
        book.cli("parties", "import", book.file("p.csv", f"{text}counterparty,,{numbers[1]},{rating}\n"))
    run, conn = books[0].run, books[0].system
    alone = {book: run(load_party_book(conn, book.workspace)) for book in books}
    imports = run(imports_of(conn, [book.workspace for book in books]))
    for _ in range(15):
        batch = {
            book: [
                payment(
                    minutes=rng.randrange(1000),
                    customer=rng.choice(numbers),
                    counterparty=book.counterparty(rng.choice(numbers), name="a"),
                )
                for _ in range(rng.randint(1, 3))
            ]
            for book in rng.sample(books, rng.randint(1, 3))
        }
        asked = [Asked(book.workspace, own, imports[book.workspace.id]) for book, own in batch.items()]
        expected = [alone[book].look_up(own) for book, own in batch.items()]
        assert run(look_up_each(conn, asked, cache)) == expected
    for book in books:
        assert sorted(run(load_party_book(conn, book.workspace)).known()) == sorted(alone[book].known())


def test_each_gets_the_past_of_its_own_payments(new_book):
    quiet, pending, settled, updated = books = [new_book() for _ in range(4)]
    store(pending, [payment("t-1", status="pending")])
    store(settled, [payment("t-1")])
    store(updated, [payment("t-1", status="pending"), payment("t-1")])
    asked = {book.workspace: [payment("t-0"), payment("t-1")] for book in books}
    asked[quiet.workspace] = [payment("t-1", direction="event")]
    found = quiet.run(find_past(quiet.system, asked))
    statuses = [[each.record.status for each in past] for past in found]
    assert statuses == [[], ["pending"], [], ["pending", "completed"]]
