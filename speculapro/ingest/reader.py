"""Reads a file into records, for `ingest` and `backtest` alike."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path

import msgspec

from speculapro.errors import UserError
from speculapro.ingest.columns import Columns, Values, expected_columns
from speculapro.ingest.convert import Converter
from speculapro.ingest.identities import DerivedIds, SeenIds
from speculapro.ingest.mapping import Mapping
from speculapro.records.cells.convention import Ambiguous
from speculapro.records.cells.text import as_text
from speculapro.records.model import Record, Workspace
from speculapro.records.normalise import Normaliser
from speculapro.records.rates import Rates
from speculapro.records.tables import Row, Table, column_key, open_table
from speculapro.records.wire import Unreadable, Wire, encode, quoted

SAMPLE_ROWS = 10_000  # these show how the file writes dates and numbers
_STAND_IN_ID = "?" * 40  # no shorter than the derived ID that replaces it


class Accepted(msgspec.Struct, gc=False, array_like=True):
    """One record. A row of sender and receiver gives two, with the same line."""

    file: str
    line: int
    wire: Wire
    record: Record
    label: str = ""
    is_repeat: bool = False  # the same payment under the same ID came earlier


class Reject(msgspec.Struct):
    file: str
    line: int
    reason: str
    values: Values

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.reason}"


class Watcher:
    """Told about a file as it is read. The default does nothing."""

    def bytes_read(self, count: int) -> None:
        """More of the file, as it is on disk, has been read."""

    def note(self, message: str) -> None:
        """Something that the user should know, though no row is refused for it."""

    def unread_columns(self, file: str, columns: list[str]) -> None:
        """These columns become no field."""


def read_records(
    path: Path,
    workspace: Workspace,
    mapping: Mapping | None = None,
    rates: Rates | None = None,
    hash_key: bytes = b"",
    *,
    label: str = "",
    any_tenant: bool = False,
    watcher: Watcher | None = None,
    seen: SeenIds | None = None,
) -> Iterator[Accepted | Reject]:
    """Every row, in file order. A fault of the whole file, or an ambiguity, raises `UserError`.

    `label` names a column to pass along. Without `any_tenant`, another workspace's rows are rejected.
    With `seen`, an ID that comes again is marked as a repeat, or rejected if it is another payment's.
    """
    mapping, watcher, label = mapping or Mapping(), watcher or Watcher(), column_key(label)
    with (
        open_table(path, expected_columns(mapping), mapping, watcher.bytes_read) as table,
        closing(DerivedIds()) as derived_ids,
    ):
        columns = Columns(table, mapping)
        if label:
            table.require([label])
        watcher.unread_columns(table.name, [key for key in columns.unread() if key != label])
        sample = list(islice(table.rows, SAMPLE_ROWS))
        converter = Converter(mapping, workspace, table.is_json, list(_picked(columns, sample)))
        ids = None if columns.has("external_id") else derived_ids
        finish = _finisher(workspace, rates or Rates(), hash_key, any_tenant, ids)

        def read(row: Row) -> list[Accepted]:
            wires = converter.wires(columns.pick(row.values))
            text = as_text(row.values.get(label, ""), label) if label else ""
            records = finish(wires)
            repeats = seen.repeats(records, table.name, row.line) if seen else [False] * len(records)
            return [
                Accepted(table.name, row.line, wire, record, text, is_repeat)
                for wire, record, is_repeat in zip(wires, records, repeats, strict=True)
            ]

        # The sample is read whole first, so that an ambiguous file is refused before any of it is used.
        first = list(_results(table, sample, read))
        del sample
        yield from chain(_drained(first), _results(table, table.rows, read))
        for note in (*table.notes, *columns.likely_typos()):
            watcher.note(note)


def _drained(results: list[Accepted | Reject]) -> Iterator[Accepted | Reject]:
    yield from results
    results.clear()


def _picked(columns: Columns, rows: list[Row]) -> Iterator[Values]:
    for row in rows:
        if not row.problem:
            with suppress(Unreadable):  # rejected when its turn comes
                yield columns.pick(row.values)


def _results(
    table: Table, rows: Iterable[Row], read: Callable[[Row], list[Accepted]]
) -> Iterator[Accepted | Reject]:
    for row in rows:
        if row.problem:
            yield Reject(table.name, row.line, row.problem, row.values)
            continue
        try:
            yield from read(row)
        except Unreadable as error:
            yield Reject(table.name, row.line, str(error), row.values)
        except Ambiguous as error:
            raise UserError(f"{table.name}:{row.line}: {error}; set {error.setting} in a mapping") from None


def _finisher(
    workspace: Workspace, rates: Rates, hash_key: bytes, any_tenant: bool, ids: DerivedIds | None
) -> Callable[[list[Wire]], list[Record]]:
    """Completes the wires of one row in place, and gives their records: all of them or none."""
    normalise = Normaliser(workspace, hash_key).record

    def finish(wires: list[Wire]) -> list[Record]:
        now_ms = time.time_ns() // 1_000_000
        needs_id = ids is not None and not wires[0].external_id
        records = []
        for wire in wires:
            if wire.tenant and wire.tenant != workspace.name and not any_tenant:
                raise Unreadable(f"{quoted(wire.tenant)} is not the workspace, {workspace.name}", "tenant")
            wire.tenant = workspace.name
            if needs_id:
                wire.external_id = _STAND_IN_ID
            rates.fill(wire, workspace)
            records.append(normalise(wire, now_ms))
            if wire.attributes:
                encode(msgspec.structs.replace(wire, backfill=True))  # refuses one too large for the topic
        if ids is not None and needs_id:
            derived = ids.next_id(records[0])
            for wire, record in zip(wires, records, strict=True):
                wire.external_id = record.external_id = derived
        return records

    return finish
