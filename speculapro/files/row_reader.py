"""From a table's row to its records, or to the reason why it has none."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import msgspec

from speculapro.base.errors import Invalid
from speculapro.files import remarks
from speculapro.files.cells.convention import Ambiguous
from speculapro.files.cells.text import as_text
from speculapro.files.columns import Columns, Values
from speculapro.files.convert import Converter
from speculapro.files.fillers import is_filler
from speculapro.files.identities import DerivedIds
from speculapro.files.row_filter import RowFilter
from speculapro.files.seen_ids import SeenIds
from speculapro.files.sides import NeitherOurs, Sides
from speculapro.files.tables import Row
from speculapro.files.tables.json_lines import MessageRow, values_of
from speculapro.records.model import Record
from speculapro.records.money import EXACT, checked
from speculapro.records.normalise import Normaliser, clock_ms
from speculapro.records.rates import Rates
from speculapro.records.wire import Unreadable, Wire, encode, quoted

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
    overlap_minor: int = 0  # to take off an update's amount, so as to total its payment once

    def rejected(self, reason: str) -> "Reject":
        return Reject(self.file, self.line, reason, _decode_values(self.source))


class Reject(msgspec.Struct):
    file: str
    line: int
    reason: str
    values: Values

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.reason}"


@dataclass(slots=True)
class RowReader:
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
        is_reversal = first.status == "reversal"
        if is_reversal != (first.reverses != "" and not is_filler(first.reverses)):
            self.noticed.add(remarks.NAMES_NO_PAYMENT if is_reversal else remarks.NOT_A_REVERSAL, row.line)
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
            overlaps = seen.overlaps([each.record for each in accepted], self.file, accepted[0].line)
        except Unreadable as error:
            raise Unreadable(f"{error.reason}; {_SHARED_ID_REMEDY}", error.field) from None
        for each, overlap_minor in zip(accepted, overlaps, strict=True):
            each.is_repeat, each.overlap_minor = overlap_minor is None, overlap_minor or 0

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
