"""Lists the dead letters with what can be done about each today, and sends again those that can be read."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import closing

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from speculapro.base.settings import Settings
from speculapro.consumer.decoding import Decoder, Normalisers
from speculapro.consumer.letters import CONFLICT, Letter, open_letter
from speculapro.records.lifecycle import Verdict
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Admin, KafkaUnavailable
from speculapro.services.kafka.config import consumer_config
from speculapro.services.kafka.producer import Publisher, message_key
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.migrate import check_hash_key, database
from speculapro.workspace import audit, registry
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.stored_payments import find_payments

READY = "ready"  # readable now, and not stored
RESOLVED = "resolved"  # stored since
_STATUSES = {
    Verdict.FIRST: READY,
    Verdict.UPDATE: READY,
    Verdict.DUPLICATE: RESOLVED,
    Verdict.CONFLICT: CONFLICT,
}
_PATIENCE_S = 30.0
_Reviewed = tuple[Letter, Message, bytes]  # with the key to send it under, if it is readable


class LetterFilter(msgspec.Struct, kw_only=True):
    tenant: str | None = None
    reason: str | None = None


class Retried(msgspec.Struct):
    sent: Counter[str]  # by workspace
    left: Counter[str]  # by status
    unknown: set[str]  # of the IDs asked for


async def list_letters(settings: Settings, wanted: LetterFilter, *, with_resolved: bool) -> list[Letter]:
    """Oldest first."""
    found = [letter async for letter, *_ in _matching(settings, wanted)]
    shown = (letter for letter in found if with_resolved or letter.status != RESOLVED)
    return sorted(shown, key=lambda letter: letter.received_at)


async def retry(settings: Settings, actor: Actor, wanted: LetterFilter, ids: Collection[str] = ()) -> Retried:
    """Without IDs, every letter that the filter keeps."""
    publisher, done = Publisher(settings), Retried(Counter(), Counter(), set(ids))
    async for letter, message, key in _matching(settings, wanted):
        if ids and letter.id not in ids:
            continue
        done.unknown.discard(letter.id)
        if letter.status == READY:
            publisher.publish(key, message.value() or b"")
            done.sent[letter.tenant] += 1
        elif letter.status != RESOLVED:
            done.left[letter.status] += 1
    publisher.flush()
    async with database(settings.db_url) as conn:
        for name, count in done.sent.items():
            by = Requester(conn, await registry.find(conn, name), actor)
            async with by.transaction():
                await audit.record(by, "dead_letters.retry", name, after={"sent": count})
    return done


async def _matching(settings: Settings, wanted: LetterFilter) -> AsyncIterator[_Reviewed]:
    settings.require("SP_DB_URL", "SP_KAFKA_BROKERS", "SP_HASH_KEY")
    async with database(settings.db_url) as conn:
        await check_hash_key(conn, settings.hash_key)
        async for letter, message, key in _review(conn, settings):
            if wanted.tenant in (None, letter.tenant) and wanted.reason in (None, letter.reason):
                yield letter, message, key


async def _review(conn: Connection, settings: Settings) -> AsyncIterator[_Reviewed]:
    """Each letter once, with its status as of now. Nothing is remembered between runs."""
    decoder, seen = Decoder(Normalisers(settings.hash_key).find), set[tuple[str, str]]()
    for page in _pages(settings):
        letters = {(message.partition(), message.offset()): open_letter(message) for message in page}
        keys = {}
        for group in (await decoder.decode(conn, "", page, now_ms=clock_ms())).groups:
            async with workspace_transaction(conn, group.workspace.id):
                stored = await find_payments(conn, group.workspace, group.records)
            moved = await _dealt_with_elsewhere(Requester(conn, group.workspace))
            for record, message in zip(group.records, group.messages, strict=True):
                letter = letters[message.partition(), message.offset()]
                letter.status = RESOLVED if _has_moved(letter, moved) else _STATUSES[stored.judge(record)]
                name = group.workspace.name
                keys[id(message)] = message_key(name, record.customer, record.account, settings.partition_by)
        for letter, message in zip(letters.values(), page, strict=True):
            if (letter.topic_id, letter.id) not in seen:
                seen.add((letter.topic_id, letter.id))
                yield letter, message, keys.get(id(message), b"")


async def _dealt_with_elsewhere(by: Requester) -> dict[tuple[str, str], int]:
    """How far the source of an imported workspace had read. What is missing up to there was erased."""
    imports = await audit.list_entries(by, audit.EntryFilter(action="workspace.import")).page(
        1, backwards=True
    )
    positions = (place for entry in imports.items for place in entry.after["positions"])
    return {(each["topic_id"], str(each["partition"])): each["next_offset"] for each in positions}


def _has_moved(letter: Letter, ends: dict[tuple[str, str], int]) -> bool:
    partition, _, offset = letter.id.partition(":")
    end = ends.get((letter.topic_id, partition), 0)
    return letter.reason == "unknown_workspace" and offset.isdecimal() and int(offset) < end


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
