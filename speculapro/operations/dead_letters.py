"""Reads the dead-letter topic, and works out what can be done about each letter today."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from speculapro.base.settings import Settings
from speculapro.consumer.decoding import Decoder, Normalisers
from speculapro.consumer.letters import CONFLICT, Letter, open_letter
from speculapro.records.identity import conflicts, identity_of
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Admin, KafkaUnavailable
from speculapro.services.kafka.config import consumer_config
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.workspace.stored_records import find_ids

READY = "ready"  # readable now, and not stored
RESOLVED = "resolved"  # stored since
_PATIENCE_S = 30.0


async def review(conn: Connection, settings: Settings) -> AsyncIterator[tuple[Letter, Message]]:
    """Each letter once, with its status as of now. Nothing is remembered between runs."""
    decoder, seen = Decoder(Normalisers(settings.hash_key).find), set[tuple[str, str]]()
    for page in _pages(settings):
        letters = {(message.partition(), message.offset()): open_letter(message) for message in page}
        for group in (await decoder.decode(conn, "", page, now_ms=clock_ms())).groups:
            async with workspace_transaction(conn, group.workspace.id):
                known = await find_ids(conn, group.workspace, group.records)
            for record, message in zip(group.records, group.messages, strict=True):
                letter = letters[message.partition(), message.offset()]
                if first := known.get(identity_of(record)):
                    letter.status = CONFLICT if conflicts(first.digest, record) else RESOLVED
                else:
                    letter.status = READY
        for letter, message in zip(letters.values(), page, strict=True):
            if (letter.topic_id, letter.id) not in seen:
                seen.add((letter.topic_id, letter.id))
                yield letter, message


def _pages(settings: Settings) -> Iterator[list[Message]]:
    """What the topic holds now. Letters that arrive meanwhile are left for the next run."""
    admin = Admin(settings)
    topic = admin.topic(settings.dead_letter_topic)
    ends = admin.end_offsets(topic.name, range(topic.partitions))
    unread = {number for number, end in ends.items() if end}
    config = consumer_config(settings, settings.persist_group) | {"enable.partition.eof": True}
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(topic.name, number, OFFSET_BEGINNING) for number in unread])
        deadline = time.monotonic() + _PATIENCE_S
        while unread:
            if time.monotonic() > deadline:
                raise KafkaUnavailable(f"Kafka stopped sending {topic.name}; run `speculapro doctor`")
            page = []
            for message in consumer.consume(500, 0.1):
                number, error = message.partition() or 0, message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaUnavailable(f"Kafka cannot send {topic.name}: {error.str()}")
                if error or (message.offset() or 0) >= ends[number]:
                    unread.discard(number)
                else:
                    page.append(message)
            if page:
                yield page
                deadline = time.monotonic() + _PATIENCE_S
