"""What must hold of a topic before a role reads it: it keeps every record, and repeats no earlier topic."""

import asyncio
from collections.abc import Iterable
from itertools import takewhile

from speculapro.base.errors import Conflict, UserError
from speculapro.base.settings import Settings
from speculapro.consumer import progress
from speculapro.consumer.progress import Progress
from speculapro.consumer.topic_sample import sample
from speculapro.services.kafka.admin import Admin, Topic, refusal
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries

SQL = load_queries(__file__)
_KAFKA_TIMEOUT_S = 5.0
# Fewer repeats than this are what producers send again after a topic is recreated,
# unless they are most of what the earlier topic held.
_BULK = 200
_FEWEST_IN_A_MIRROR = 20


class TopicCompacted(Conflict):
    pass


class StartUnknown(Conflict):
    """Only the operator can say which of the topic's records are done."""


def refuse_compacted(admin: Admin, name: str) -> str:
    """Raises TopicCompacted and nothing else. Returns why it could not check, or an empty text."""
    try:
        policy = (
            "delete" if admin.cluster().is_builtin else admin.topic_config(name).get("cleanup.policy", "")
        )
    except UserError as error:
        return f"could not check that topic {name} is not compacted: {error}"
    if "compact" in policy:
        raise TopicCompacted(
            f"topic {name} has cleanup.policy={policy}, so Kafka deletes all but the last record of each key;"
            " set cleanup.policy=delete with kafka-configs.sh, and send again any records that were not read"
        )
    return ""


def can_read(settings: Settings, group: str) -> str:
    """Empty, or what keeps this login from reading the topic in the group. It joins and commits nothing."""
    admin = Admin(settings, _KAFKA_TIMEOUT_S)
    try:
        if admin.cluster().is_builtin:
            return ""
        rights = {f"topic {settings.topic}": admin.topic_rights(settings.topic)}
        rights[f"group {group}"] = admin.group_rights(group)
    except UserError as error:
        return str(error)
    lacking = [f"Read on {name}" for name, held in rights.items() if held and not held & {"READ", "ALL"}]
    return str(refusal(" and ".join(lacking))) if lacking else ""


async def settle_start(conn: Connection, admin: Admin, role: str, topic: Topic) -> None:
    """Give a role that is new to the topic its first offsets, or raise StartUnknown. Safe to repeat.

    An empty topic may yet be filled by a mirror, so it is looked at again until the role has read from it.
    """
    if await _is_settled(conn, role, topic):
        return
    firsts = await asyncio.to_thread(admin.first_offsets, topic.name, range(topic.partitions))
    evidence = await _evidence_of_repeat(conn, admin, role, topic, firsts)
    if evidence and not await _is_settled(conn, role, topic):  # the operator may just have spoken
        raise StartUnknown(
            f"topic {topic.name} has a new ID but seems to repeat one that {role} has read ({evidence}),"
            " so its records would count twice; say where to start with `speculapro topic start`"
        )
    starts = [Progress(number, first, first) for number, first in firsts.items()]
    await conn.execute(SQL["begin"], {"role": role, "topic_id": topic.identity, "starts": as_json(starts)})


def has_moved(rows: Iterable[Progress]) -> bool:
    """A worker has finished a batch."""
    return not all(row.was_placed for row in rows)


async def earlier_topic(conn: Connection, role: str, topic: Topic) -> tuple[str, dict[int, Progress]]:
    """The ID of the other topic on which the role read its newest record, and its progress there."""
    found = await (await conn.execute(SQL["earlier"], [role, topic.identity])).fetchone()
    return (found[0], await progress.read(conn, role, found[0])) if found else ("", {})


async def _is_settled(conn: Connection, role: str, topic: Topic) -> bool:
    """`topic start` always writes a `newest_ms`; `settle_start` never does."""
    rows = (await progress.read(conn, role, topic.identity)).values()
    return has_moved(rows) or any(row.newest_ms for row in rows)


async def _evidence_of_repeat(
    conn: Connection, admin: Admin, role: str, topic: Topic, firsts: dict[int, int]
) -> str:
    earlier_id, earlier = await earlier_topic(conn, role, topic)
    if not earlier:
        return ""
    partitions = [
        [each for each in found if each.is_readable]
        for found in (await sample(conn, admin, role, topic, firsts)).values()
    ]
    # A record stamped before the role's newest is new only if the persister got past it and never met it.
    stored_until_ms = _newest_ms(await progress.read(conn, "persist", earlier_id))
    newest_ms = _newest_ms(earlier)
    old = [each for found in partitions for each in found if 0 < each.timestamp_ms <= newest_ms]
    if any(each.stored_at or each.timestamp_ms > stored_until_ms for each in old):
        return "its first records are no newer than what was read there"
    # A mirror onto a topic with LogAppendTime stamps the records anew.
    repeats = sum(len(list(takewhile(lambda each: each.stored_at, found))) for found in partitions)
    held = sum(row.next_offset for row in earlier.values())
    if repeats >= min(_BULK, max(_FEWEST_IN_A_MIRROR, held / 2)):
        return f"it begins with {repeats:,} records that are stored already"
    return ""


def _newest_ms(rows: dict[int, Progress]) -> int:
    return max((row.newest_ms for row in rows.values()), default=0)
