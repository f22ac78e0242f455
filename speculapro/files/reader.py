"""Reads a file into records, for `ingest` and `backtest` alike."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from speculapro.base.errors import Phrase
from speculapro.files import remarks
from speculapro.files.columns import Columns, Values, expected_columns
from speculapro.files.convert import Converter
from speculapro.files.identities import DerivedIds
from speculapro.files.mapping import Mapping
from speculapro.files.row_filter import RowFilter
from speculapro.files.row_reader import Accepted, Reject, RowReader
from speculapro.files.seen_ids import SeenIds
from speculapro.files.sides import Imported, Sides
from speculapro.files.tables import Row, column_key, open_table
from speculapro.records.model import Workspace
from speculapro.records.normalise import Normaliser
from speculapro.records.rates import Rates
from speculapro.records.wire import Unreadable

__all__ = ["Accepted", "Reject", "Watcher", "read_records"]

SAMPLE_ROWS = 10_000  # these show how the file writes dates and numbers


class Watcher:
    """Told about a file as it is read. The default does nothing."""

    def bytes_read(self, count: int) -> None:
        """More of the file, as it is on disk, has been read."""

    def note(self, *message: Phrase) -> None:
        """Something that the user should know, though no row is refused for it."""

    def unread_columns(self, file: str, columns: list[str]) -> None:
        """These columns become no field."""

    def left_out(self, rows: int) -> None:
        """The mapping has left out so many of a file's rows."""


def read_records(
    path: Path,
    workspace: Workspace,
    mapping: Mapping | None = None,
    rates: Rates | None = None,
    hash_key: bytes = b"",
    *,
    label: str = "",
    any_tenant: bool = False,
    messages: bool = False,
    sources: bool = False,
    history: bool = False,
    watcher: Watcher | None = None,
    seen: SeenIds | None = None,
    imported: Imported = tuple,
) -> Iterator[Accepted | Reject]:
    """Every row, in file order. A fault of the whole file, or an ambiguity, raises `Invalid`.

    `label` names a column to pass along. Without `any_tenant`, another workspace's rows are rejected.
    With `seen`, an ID that comes again is marked as a repeat, or rejected if it is another payment's.
    `sources` keeps each row's values, for a caller that may yet reject it.
    """
    mapping, watcher, label = mapping or Mapping(), watcher or Watcher(), column_key(label)
    rates = rates or Rates()
    as_messages = not label and mapping == Mapping()
    with (
        open_table(path, expected_columns(mapping), mapping, watcher.bytes_read, as_messages) as table,
        closing(DerivedIds()) as derived_ids,
    ):
        columns = Columns(table, mapping, workspace.country)
        if label:
            table.require([label])
        watcher.unread_columns(table.name, [key for key in columns.unread() if key != label])
        noticed = remarks.Remarks()
        rows = _unskipped(table.rows, RowFilter(mapping.skip), noticed) if mapping.skip else table.rows
        sample = list(islice(rows, SAMPLE_ROWS))
        picked = list(_picked(columns, sample))
        doubts = [
            f"{table.name}: {each}" for each in remarks.doubts_about_references(mapping, workspace, picked)
        ]
        has_sides = "sender" in mapping.fields
        reader = RowReader(
            file=table.name,
            columns=columns,
            converter=Converter(mapping, workspace, rates, table.is_json, picked),
            sides=Sides(mapping.ours or "both", workspace, imported) if has_sides else None,
            both_sides=Sides("both", workspace) if mapping.ours not in (None, "both") else None,
            skips_neither_ours=mapping.neither_ours == "skip",
            reversals=RowFilter(mapping.reversals) or None,
            fees=RowFilter(mapping.fees) or None,
            noticed=noticed,
            normaliser=Normaliser(workspace, hash_key),
            rates=rates,
            derived_ids=derived_ids,
            has_ids=columns.has("external_id"),
            seen=seen,
            label=label,
            any_tenant=any_tenant,
            messages=messages,
            sources=sources,
            history=history,
        )
        # The sample is read whole first, so that an ambiguous file is refused before any of it is used.
        first = list(reader.results(sample))
        del sample, picked
        yield from first
        del first
        yield from reader.results(rows)
        watcher.left_out(noticed.left_out)
        for note in (*table.notes, *columns.likely_typos(), *doubts, *noticed.notes(table.name)):
            watcher.note(note)


def _unskipped(rows: Iterator[Row], skip: RowFilter, noticed: remarks.Remarks) -> Iterator[Row]:
    for row in rows:
        if skip.picks(row):
            noticed.add(remarks.SKIPPED, row.line)
        else:
            yield row


def _picked(columns: Columns, rows: list[Row]) -> Iterator[Values]:
    for row in rows:
        if row.values and not row.problem:
            with suppress(Unreadable):  # rejected when its turn comes
                yield columns.pick(row.values)
