import asyncio
import random
from collections import defaultdict
from contextlib import suppress

import msgspec
import psycopg
import pytest

from speculapro.base.errors import Conflict
from speculapro.casework import alerts, case_actions, case_closing
from speculapro.casework.feed import read_feed
from tests.support.books import hit_on, payment

CLOSING = ("--disposition", "true_positive", "--reason", "reported")


class Follower:
    def __init__(self, book, limit=3):
        self.by, self.limit, self.cursor, self.events = book.by(), limit, None, []

    async def catch_up(self):
        while (page := await read_feed(self.by, self.limit, self.cursor)).items:
            self.events += page.items
            self.cursor = page.next
        assert page.next == self.cursor
        return self.events


def test_every_change_is_an_event_with_the_object_as_it_then_was(book):
    book.record(hit_on(payment("t-1"), severity="low"))
    [opened] = book.rows("alerts", "list")
    case = book.cli("cases", "open", "--alert", opened["id"]).stdout.strip()
    book.record(hit_on(payment("t-2"), severity="low"))
    book.record(hit_on(payment("t-2"), severity="low"))  # a replay is no change
    book.record(hit_on(payment("t-3"), severity="high"))
    book.cli("alerts", "close", opened["id"], *CLOSING)
    book.record(hit_on(payment("t-4")))
    book.cli("cases", "close", case, *CLOSING)

    events = msgspec.to_builtins(book.run(Follower(book).catch_up()))
    assert [(event["type"], event["data"]["revision"]) for event in events] == [
        *[("alert.opened", 1), ("case.opened", 1), ("alert.updated", 2)],
        *[("alert.updated", 3), ("case.updated", 2), ("alert.updated", 4), ("case.updated", 3)],
        *[("alert.closed", 5), ("case.updated", 4), ("alert.opened", 1), ("case.updated", 5)],
        *[("alert.closed", 2), ("case.updated", 6), ("case.closed", 7)],
    ]
    assert list(events[0]) == ["type", "timestamp", "data"]
    assert events[0]["data"] == opened
    assert [events[7]["data"], events[11]["data"]] == book.rows("alerts", "list")
    assert [events[13]["data"]] == book.rows("cases", "list")
    assert [events[n]["data"]["priority"] for n in (4, 6)] == ["low", "high"]


def test_a_slow_writer_is_not_missed_and_holds_up_nobody(book):
    slow, follower = book.connect("speculapro_system"), Follower(book)

    async def overtake():
        async with slow.transaction():
            await book.commit(slow, [hit_on(payment("t-1", customer="slow"))])
            await book.commit(book.system, [hit_on(payment("t-2", customer="quick"))])
            assert [event.data.subject for event in await follower.catch_up()] == ["quick"]
        async with slow.transaction(force_rollback=True):
            await book.commit(slow, [hit_on(payment("t-3", customer="undone"))])
        return await follower.catch_up()

    assert [event.data.subject for event in book.run(overtake())] == ["quick", "slow"]


@pytest.mark.parametrize("seed", range(3))
def test_racing_readers_all_see_every_revision_once_and_in_one_order(book, seed):
    rng = random.Random(seed)
    hits = [hit_on(payment(f"t-{n}", customer=f"c-{rng.randrange(6)}")) for n in range(150)]
    followers = [Follower(book, limit) for limit in (1, 7, 100)]

    async def work(conn):
        while hits:
            async with conn.transaction():
                await book.commit(conn, [hits.pop() for _ in range(min(2, len(hits)))])
                await asyncio.sleep(rng.random() / 200)

    async def triage(by):
        while hits:
            with suppress(Conflict):
                async for alert in alerts.list_alerts(by, alerts.AlertFilter(status="open")).last(1):
                    if alert.case:
                        await case_closing.close_case(by, alert.case, "duplicate")
                    else:
                        await case_actions.open_case(by, alert.id)

    async def follow(follower):
        while hits:
            await follower.catch_up()

    tasks = [*(work(book.connect("speculapro_system")) for _ in range(3)), triage(book.by())]

    async def race():
        await asyncio.gather(*tasks, *map(follow, followers))
        return [await each.catch_up() for each in followers]

    first, *others = book.run(race())
    assert others == [first, first]
    revisions = defaultdict(list)
    for event in first:
        revisions[str(event.data.id)].append(event.data.revision)
    stored = book.rows("alerts", "list") + book.rows("cases", "list")
    assert revisions == {each["id"]: list(range(1, each["revision"] + 1)) for each in stored}


def test_a_cursor_from_before_a_restore_or_from_elsewhere_is_refused(new_book):
    book, other = new_book(), new_book()
    follower = Follower(book)
    book.record(hit_on(payment("t-1")))
    other.record(hit_on(payment("t-1")))
    assert len(book.run(follower.catch_up())) == 1
    for cursor in (follower.cursor, "0", "x", "-1", "9" * 40, "²"):
        with pytest.raises(Conflict, match="not in this feed"):
            other.run(read_feed(other.by(), 10, cursor))

    with psycopg.connect(book.admin_url) as admin:
        admin.execute("DELETE FROM feed WHERE workspace_id = %s", [book.workspace.id])
    book.record(hit_on(payment("t-2")), hit_on(payment("t-3", customer="c-2")))
    with pytest.raises(Conflict, match="not in this feed"):
        book.run(follower.catch_up())
