"""Puts records on the topic, leaving out those that are already stored."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby, islice
from operator import attrgetter

from speculapro.base.settings import Settings
from speculapro.files.reader import Accepted
from speculapro.records.identity import CONFLICT_REASON, Identity, conflicts, identity_of
from speculapro.records.model import Record, Workspace
from speculapro.records.wire import quoted
from speculapro.services.kafka.producer import REPLAY_HEADER, Publisher, message_key
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.workspace.stored_records import Known, find_ids

BATCH_ROWS = 2000


@dataclass
class Sender:
    settings: Settings
    workspace: Workspace
    reject: Callable[[list[Accepted], str], None]  # given a row's records, and why
    sent: int = 0  # that Kafka has confirmed
    already_stored: int = 0

    async def send(self, conn: Connection, rows: Iterable[Accepted]) -> None:
        publisher = Publisher(self.settings)
        by_row = (list(row) for _, row in groupby(rows, attrgetter("file", "line")))
        while batch := list(islice(by_row, BATCH_ROWS)):
            async with workspace_transaction(conn, self.workspace.id):
                known = await find_ids(conn, self.workspace, [each.record for row in batch for each in row])
            fresh = [each for row in batch for each in (self._sift(row, known) if known else row)]
            for each in fresh:
                publisher.publish(self._key(each.record), each.message, [REPLAY_HEADER])
            publisher.flush()
            self.sent += len(fresh)

    def _sift(self, row: list[Accepted], known: dict[Identity, Known]) -> list[Accepted]:
        """The row's new records; none, if any of its IDs is another payment's."""
        fresh = []
        for each in row:
            if (first := known.get(identity_of(each.record))) is None:
                fresh.append(each)
            elif conflicts(first.digest, each.record):
                self.reject(row, f"external_id: {quoted(each.record.external_id)} {CONFLICT_REASON}")
                return []
        self.already_stored += len(row) - len(fresh)
        return fresh

    def _key(self, record: Record) -> bytes:
        return message_key(self.workspace.name, record.customer, record.account, self.settings.partition_by)
