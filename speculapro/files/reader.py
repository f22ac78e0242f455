"""Reads a file into records, for `ingest` and `backtest` alike."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

import msgspec

from speculapro.base.errors import Invalid, Phrase
from speculapro.files.cells.convention import Ambiguous
from speculapro.files.cells.text import as_text
from speculapro.files.columns import Columns, Values, expected_columns
from speculapro.files.convert import Converter
from speculapro.files.identities import DerivedIds
from speculapro.files.mapping import Mapping
from speculapro.files.seen_ids import SeenIds
from speculapro.files.tables import Row, column_key, open_table
from speculapro.files.tables.json_lines import MessageRow, values_of
from speculapro.records.model import Record, Workspace
from speculapro.records.normalise import Normaliser, clock_ms
from speculapro.records.rates import Rates
from speculapro.records.wire import Unreadable, Wire, encode, quoted

SAMPLE_ROWS = 10_000  # these show how the file writes dates and numbers
_encode_values = msgspec.json.Encoder(decimal_format="number").encode
_decode_values = msgspec.json.Decoder(float_hook=Decimal).decode


class Accepted(msgspec.Struct, gc=False, array_like=True):
    """One record. A row of sender and receiver gives two, with the same line."""

    file: str
    line: int
    record: Record
    label: str = ""
    message: bytes = b""  # for the topic
    is_repeat: bool = False  # the same payment under the same ID came earlier
    source: bytes = b"{}"  # the row's values in JSON, if they were asked for

    def rejected(self, reason: str) -> "Reject":
        return Reject(self.file, self.line, reason, _decode_values(self.source))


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

    def note(self, *message: Phrase) -> None:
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
    messages: bool = False,
    sources: bool = False,
    history: bool = False,
    watcher: Watcher | None = None,
    seen: SeenIds | None = None,
) -> Iterator[Accepted | Reject]:
    """Every row, in file order. A fault of the whole file, or an ambiguity, raises `Invalid`.

    `label` names a column to pass along. Without `any_tenant`, another workspace's rows are rejected.
    With `seen`, an ID that comes again is marked as a repeat, or rejected if it is another payment's.
    `sources` keeps each row's values, for a caller that may yet reject it.
    """
    mapping, watcher, label = mapping or Mapping(), watcher or Watcher(), column_key(label)
    as_messages = not label and mapping == Mapping()
    with (
        open_table(path, expected_columns(mapping), mapping, watcher.bytes_read, as_messages) as table,
        closing(DerivedIds()) as derived_ids,
    ):
        columns = Columns(table, mapping)
        if label:
            table.require([label])
        watcher.unread_columns(table.name, [key for key in columns.unread() if key != label])
        sample = list(islice(table.rows, SAMPLE_ROWS))
        reader = _RowReader(
            file=table.name,
            columns=columns,
            converter=Converter(mapping, workspace, table.is_json, list(_picked(columns, sample))),
            normaliser=Normaliser(workspace, hash_key),
            rates=rates or Rates(),
            derived_ids=None if columns.has("external_id") else derived_ids,
            seen=seen,
            label=label,
            any_tenant=any_tenant,
            messages=messages,
            sources=sources,
            history=history,
        )
        # The sample is read whole first, so that an ambiguous file is refused before any of it is used.
        first = list(reader.results(sample))
        del sample
        yield from first
        del first
        yield from reader.results(table.rows)
        for note in (*table.notes, *columns.likely_typos()):
            watcher.note(note)


def _picked(columns: Columns, rows: list[Row]) -> Iterator[Values]:
    for row in rows:
        if row.values and not row.problem:
            with suppress(Unreadable):  # rejected when its turn comes
                yield columns.pick(row.values)


@dataclass(slots=True)
class _RowReader:
    file: str
    columns: Columns
    converter: Converter
    normaliser: Normaliser
    rates: Rates
    derived_ids: DerivedIds | None
    seen: SeenIds | None
    label: str
    any_tenant: bool
    messages: bool
    sources: bool
    history: bool

    def results(self, rows: Iterable[Row]) -> Iterator[Accepted | Reject]:
        for row in rows:
            if row.problem:
                yield Reject(self.file, row.line, row.problem, row.values)
                continue
            try:
                yield from self._read(row)
            except Unreadable as error:
                yield Reject(self.file, row.line, str(error), values_of(row))
            except Ambiguous as error:
                raise Invalid(f"{self.file}:{row.line}: {error}; set {error.setting} in a mapping") from None

    def _read(self, row: Row) -> list[Accepted]:
        """All of a row's records, or none."""
        if isinstance(row, MessageRow):
            wires = [row.wire]
        else:
            wires = self.converter.wires(self.columns.pick(row.values))
        label = as_text(row.values.get(self.label, ""), self.label) if self.label else ""
        derived_ids = None if wires[0].external_id else self.derived_ids
        accepted = [Accepted(self.file, row.line, self._record(wire), label) for wire in wires]
        derived_id = derived_ids.next_id(accepted[0].record) if derived_ids else ""
        for wire, each in zip(wires, accepted, strict=True):
            if derived_id:
                wire.external_id = each.record.external_id = derived_id
            if self.messages:
                each.message = encode(wire)
            elif wire.attributes:
                encode(wire)  # a backtest, too, refuses what is too large for the topic
            if self.sources:
                with suppress(RecursionError):
                    each.source = _encode_values(values_of(row))
        if self.seen and (self.seen.several_files or not derived_id):
            repeats = self.seen.repeats([each.record for each in accepted], self.file, row.line)
            for each, is_repeat in zip(accepted, repeats, strict=True):
                each.is_repeat = is_repeat
        return accepted

    def _record(self, wire: Wire) -> Record:
        workspace = self.normaliser.workspace
        if not self.any_tenant and wire.tenant.strip() not in ("", workspace.name):
            raise Unreadable(f"{quoted(wire.tenant)} is not the workspace, {workspace.name}", "tenant")
        wire.tenant = workspace.name
        if self.derived_ids and not wire.external_id:
            wire.external_id = "to be derived"
        if self.history:
            wire.backfill = True
        if wire.currency:
            self.rates.fill(wire, workspace)
        return self.normaliser.record(wire, clock_ms())
