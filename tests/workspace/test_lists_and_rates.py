import gzip
from datetime import date
from decimal import Decimal

import pytest

from speculapro.workspace.reference import lists
from speculapro.workspace.reference.lists import read_list_file
from speculapro.workspace.reference.rates import load_rates
from tests.support.books import payment
from tests.support.commands import refused


def test_a_rule_reads_a_list_as_it_changes(book):
    book.deploy("id: r\nwhen: txn.country in lists.risky")
    assert book.evaluate(payment("t-1", country="KP")).hits == 0
    book.cli("lists", "add", "risky", "KP", " IR ")
    assert book.evaluate(payment("t-2", country="KP"), payment("t-3", country="IR")).hits == 2
    assert "1 removed, 1 not in" in book.cli("lists", "remove", "risky", "KP", "GH").stderr
    assert book.evaluate(payment("t-4", country="KP")).hits == 0
    changes = [(entry["before"], entry["after"]) for entry in book.rows("audit", "list", "--action", "list")]
    assert changes == [(None, {"items": ["IR", "KP"]}), ({"items": ["KP"]}, None)]


def test_a_large_file_replaces_a_list_and_every_item_is_audited(book):
    items = {f"w-{n}" for n in range(25_000)}
    book.cli("lists", "add", "big", "old", "w-1")
    done = book.cli("lists", "add", "big", "--replace", "--file", book.file("big.txt", "\n".join(items)))
    assert "24,999 added, 1 already there, 1 removed" in done.stderr
    assert book.setup().lists["big"] == items
    assert [row["items"] for row in book.rows("lists", "list")] == [25_000]
    entries = book.rows("audit", "list", "--action", "list.add")
    assert {item for entry in entries for item in entry["after"]["items"]} == items | {"old"}


def test_bad_names_and_items_are_refused(book):
    assert "could not read" in book.refused("lists", "add", "high-risk", "KP")
    assert "up to 512" in book.refused("lists", "add", "a", "x" * 513)
    assert "has no list" in book.refused("lists", "remove", "absent", "KP")
    assert "give the items" in book.refused("lists", "add", "a")
    widest = "".join(chr(0x10000 + n * 37) for n in range(512))
    book.cli("lists", "add", "a", widest)
    assert book.rows("lists", "show", "a") == [{"item": widest}]


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("a.txt", b"007\nDoe, J\n", None),
        ("a.txt", b"\xef\xbb\xbf 007 \r\n\r\nDoe, J", None),
        ("a.txt", "007\rDoe, J\r".encode("utf-16"), None),
        ("a.gz", gzip.compress(b"007\nDoe, J\n", mtime=0), None),
        ("a.csv", b'="007"\n"Doe, J"\n', None),
        ("a.csv", b"Note;Wallet ID\nx;007\ny;Doe, J\n", "wallet id"),
    ],
)
def test_a_list_file_reads_the_same_however_it_was_saved(tmp_path, name, content, column):
    (tmp_path / name).write_bytes(content)
    assert read_list_file(tmp_path / name, column) == {"007", "Doe, J"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"code,name\nKP,North Korea\n", "--column"),
        (b"a\n2.33241E+11\n", ":2: .*damaged by a spreadsheet"),
        (b"a\nC\xf4te\n", ":2: .*not UTF-8"),
        (gzip.compress(b"a\nb\n" * 9, mtime=0)[:-6], "cut off"),
        (b"", "empty"),
    ],
)
def test_a_list_file_that_would_be_misread_is_refused(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with refused(message):
        read_list_file(tmp_path / "a.csv")


def test_rates_are_exact_dated_and_audited(book):
    path = book.file("rates.csv", "currency,date,rate\nUSD,2026-01-01,15.10\nVND,2026-01-01,0.00000061234\n")
    book.cli("rates", "import", path)
    assert "0 set, 2 unchanged" in book.cli("rates", "import", path).stderr
    book.cli("rates", "set", "usd", "15.2", "--date", "2026-01-01")
    book.cli("rates", "set", "USD", "16", "--date", "2026-02-01")
    book.cli("rates", "set", "USD", "99", "--date", "2026-03-01")
    book.cli("rates", "remove", "USD", "--date", "2026-03-01")

    rates = book.run(load_rates(book.connect("speculapro_app"), book.workspace))
    assert [rates.on("USD", date(2026, month, 9)) for month in (1, 2, 3)] == [Decimal("15.2"), 16, 16]
    assert rates.on("VND", date(2026, 1, 1)) == Decimal("0.00000061234")
    assert book.rows("audit", "list", "--action", "rate")[1]["before"] == {"USD 2026-01-01": "15.10"}
    for words, message in (
        (("GHS", "2"), "base"),
        (("USD", "0"), "above zero"),
        (("USD", "1,5"), "like 15.25"),
    ):
        assert message in book.refused("rates", "set", *words)


def test_a_change_to_a_list_keeps_its_size_without_loading_it(book, monkeypatch):
    by = book.by()
    assert book.run(lists.add(by, "l", ["a", "b", "c"], replace=True)).items == 3
    monkeypatch.delattr(lists, "load_items")
    added, removed = (
        book.run(lists.add(by, "l", [" c ", "d"])),
        book.run(lists.remove(by, "l", ["a", "z", "\0"])),
    )
    assert (added.added, added.items, removed.removed, removed.items) == (1, 4, 1, 3)
    assert [each["after"] or each["before"] for each in book.rows("audit", "list")[-2:]] == [
        {"items": ["d"]},
        {"items": ["a"]},
    ]


def test_items_are_found_by_their_start(book):
    book.cli("lists", "add", "l", "a", "a%", "ab", "abé", "Ab", "ac")
    for prefix, found in (("ab", ["ab", "abé"]), ("a%", ["a%"]), ("b", [])):
        assert [row["item"] for row in book.rows("lists", "show", "l", "--prefix", prefix)] == found
