"""Puts records on the topic, leaving out those that are already stored."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from speculapro.db.connect import Connection
from speculapro.db.stored import stored_ids
from speculapro.ingest.reader import Accepted
from speculapro.kafka.producer import Publisher, message_key
from speculapro.records.model import Record, Workspace
from speculapro.settings import Settings

BATCH_ROWS = 2000


@dataclass
class Sender:
    settings: Settings
    workspace: Workspace
    sent: int = 0  # that Kafka has confirmed
    already_stored: int = 0

    async def send(self, conn: Connection, rows: Iterable[Accepted]) -> None:
        publisher = Publisher(self.settings)
        for batch in _batches(iter(rows)):
            stored = await stored_ids(conn, self.workspace, [row.record for row in batch])
            fresh = [row for row in batch if (row.record.external_id, row.record.direction) not in stored]
            self.already_stored += len(batch) - len(fresh)
            for row in fresh:
                publisher.publish(self._key(row.record), row.message)
            publisher.flush()
            self.sent += len(fresh)

    def _key(self, record: Record) -> bytes:
        return message_key(self.workspace.name, record.customer, record.account, self.settings.partition_by)


def _batches(rows: Iterator[Accepted]) -> Iterator[list[Accepted]]:
    while batch := list(islice(rows, BATCH_ROWS)):
        yield batch
