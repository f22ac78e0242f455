"""Reads a file into records, for `ingest` and `backtest` alike."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

import msgspec

from speculapro.base.errors import Invalid, Phrase
from speculapro.files import remarks
from speculapro.files.cells.convention import Ambiguous
from speculapro.files.cells.text import as_text
from speculapro.files.columns import Columns, Values, expected_columns
from speculapro.files.convert import Converter
from speculapro.files.fillers import is_filler
from speculapro.files.identities import DerivedIds
from speculapro.files.mapping import Mapping
from speculapro.files.row_filter import RowFilter
from speculapro.files.seen_ids import SeenIds
from speculapro.files.sides import Imported, NeitherOurs, Sides
from speculapro.files.tables import Row, column_key, open_table
from speculapro.files.tables.json_lines import MessageRow, values_of
from speculapro.records.model import Record, Workspace
from speculapro.records.money import EXACT, checked
from speculapro.records.normalise import Normaliser, clock_ms
from speculapro.records.rates import Rates
from speculapro.records.wire import Unreadable, Wire, encode, quoted

SAMPLE_ROWS = 10_000  # these show how the file writes dates and numbers
_SHARED_ID_REMEDY = (
    "if one is the other's fee, say which rows are `fees` in a mapping; "
    "if not, make `external_id` of several `columns`"
)
_TOTAL = re.compile(r"\W*(grand |sub.?)?totals?\b", re.IGNORECASE)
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
        reader = _RowReader(
            file=table.name,
            columns=columns,
            converter=Converter(mapping, workspace, table.is_json, picked),
            sides=Sides(mapping.ours or "both", workspace, imported) if has_sides else None,
            both_sides=Sides("both", workspace) if mapping.ours not in (None, "both") else None,
            skips_neither_ours=mapping.neither_ours == "skip",
            reversals=RowFilter(mapping.reversals) or None,
            fees=RowFilter(mapping.fees) or None,
            noticed=noticed,
            normaliser=Normaliser(workspace, hash_key),
            rates=rates or Rates(),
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


@dataclass(slots=True)
class _RowReader:
    file: str
    columns: Columns
    converter: Converter
    sides: Sides | None
    both_sides: Sides | None  # if `sides` may leave one out
    skips_neither_ours: bool
    reversals: RowFilter | None
    fees: RowFilter | None
    noticed: remarks.Remarks
    normaliser: Normaliser
    rates: Rates
    derived_ids: DerivedIds
    has_ids: bool
    seen: SeenIds | None
    label: str
    any_tenant: bool
    messages: bool
    sources: bool
    history: bool

    def results(self, rows: Iterable[Row]) -> Iterator[Accepted | Reject]:
        for row in rows:
            if row.problem:
                yield self._reject(row, row.problem)
                continue
            try:
                yield from self._read(row)
            except Unreadable as error:
                if self.skips_neither_ours and isinstance(error, NeitherOurs):
                    self.noticed.add(remarks.NEITHER_OURS, row.line)
                else:
                    yield self._reject(row, str(error))
            except Ambiguous as error:
                raise Invalid(f"{self.file}:{row.line}: {error}; set {error.setting} in a mapping") from None

    def _reject(self, row: Row, reason: str) -> Reject:
        values = values_of(row)
        first = next(iter(values.values()), None)
        if type(first) is str and _TOTAL.match(first):
            reason += "; if the row is a total, leave it out with `skip` in a mapping"
        return Reject(self.file, row.line, reason, values)

    def _read(self, row: Row) -> list[Accepted]:
        """All of a row's records, or none."""
        if not (wires := self._wires(row, self.sides)):
            self.noticed.add(remarks.UNFINISHED_REVERSAL, row.line)
            return []
        label = as_text(row.values.get(self.label, ""), self.label) if self.label else ""
        given_id = wires[0].external_id
        needs_id = is_filler(given_id) if given_id else not self.has_ids
        accepted = [Accepted(self.file, row.line, self._record(wire, needs_id), label) for wire in wires]
        first = accepted[0].record
        derived_id = self._derived_id(row, first) if needs_id else ""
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
            self._mark_repeats(self.seen, accepted)
        if needs_id and given_id:
            self.noticed.add(remarks.FILLER_ID, row.line)
        if first.reverses and first.status != "reversal":
            self.noticed.add(remarks.NOT_A_REVERSAL, row.line)
        return accepted

    def _wires(self, row: Row, sides: Sides | None) -> list[Wire]:
        """Empty for a reversal that has not been made."""
        if isinstance(row, MessageRow):
            return [row.wire]
        fields = self.columns.pick(row.values)
        if self.reversals is not None and self.reversals.picks(row):
            status = as_text(fields.get("status", "completed"), "status").lower()
            if status in ("pending", "failed"):
                return []
            if status == "completed":
                fields["status"] = "reversal"
        if self.fees is not None and self.fees.picks(row):
            return [_as_fee(wire) for wire in self.converter.wires(fields, sides)]
        return self.converter.wires(fields, sides)

    def _derived_id(self, row: Row, first: Record) -> str:
        if self.both_sides:  # so that the ID is the same whoever is ours
            first = self._record(self._wires(row, self.both_sides)[0], needs_id=True)
        return self.derived_ids.next_id(first)

    def _mark_repeats(self, seen: SeenIds, accepted: list[Accepted]) -> None:
        try:
            repeats = seen.repeats([each.record for each in accepted], self.file, accepted[0].line)
        except Unreadable as error:
            raise Unreadable(f"{error.reason}; {_SHARED_ID_REMEDY}", error.field) from None
        for each, is_repeat in zip(accepted, repeats, strict=True):
            each.is_repeat = is_repeat

    def _record(self, wire: Wire, needs_id: bool) -> Record:
        workspace = self.normaliser.workspace
        if not self.any_tenant and wire.tenant.strip() not in ("", workspace.name):
            raise Unreadable(f"{quoted(wire.tenant)} is not the workspace, {workspace.name}", "tenant")
        wire.tenant = workspace.name
        if needs_id:
            wire.external_id = "to be derived"
        if self.history:
            wire.backfill = True
        if wire.currency:
            self.rates.fill(wire, workspace)
        if wire.reverses and wire.status != "reversal" and is_filler(wire.reverses):
            wire.reverses = None
        return self.normaliser.record(wire, clock_ms())


def _as_fee(wire: Wire) -> Wire:
    """The payment keeps the ID, for its updates and reversals. The amount tells a charge from its tax."""
    suffix = f"-fee-{checked(wire.amount or Decimal(0), 'amount').normalize(EXACT):f}"
    wire.type = "fee"
    if wire.external_id and not is_filler(wire.external_id):
        wire.external_id += suffix
    if wire.reverses and not is_filler(wire.reverses):
        wire.reverses += suffix
    return wire
