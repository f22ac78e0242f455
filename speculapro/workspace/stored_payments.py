"""What is stored of the payments that some new records are about."""

from collections.abc import Mapping, Sequence
from itertools import chain
from operator import attrgetter

from speculapro.records.identity import Identity, conflicts, digest_of, identity_of
from speculapro.records.lifecycle import Payments, Verdict, payment_id_of
from speculapro.records.model import Record, StoredRecord, Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries, text_array
from speculapro.workspace.stored_records import Known, fetch, find_ids

SQL = load_queries(__file__)


class StoredPayments:
    """Says what each of some records is to the stored ones, and to those taken before it."""

    def __init__(self, known: dict[Identity, Known], payments: Payments) -> None:
        self.known = known
        self.payments = payments

    def judge(self, record: Record) -> Verdict:
        return self._by_digest(record) or self.payments.judge(record)

    def take(self, record: Record) -> Verdict:
        return self._by_digest(record) or self.payments.take(record).verdict

    def _by_digest(self, record: Record) -> Verdict | None:
        """For a stored identity whose records were not read: a plain repeat, or one of a dropped month."""
        identity = identity_of(record)
        if identity in self.payments.by_identity or identity not in self.known:
            return None
        return Verdict.CONFLICT if conflicts(self.known[identity].digest, record) else Verdict.DUPLICATE


async def find_payments(conn: Connection, workspace: Workspace, records: Sequence[Record]) -> StoredPayments:
    """The caller has admitted the workspace's rows, or is the system role."""
    known = await find_ids(conn, workspace, records)
    ids = {
        record.external_id
        for record in records
        if (first := known.get(identity_of(record)))
        and (first.is_updated or first.digest != digest_of(record))
    }
    versions = await find_versions(conn, workspace, ids, set())
    return StoredPayments(
        known, Payments(sorted((each.record for each in versions), key=attrgetter("update")))
    )


async def find_past(
    conn: Connection, asked: Mapping[Workspace, Sequence[Record]]
) -> list[list[StoredRecord]]:
    """For each workspace, what is stored of the payments that have changed, or that a record may change."""
    by_workspace = [[each for each in records if each.direction != "event"] for records in asked.values()]
    changing = set()
    if money := list(chain(*by_workspace)):
        numbers = (f"{number}," * len(records) for number, records in enumerate(by_workspace, 1))
        params = {
            "workspaces": [workspace.id for workspace in asked],
            "numbers": "{" + "".join(numbers)[:-1] + "}",
            "ids": text_array([record.external_id for record in money]),
            "directions": text_array([record.direction for record in money]),
            "statuses": text_array([record.status for record in money]),
        }
        # Planned each time: a plan made while there were no updates would scan them for every record.
        changing = set(await (await conn.execute(SQL["changing"], params, prepare=False)).fetchall())
    past = []
    for number, (workspace, records) in enumerate(zip(asked, by_workspace, strict=True), 1):
        wanted = [
            each
            for each in records
            if each.status == "reversal" or (changing and (number, each.external_id) in changing)
        ]
        past.append(await _whole_payments(conn, workspace, wanted))
    return past


async def find_changed(
    conn: Connection, workspace: Workspace, stored: Sequence[Record]
) -> list[StoredRecord]:
    """All that is stored of those of these payments that have been updated or reversed."""
    if not stored:
        return []
    params = {"workspace": workspace.id, "ids": text_array([record.external_id for record in stored])}
    changed = {row[0] for row in await (await conn.execute(SQL["changed"], params, prepare=False)).fetchall()}
    return await _whole_payments(conn, workspace, [each for each in stored if each.external_id in changed])


async def _whole_payments(
    conn: Connection, workspace: Workspace, records: Sequence[Record]
) -> list[StoredRecord]:
    """The first records, updates and reversals of the payments that these are about, oldest first."""
    named = {(payment_id_of(record), record.customer) for record in records}
    ids = {record.external_id for record in records} | {external_id for external_id, _ in named}
    return await find_versions(conn, workspace, ids, named)


async def find_versions(
    conn: Connection, workspace: Workspace, ids: set[str], reversed_ids: set[tuple[str, str]]
) -> list[StoredRecord]:
    """The records under these IDs, and the reversals that name an ID and a customer, oldest first."""
    if not ids:
        return []
    params = {"ids": text_array(list(ids)), "reversed": as_json(list(reversed_ids))}
    found = await fetch(conn, workspace, SQL["versions"], params)
    # Updates outlive a month that is dropped, and mean nothing without it.
    whole = {identity_of(each.record) for each in found if not each.record.update}
    return [each for each in found if identity_of(each.record) in whole]
