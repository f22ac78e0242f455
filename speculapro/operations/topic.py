"""Sets where a role starts on a topic whose first records it has read elsewhere."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import takewhile

import msgspec

from speculapro.base.errors import Conflict, Field, UsageError
from speculapro.base.roles import GROUP_OF
from speculapro.base.settings import Settings
from speculapro.base.times import parse_time
from speculapro.consumer import progress, reports
from speculapro.consumer.progress import Progress
from speculapro.consumer.topic_guard import earlier_topic, has_moved
from speculapro.consumer.topic_sample import Sampled, sample
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Admin, Topic
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.migrate import database
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit, registry
from speculapro.workspace.access.requester import Actor, Requester

SQL = load_queries(__file__)
PLACES = ("resume", "group", "same-offsets", "beginning", "end")
_LATEST_MS = 2**48  # past the year 9999

Offsets = dict[int, int]


class Start(msgspec.Struct):
    role: str
    partition: int
    first_offset: int
    start_offset: int
    end_offset: int
    skipped: int
    to_read: int
    newest_ms: int  # no skipped record has a later timestamp


async def set_start(
    settings: Settings, actor: Actor, place: str, roles: Sequence[str], *, dry_run: bool, force: bool
) -> dict[str, list[Start]]:
    """`place` is one of PLACES, or a time. Returns each role's start on each partition."""
    at = _parse_place(place)
    settings.require("SP_DB_URL", "SP_KAFKA_BROKERS")
    admin = Admin(settings)
    topic = admin.topic(settings.topic)
    async with database(settings.db_system_url, as_system=True) as conn:
        plans = {role: await _plan(conn, admin, topic, role, at) for role in roles}
        if dry_run:
            for role, starts in plans.items():
                await _check(conn, topic, role, starts, force=force)
        else:
            await _apply(conn, topic, actor, at, plans, force=force)
    return plans


def _parse_place(text: str) -> str | datetime:
    try:
        return text if text in PLACES else parse_time("at", text, "UTC")
    except UsageError:
        choices = f" is not one of {', '.join(PLACES)}, or a time such as 2h"
        raise UsageError(Field("at", repr(text)), choices) from None


async def _plan(conn: Connection, admin: Admin, topic: Topic, role: str, at: str | datetime) -> list[Start]:
    numbers = range(topic.partitions)
    firsts, ends = admin.first_offsets(topic.name, numbers), admin.end_offsets(topic.name, numbers)
    if isinstance(at, datetime):
        chosen = _offsets_at(admin, topic, dict.fromkeys(numbers, max(0, int(at.timestamp() * 1000))), ends)
    elif at == "group":
        chosen = _committed(admin, topic, role)
    elif at == "same-offsets":
        chosen = {n: row.next_offset for n, row in (await _earlier(conn, topic, role))[1].items()}
    elif at == "resume":
        chosen = await _resumed(conn, admin, topic, role, ends)
    else:
        chosen = ends if at == "end" else firsts
    starts, ends = firsts | chosen, admin.end_offsets(topic.name, numbers)  # again: the topic may be growing
    if beyond := [n for n in numbers if starts[n] > ends[n]]:
        raise Conflict(
            f"partition {beyond[0]} ends at offset {ends[beyond[0]]}, before {role} would start at"
            f" {starts[beyond[0]]}; wait for the mirror to catch up, or use `",
            Field("at", "resume"),
            "`",
        )
    newest = _newest_before(admin, topic, {n: starts[n] for n in numbers if starts[n] > firsts[n]})
    return [
        Start(
            role=role,
            partition=n,
            first_offset=firsts[n],
            start_offset=starts[n],
            end_offset=ends[n],
            skipped=max(0, starts[n] - firsts[n]),
            to_read=ends[n] - max(starts[n], firsts[n]),
            newest_ms=max(1, newest.get(n, 0)),  # not 0, which would leave the start unsettled
        )
        for n in numbers
    ]


