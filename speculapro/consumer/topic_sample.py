"""A few records of each partition, and where the persister met them on another topic."""

import asyncio
import time
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from speculapro.base.roles import GROUP_OF
from speculapro.records.model import Place
from speculapro.records.wire import Unreadable, Wire, parse
from speculapro.services.kafka.admin import Admin, KafkaUnavailable, Topic, refusal
from speculapro.services.kafka.config import consumer_config
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)
_RECORDS = 2000  # shared among the partitions that have any
_FEWEST_OF_A_PARTITION = 5
_PATIENCE_S = 15.0


@dataclass(frozen=True)
class Sampled:
    offset: int
    timestamp_ms: int
    is_readable: bool
    stored_at: Place | None  # on another topic


async def sample(
    conn: Connection, admin: Admin, role: str, topic: Topic, starts: dict[int, int]
) -> dict[int, list[Sampled]]:
    """By partition, the first records from these offsets. `conn` is the system role's."""
    messages = await asyncio.to_thread(_read, admin, GROUP_OF[role](admin.settings), topic.name, starts)
    wires = [_wire(message) for message in messages]
    places = await _places(conn, topic, [wire for wire in wires if wire])
    found: dict[int, list[Sampled]] = {}
    for message, wire in zip(messages, wires, strict=True):
        place = places.get((wire.tenant, wire.external_id, wire.direction)) if wire else None
        sampled = Sampled(message.offset() or 0, message.timestamp()[1], wire is not None, place)
        found.setdefault(message.partition() or 0, []).append(sampled)
    return found


def _wire(message: Message) -> Wire | None:
    """With its identity as it is stored."""
    try:
        wire = parse(message.value() or b"")
    except Unreadable:
        return None
    wire.external_id, wire.direction = wire.external_id.strip(), wire.direction.strip().lower()
    return None if "\0" in wire.external_id else wire


async def _places(conn: Connection, topic: Topic, wires: list[Wire]) -> dict[tuple[str, str, str], Place]:
    wanted = {
        "ids": [wire.external_id for wire in wires],
        "times": [wire.occurred_at for wire in wires],
        "topic_id": topic.identity,
    }
    rows = await (await conn.execute(SQL["stored"], wanted, prepare=False)).fetchall()
    return {row[:3]: Place(*row[3:]) for row in rows}


def _read(admin: Admin, group: str, topic: str, starts: dict[int, int]) -> list[Message]:
    """Joins no group and commits nothing."""
    unread = [number for number, end in admin.end_offsets(topic, starts).items() if end > starts[number]]
    if not unread:
        return []
    left = dict.fromkeys(unread, max(_FEWEST_OF_A_PARTITION, _RECORDS // len(unread)))
    messages, deadline = [], time.monotonic() + _PATIENCE_S
    config = consumer_config(admin.settings, group) | {"enable.partition.eof": True, "fetch.min.bytes": 1}
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(topic, number, starts[number]) for number in unread])
        while left:
            if time.monotonic() > deadline:
                raise KafkaUnavailable(f"Kafka did not send the records of {topic}; run `speculapro doctor`")
            for message in consumer.consume(500, 0.05):
                number, error = message.partition() or 0, message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise _explained(error, topic, group)
                if number not in left:
                    continue
                if not error:
                    messages.append(message)
                    left[number] -= 1
                if error or not left[number]:
                    del left[number]
                    consumer.pause([TopicPartition(topic, number)])
    return messages


def _explained(error: KafkaError, topic: str, group: str) -> KafkaUnavailable:
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return refusal(f"Read on topic {topic}")
    if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
        return refusal(f"Read on group {group}")
    return KafkaUnavailable(f"Kafka cannot send {topic}: {error.str()}; run `speculapro doctor`")
