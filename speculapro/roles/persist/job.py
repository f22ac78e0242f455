"""What the persist role does with a batch."""

import asyncio

from confluent_kafka import Message

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.consumer import letters
from speculapro.consumer.batch import Batch
from speculapro.consumer.decoding import REASONS, Decoder, Normalisers
from speculapro.consumer.job import Job
from speculapro.consumer.letters import CONFLICT
from speculapro.records.identity import CONFLICT_REASON
from speculapro.records.wire import Unreadable
from speculapro.roles.persist import writer
from speculapro.services.kafka.producer import Publisher
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.registry import hold_existing

# Shorter than the time for which the batch's transaction may stand idle, with the default settings.
_DELIVERY_TIMEOUT_S = 10.0

Refused = list[tuple[Message, Unreadable]]


class PersistJob(Job):
    role, first_line = "persist", "persister started"
    gather_s = 0.25  # no alert waits for the persister, and a small batch costs nearly as much as a large one

    def __init__(self, settings: Settings, metrics: catalogue.Metrics) -> None:
        self._metrics = metrics
        normalisers = Normalisers(settings.hash_key)
        self._decoder = Decoder(normalisers.find, normalisers.refresh)
        self._dead_letters = Publisher(settings, settings.dead_letter_topic, timeout_s=_DELIVERY_TIMEOUT_S)
        self._throttle = log.Throttle()
        metrics.add(catalogue.DUPLICATES, 0)
        for reason in REASONS:
            metrics.add(catalogue.UNREADABLE, 0, reason)
        for reason in (*REASONS, CONFLICT):
            metrics.add(catalogue.DEAD_LETTERS, 0, reason)

    async def handle(self, conn: Connection, batch: Batch) -> None:
        if not batch.moves:
            return
        with batch.step("decode"):
            decoded = await self._decoder.decode(conn, batch.topic.identity, batch.fresh)
            groups = [(each.workspace, each.with_places(batch.topic.identity)) for each in decoded.groups]
        with batch.step("store"):
            await writer.add_months(conn, (stored for _, group in groups for stored in group))
            async with batch.transaction(conn):
                await hold_existing(conn, [workspace for workspace, _ in groups])
                written = [await writer.write(conn, *group) for group in groups]
                refused = decoded.unreadable + _conflicts(batch, written)
                if refused:
                    # Before the commit: a crash may then repeat a letter, but cannot lose one.
                    await asyncio.to_thread(self._send, batch, refused)
        for (workspace, _), part in zip(groups, written, strict=True):
            self._metrics.add(catalogue.STORED, part.new, workspace.name)
            self._metrics.add(catalogue.DUPLICATES, part.repeats)
        self._count(refused)

    def _send(self, batch: Batch, refused: Refused) -> None:
        for message, error in refused:
            self._dead_letters.publish(*letters.compose(batch.topic, message, error))
        self._dead_letters.flush()

    def _count(self, refused: Refused) -> None:
        for message, error in refused:
            self._metrics.add(catalogue.DEAD_LETTERS, 1, error.kind)
            if error.kind != CONFLICT:
                self._metrics.add(catalogue.UNREADABLE, 1, error.kind)
            if self._throttle.allows(error.kind):
                place = {"partition": message.partition(), "offset": message.offset()}
                log.warn("persist: dead letter", **place, reason=error.kind, err=str(error))


def _conflicts(batch: Batch, written: list[writer.Written]) -> Refused:
    offsets = {(each.place.partition, each.place.offset) for part in written for each in part.conflicts}
    if not offsets:
        return []
    error = Unreadable(CONFLICT_REASON, "external_id", CONFLICT)
    return [(message, error) for message in batch.fresh if (message.partition(), message.offset()) in offsets]