async def _apply(
    conn: Connection,
    topic: Topic,
    actor: Actor,
    at: str | datetime,
    plans: dict[str, list[Start]],
    *,
    force: bool,
) -> None:
    """For every role or none. The topic serves every workspace, so each one's audit log says so."""
    async with conn.transaction():
        await conn.execute(SQL["limit_waiting"])
        await conn.execute(SQL["hold"])
        before = {
            role: await _check(conn, topic, role, starts, force=force) for role, starts in plans.items()
        }
        for role, starts in plans.items():
            await conn.execute(
                SQL["place"], {"role": role, "topic_id": topic.identity, "starts": as_json(starts)}
            )
        offsets = {role: [start.start_offset for start in starts] for role, starts in plans.items()}
        skipped = {role: sum(start.skipped for start in starts) for role, starts in plans.items()}
        after = {"topic_id": topic.identity, "at": at, "offsets": offsets, "skipped": skipped}
        for workspace in await registry.list_workspaces(conn):
            await audit.record(
                Requester(conn, workspace, actor), "topic.start", topic.name, {"offsets": before}, after
            )


async def _check(
    conn: Connection, topic: Topic, role: str, starts: Sequence[Start], *, force: bool
) -> list[int]:
    """Refuse a change that is unsafe now. Returns the offsets that it would replace."""
    current = await progress.read(conn, role, topic.identity)
    if has_moved(current.values()) and not force:
        raise Conflict(
            f"{role} has already read from this topic; to move it all the same, which skips records or"
            " counts them again, add ",
            Field("force"),
        )
    offsets = [current.get(start.partition, Progress(start.partition)).next_offset for start in starts]
    goes_back = any(start.start_offset < offset for start, offset in zip(starts, offsets, strict=True))
    if goes_back and await reports.recent(conn, role):
        raise Conflict(f"{role} would go back under its running workers; stop them first")
    return offsets


def _committed(admin: Admin, topic: Topic, role: str) -> Offsets:
    group = GROUP_OF[role](admin.settings)
    if committed := admin.group_offsets(group, topic):
        return committed
    raise Conflict(
        f"group {group} has no offsets on {topic.name}; have the mirror translate them, or use `",
        Field("at", "resume"),
        "`",
    )


async def _earlier(conn: Connection, topic: Topic, role: str) -> tuple[str, dict[int, Progress]]:
    earlier_id, rows = await earlier_topic(conn, role, topic)
    if not rows:
        raise Conflict(
            f"{role} has read no other topic; choose another place, or the other role with ", Field("role")
        )
    if max(rows) >= topic.partitions:
        raise Conflict(
            f"the earlier topic had more partitions than {topic.name}; give `", Field("at"), "` a time"
        )
    return earlier_id, rows


async def _resumed(conn: Connection, admin: Admin, topic: Topic, role: str, ends: Offsets) -> Offsets:
    """Records that share the newest timestamp may be done or not. Only those known to be done are passed."""
    earlier_id, rows = await _earlier(conn, topic, role)
    starts = _offsets_at(admin, topic, {n: row.newest_ms for n, row in rows.items()}, ends)

    def is_done(row: Progress, record: Sampled) -> bool:
        if place := record.stored_at:
            is_there = (place.topic_id, place.partition) == (earlier_id, row.partition)
            return is_there and place.offset < row.next_offset
        return not record.is_readable and record.timestamp_ms <= row.newest_ms

    moved = starts
    while moved:
        sampled, moved = await sample(conn, admin, role, topic, moved), {}
        for number, records in sampled.items():
            if done := list(takewhile(partial(is_done, rows[number]), records)):
                moved[number] = starts[number] = done[-1].offset + 1
    return starts


def _offsets_at(admin: Admin, topic: Topic, timestamps_ms: dict[int, int], ends: Offsets) -> Offsets:
    if admin.cluster().is_builtin:
        raise Conflict("the built-in broker cannot find a record by its time; choose another place")
    found = admin.offsets_at(topic.name, timestamps_ms)
    return {number: ends[number] if offset < 0 else offset for number, offset in found.items()}


def _newest_before(admin: Admin, topic: Topic, starts: Offsets) -> dict[int, int]:
    """The latest timestamp before each offset, by bisection, since timestamps need not be in order.

    A worker takes a later one at an offset that is done for a sign that Kafka has reused the offset.
    """
    if admin.cluster().is_builtin:
        return dict.fromkeys(starts, clock_ms())
    newest, step = dict.fromkeys(starts, 0), _LATEST_MS
    while step := step // 2:
        found = admin.offsets_at(topic.name, {number: at + step for number, at in newest.items()})
        for number, offset in found.items():
            if 0 <= offset < starts[number]:
                newest[number] += step
    return newest
