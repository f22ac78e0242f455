"""Noticing records that Kafka no longer has."""

from collections import defaultdict

from speculapro.base.errors import UserError
from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import LOST, Metrics
from speculapro.consumer import progress
from speculapro.consumer.batch import Batch, OffsetReused
from speculapro.services.kafka.admin import Admin, Topic
from speculapro.services.postgres.connect import Connection


def count_deleted(admin: Admin, role: str, batch: Batch, metrics: Metrics) -> None:
    """Offsets that a batch passed without a record were deleted, or were transaction markers."""
    if sum(move.next_offset - move.batch_offset for move in batch.moves) == len(batch.fresh):
        return
    seen = defaultdict(list)
    for message in batch.fresh:
        seen[message.partition()].append(message.offset() or 0)
    gapped = [
        move for move in batch.moves if move.next_offset - move.batch_offset > len(seen[move.partition])
    ]
    try:
        firsts = admin.first_offsets(batch.topic.name, [move.partition for move in gapped])
    except UserError as error:
        log.error(f"{role}: passed offsets that may have been lost to Kafka's retention", err=str(error))
        return
    for move in gapped:
        kept_from = min(firsts[move.partition], move.next_offset)
        lost = kept_from - move.batch_offset - sum(offset < kept_from for offset in seen[move.partition])
        if lost > 0:
            metrics.add(LOST, lost)
            log.error(
                f"{role}: records lost to Kafka's retention",
                partition=move.partition,
                records=lost,
                from_offset=move.batch_offset,
            )


async def rewind(conn: Connection, admin: Admin, role: str, topic: Topic, reused: OffsetReused) -> None:
    """A broker that loses the end of a partition reuses its offsets. Those records are not replays."""
    done = reused.done
    first_new = admin.offset_at(topic.name, done.partition, done.newest_ms + 1)
    offset = first_new if 0 <= first_new < reused.offset else reused.offset
    await progress.rewind(conn, role, topic.identity, done, offset)
    log.error(
        f"{role}: Kafka lost the end of a partition, going back",
        partition=done.partition,
        from_offset=done.next_offset,
        to_offset=offset,
    )
