"""Puts records on the topic, leaving out those that are already stored."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from operator import attrgetter

import msgspec

from speculapro.base.errors import Field
from speculapro.base.settings import Settings
from speculapro.files.intake import Intake
from speculapro.files.ordering import in_time_order
from speculapro.files.reader import Accepted
from speculapro.records.identity import CONFLICT_REASON
from speculapro.records.lifecycle import Verdict
from speculapro.records.model import Record, Workspace
from speculapro.records.wire import quoted
from speculapro.services.kafka.producer import REPLAY_HEADER, Publisher, message_key
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.migrate import database
from speculapro.workspace import registry
from speculapro.workspace.parties.lookup import imported_customers
from speculapro.workspace.reference.rates import load_rates
from speculapro.workspace.stored_payments import StoredPayments, find_payments

BATCH_ROWS = 2000
# The shortest time for which tallies keep a bucket: a record later than this may find its bucket gone.
_LATE_MS = 20 * 60 * 1000


class Ingested(msgspec.Struct):
    sent: int  # that Kafka has confirmed
    duplicates: int
    rejected: int


async def read_files(
    settings: Settings, name: str, intake: Intake, **options: bool
) -> tuple[Workspace, Iterator[Accepted]]:
    """The rows, for `ingest` or for a dry run. `options` are those of `read_records`."""
    async with database(settings.db_url) as conn:
        workspace = await registry.find(conn, name)
        rates = await load_rates(conn, workspace)
        customers = await imported_customers(conn, workspace) if intake.mapping.ours == "imported" else []
    rows = intake.rows(
        workspace, rates, settings.hash_key, messages=True, imported=lambda: customers, **options
    )
    return workspace, rows


async def ingest(
    settings: Settings, workspace: Workspace, intake: Intake, rows: Iterator[Accepted], *, sort: bool
) -> Ingested:
    rows = intake.second_pass(in_time_order(rows), "sending") if sort else _noting_disorder(intake, rows)
    first = list(islice(rows, 1))  # any sorting is done here, before a connection is left waiting
    sender = _Sender(settings, workspace, intake)
    try:
        async with database(settings.db_url) as conn:
            await sender.send(conn, chain(first, rows))
    except BaseException:
        if sender.sent:
            intake.note(f"stopped after sending {sender.sent:,} records")
        raise
    return Ingested(sender.sent, sender.already_stored + intake.repeated, intake.rejected)


def _noting_disorder(intake: Intake, rows: Iterator[Accepted]) -> Iterator[Accepted]:
    newest_ms = 0
    for row in rows:
        yield row
        if row.record.occurred_ms < newest_ms - _LATE_MS:
            intake.note(
                f"{row.file}:{row.line}: out of time order, so rules see it as late; try ", Field("sort")
            )
            break
        newest_ms = max(newest_ms, row.record.occurred_ms)
    yield from rows


@dataclass
class _Sender:
    settings: Settings
    workspace: Workspace
    intake: Intake
    sent: int = 0
    already_stored: int = 0

    async def send(self, conn: Connection, rows: Iterable[Accepted]) -> None:
        publisher = Publisher(self.settings)
        by_row = (list(row) for _, row in groupby(rows, attrgetter("file", "line")))
        while batch := list(islice(by_row, BATCH_ROWS)):
            async with workspace_transaction(conn, self.workspace.id):
                stored = await find_payments(
                    conn, self.workspace, [each.record for row in batch for each in row]
                )
            fresh = [each for row in batch for each in self._new_records(row, stored)]
            for each in fresh:
                publisher.publish(self._key(each.record), each.message, [REPLAY_HEADER])
            publisher.flush()
            self.sent += len(fresh)

    def _new_records(self, row: list[Accepted], stored: StoredPayments) -> list[Accepted]:
        """The row's new records and updates; none, if any of its IDs is another payment's."""
        for each in row:
            if stored.judge(each.record) is Verdict.CONFLICT:
                self.intake.take_back(
                    row, f"external_id: {quoted(each.record.external_id)} {CONFLICT_REASON}"
                )
                return []
        fresh = [each for each in row if stored.take(each.record) is not Verdict.DUPLICATE]
        self.already_stored += len(row) - len(fresh)
        return fresh

    def _key(self, record: Record) -> bytes:
        return message_key(self.workspace.name, record.customer, record.account, self.settings.partition_by)
