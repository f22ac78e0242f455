import base64
import json
import random
import re
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

import msgspec
import pytest

from speculapro.base.errors import UsageError
from speculapro.services.postgres import listing
from speculapro.services.postgres.listing import Listing, Page
from tests.support.books import START
from tests.support.plans import explaining, rows_read

NAMES = ["", " ", "a", "B", "NULL", '{"a,b"}\\', "%s'; --", "Ɔsɛe", "😀", "\n"]
TABLE = """
CREATE TEMP TABLE things (workspace_id uuid, at timestamptz, "order" text COLLATE "C", id uuid, size integer);
CREATE INDEX ON things (workspace_id, at, "order", id)
"""
QUERY = 'SELECT at, "order", id, size FROM things WHERE workspace_id = %(workspace)s;'


class Thing(NamedTuple):
    at: datetime
    order: str
    id: UUID
    size: int


class Filter(msgspec.Struct):
    order: str | None = None
    size: int | None = None
    since: datetime | None = None

    def keeps(self, thing):
        return (
            self.order in (None, thing.order)
            and self.size in (None, thing.size)
            and thing.at >= (self.since or START)
        )


def some_things(rng, count, times=5):
    return [
        Thing(
            START + timedelta(microseconds=rng.randrange(times)),
            rng.choice(NAMES),
            UUID(int=rng.getrandbits(128)),
            rng.randrange(3),
        )
        for _ in range(count)
    ]


class Things:
    def __init__(self, book):
        self.book, self.conn = book, book.connect("speculapro_app")
        book.run(self.conn.execute(TABLE))

    async def add(self, things, workspace_id=None):
        async with self.conn.cursor().copy("COPY things FROM STDIN") as copy:
            for thing in things:
                await copy.write_row((workspace_id or self.book.workspace.id, *thing))

    def listing(self, filters=None, shape=Thing):
        key, conditions = ("at", "order", "id"), {"since": "at >= %(since)s"}
        return Listing(self.conn, self.book.workspace.id, shape, QUERY, key, filters, conditions)


@pytest.fixture
def things(book, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_ROWS", 7)
    return Things(book)


@pytest.mark.parametrize("seed", range(4))
def test_every_way_of_reading_equals_a_sorted_list(book, things, seed):
    rng = random.Random(seed)
    stored = some_things(rng, 14 * (seed + 1))

    async def check(filters):
        listed, expected = things.listing(filters), sorted(filter(filters.keeps, stored))
        assert [thing async for thing in listed] == expected
        assert await listed.first() == next(iter(expected), None)
        for count in (0, 1, 6, 7, 8, 14, rng.randrange(60), len(expected), 10**12):
            assert [thing async for thing in listed.last(count)] == expected[::-1][:count][::-1]
        for backwards in (False, True):
            limit, ordered = rng.randint(1, 7), expected[:: -1 if backwards else 1]
            pages = [await listed.page(limit, backwards=backwards)]
            while (cursor := pages[-1].next) is not None:
                assert re.fullmatch(r"[\w-]+", cursor, re.ASCII)
                pages.append(await listed.page(limit, cursor, backwards=backwards))
            starts = range(0, len(ordered) or 1, limit)
            assert [page.items for page in pages] == [ordered[start : start + limit] for start in starts]

    book.run(things.add(stored))
    book.run(things.add(some_things(rng, 20), UUID(int=1)))
    for filters in (Filter(), Filter(size=0), Filter(order=""), Filter(size=9)):
        book.run(check(filters))
    for thing in rng.sample(stored, 3):
        book.run(check(Filter(since=thing.at)))
        book.run(check(Filter(thing.order, thing.size, thing.at)))


def test_a_cursor_outlives_its_row_and_a_reading_ends_though_rows_keep_coming(book, things):
    stored = sorted(some_things(random.Random(0), 20))

    async def read():
        await things.add(stored)
        seen = []
        async for thing in things.listing():
            seen.append(thing)
            await things.add([thing._replace(at=thing.at + timedelta(days=1))])
        assert seen == stored
        cursor = (await things.listing().page(3)).next
        await things.conn.execute("DELETE FROM things WHERE id = %s", [stored[2].id])
        assert (await things.listing().page(3, cursor)).items == stored[3:6]

    book.run(read())


def test_a_bad_cursor_limit_or_filter_is_named_and_spoils_no_transaction(book, things):
    at, some_id = START.isoformat(), str(UUID(int=1))
    keys = [[], [at], [at, "a", some_id, "more"], {"at": at}, [at, None, some_id], [at, "a", "not an ID"]]
    keys += [["2026-13-45", "a", some_id], [at, "\0", some_id], [at, "\ud800", some_id]]
    texts = [*(json.dumps(key).encode() for key in keys), b"[" * 100_000, b'["\xff"]']
    cursors = ["x", "!!", "é", "\0", *(base64.urlsafe_b64encode(text).decode() for text in texts)]

    async def ask():
        async with things.conn.transaction():
            for cursor in cursors:
                with pytest.raises(UsageError, match="cursor is not from this listing"):
                    await things.listing().page(5, cursor)
            for limit in (-1, 0, 8):
                with pytest.raises(UsageError, match="limit must be from 1 to 7"):
                    await things.listing().page(limit)
            for text in ("\0", "\ud800"):
                with pytest.raises(UsageError, match="order is not UTF-8 text"):
                    await things.listing(Filter(order=text)).page(5)
            assert await things.listing().page(5) == Page([], None)

    book.run(ask())


def test_a_row_that_will_not_load_is_not_blamed_on_the_cursor(book, things):
    book.run(things.add(some_things(random.Random(0), 3)))
    cursor = book.run(things.listing().page(1)).next
    with pytest.raises(ValueError, match="invalid literal"):
        book.run(things.listing(shape=lambda **_: int("x")).page(1, cursor))


@pytest.mark.parametrize("backwards", [False, True])
def test_a_late_page_reads_no_more_than_the_first(book, things, backwards):
    book.run(things.add(some_things(random.Random(0), 3000)))
    book.run(things.conn.execute("ANALYZE things"))
    cursor = None
    with explaining(things.conn) as plans:
        for _ in range(20):
            cursor = book.run(things.listing().page(7, cursor, backwards=backwards)).next
    assert max(map(rows_read, plans)) == 8
