"""What is known to be bad, to score rules against."""

from collections.abc import Collection
from pathlib import Path

import msgspec

from speculapro.base.errors import Field, Invalid
from speculapro.files.cells.text import as_boolean, as_reference, as_text
from speculapro.files.tables import column_key, open_table
from speculapro.records.model import Record
from speculapro.records.wire import Unreadable

_CUSTOMER = "customer_external_id"


class Score(msgspec.Struct, frozen=True):
    flagged: int
    caught: int  # flagged, and labelled as bad
    precision: float | None  # None where it would divide by zero
    recall: float | None


class Labels:
    """Scores by `unit`: customer, or transaction. The two sides of a transfer are one transaction."""

    def __init__(self, column: str, unit: str, positive: Collection[str] = ()) -> None:
        self.column = column
        self.unit = unit
        self.bad: set[str] = set()  # among the records that rules ran on
        self.listed: set[str] | None = None  # bad customers, if they came from a file of their own
        self._positive = {value.strip().casefold() for value in positive}

    def unit_of(self, record: Record) -> str:
        return record.customer if self.unit == "customer" else record.external_id

    def read_customers(self, path: Path) -> None:
        """The customer is in `customer_external_id` or, without it, in the first column."""
        self.listed = set()
        label = column_key(self.column)
        with open_table(path, {label}) as table:
            table.require([label])
            others = [column for column in table.columns if column and column != label]
            if not others:
                raise Invalid(f"{table.name}: there is no column for the customer; add {_CUSTOMER}")
            customer = _CUSTOMER if _CUSTOMER in others else others[0]
            for row in table.sound_rows():
                try:
                    if self._is_bad(as_text(row.values.get(label, ""), label), table.name, row.line):
                        self.listed.add(as_reference(row.values.get(customer, ""), customer))
                except Unreadable as error:
                    raise Invalid(f"{table.name}:{row.line}: {error}") from None

    def see(self, record: Record, label: str = "", file: str = "", line: int = 0) -> None:
        if record.direction == "event" or record.backfill:
            return
        if self._is_bad(label, file, line) if self.listed is None else record.customer in self.listed:
            self.bad.add(self.unit_of(record))

    def score(self, flagged: set[str]) -> Score:
        caught = len(flagged & self.bad)
        precision = caught / len(flagged) if flagged else None
        return Score(len(flagged), caught, precision, caught / len(self.bad) if self.bad else None)

    def _is_bad(self, label: str, file: str, line: int) -> bool:
        if self._positive or not label:
            return label.casefold() in self._positive
        try:
            return as_boolean(label, self.column)
        except Unreadable as error:
            raise Invalid(
                f"{file}:{line}: {error}; name the values that mean bad with ", Field("positive")
            ) from None
