"""Noticing that Redis or PostgreSQL has gone back in time. Each holds offsets that the other's must match.

A batch's offsets go to Redis before PostgreSQL commits them. So Redis is behind only if it has lost writes,
and is ahead only by a batch in hand, or because PostgreSQL has lost commits.
"""

import asyncio
from collections.abc import Iterable, Mapping

from confluent_kafka import Message
from redis.exceptions import RedisError

from speculapro.base.telemetry import log
from speculapro.consumer import progress
from speculapro.consumer.progress import Progress
from speculapro.features.keys import COMMON_PREFIXES, Keys
from speculapro.features.scripts import script
from speculapro.features.store import FeatureStore
from speculapro.records.model import Workspace
from speculapro.services.kafka.admin import Admin, Topic
from speculapro.services.postgres.connect import Connection
from speculapro.services.redis import Command
from speculapro.workspace import registry

Move = tuple[int, int, int]  # a partition, the offset that it must have reached, and its new offset


class RedisBehind(RedisError):
    def __init__(self) -> None:
        super().__init__(
            "Redis has lost its last writes, or may have, and the stream has yet to tally them again"
        )


async def require_caught_up(conn: Connection, store: FeatureStore, topic_identity: str) -> None:
    done = await progress.read(conn, "stream", topic_identity)
    if behind(done, await _read_tallied(store, topic_identity)):
        raise RedisBehind


def behind(done: Mapping[int, Progress], tallied: Mapping[int, int]) -> list[int]:
    """The partitions whose last records are missing from Redis. Read `done` first."""
    return [
        number
        for number, each in done.items()
        if tallied.get(number, each.next_offset) < each.next_offset and not each.was_placed
    ]


async def tallied_offsets(
    conn: Connection, store: FeatureStore, admin: Admin, topic: Topic, done: Mapping[int, Progress]
) -> dict[int, int]:
    """How far Redis has each partition. A loss that reading Kafka again cannot repair calls for a rebuild."""
    tallied = await _read_tallied(store, topic.identity)
    lost = behind(done, tallied)
    if lost and (
        reason := await _why_beyond_repair(store, admin, topic, {each: tallied[each] for each in lost})
    ):
        for workspace in await registry.list_workspaces(conn):
            await store.mark_lost(workspace)
        log.error(f"stream: Redis lost its last writes, and {reason}", remedy="rebuild each workspace")
        lost = []
    wanted = dict.fromkeys(range(topic.partitions), 0) | {n: each.next_offset for n, each in done.items()}
    if moves := [
        (n, 0, offset) for n, offset in wanted.items() if tallied.get(n, -1) < offset and n not in lost
    ]:
        await advance(store, topic.identity, moves)
    return tallied | {number: offset for number, _, offset in moves}


async def advance(store: FeatureStore, topic_identity: str, moves: Iterable[Move]) -> None:
    """Once a batch is tallied, and before it is committed."""
    name, numbers = _tallied_name(topic_identity), [number for move in moves for number in move]
    commands = [script("advance", prefix, name, *numbers) for prefix in _prefixes(store)] if numbers else []
    if not all(await store.redis.run(commands)):
        raise RedisBehind


async def _read_tallied(store: FeatureStore, topic_identity: str) -> dict[int, int]:
    reading: list[Command] = [("HGETALL", each + _tallied_name(topic_identity)) for each in _prefixes(store)]
    tallied: dict[int, int] = {}
    for reply in await store.redis.run(reading):
        for number, offset in _fields(reply).items():
            tallied[number] = min(offset, tallied.get(number, offset))
    return tallied


async def _why_beyond_repair(store: FeatureStore, admin: Admin, topic: Topic, lost: dict[int, int]) -> str:
    if store.redis.is_cluster:
        return "a cluster's other shards still have their parts of the same records"
    firsts = await asyncio.to_thread(admin.first_offsets, topic.name, lost)
    return "Kafka no longer has them" if any(firsts[each] > lost[each] for each in lost) else ""


def _prefixes(store: FeatureStore) -> list[bytes]:
    """A cluster's shards go back separately."""
    return COMMON_PREFIXES if store.redis.is_cluster else COMMON_PREFIXES[:1]


def _tallied_name(topic_identity: str) -> bytes:
    return f"tallied:{topic_identity}".encode()


def _fields(reply: list[bytes] | dict[bytes, bytes]) -> dict[int, int]:
    """The cluster client has made it a dict already."""
    pairs = reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True)
    return {int(field): int(value) for field, value in pairs}


def noting_counted(workspace: Workspace, topic_identity: str, done: Iterable[Progress]) -> Command:
    """Says that this generation has the workspace's records up to there, long after their identities go."""
    fields: list[bytes | int] = []
    for each in done:
        fields += each.partition, b"%019d%019d" % (each.newest_ms, each.next_offset)
    return script("counted", Keys(workspace).prefixes[0], f"counted:{topic_identity}".encode(), *fields)


async def counted_before(
    store: FeatureStore, workspace: Workspace, topic_identity: str, messages: Iterable[Message]
) -> set[int]:
    """The positions of the messages that the workspace's tallies have, by `noting_counted`."""
    key = Keys(workspace).prefixes[0] + f"counted:{topic_identity}".encode()
    [reply] = await store.redis.run([("HGETALL", key)])
    counted, positions = _fields(reply), set()
    for position, message in enumerate(messages):
        newest_ms, next_offset = divmod(counted.get(message.partition() or 0, 0), 10**19)
        # With a later timestamp, Kafka has given the offset to a new record.
        if (message.offset() or 0) < next_offset and message.timestamp()[1] <= newest_ms:
            positions.add(position)
    return positions
