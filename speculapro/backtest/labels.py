"""What is known to be bad, to score rules against."""

from collections.abc import Collection
from pathlib import Path

from speculapro.backtest.results import LabelledCase
from speculapro.base.errors import Field, Invalid
from speculapro.files.cells.text import as_boolean, as_reference, as_text
from speculapro.files.tables import column_key, open_table
from speculapro.records.model import Record, Workspace
from speculapro.records.money import to_major
from speculapro.records.wallets import reference_in
from speculapro.records.wire import Unreadable

_CUSTOMER = "customer_external_id"


def _size(record: Record) -> tuple[int, bool]:
    """A transfer is shown from its sender's side."""
    return record.amount_minor, record.direction == "out"


class Labels:
    """Scores by `unit`: customer, or transaction. The two sides of a transfer are one transaction."""

    def __init__(self, column: str, unit: str, positive: Collection[str] = ()) -> None:
        self.column = column
        self.unit = unit
        self.bad: dict[str, Record] = {}  # among the records that rules ran on, with the largest of each
        self.listed: set[str] | None = None  # bad customers, if they came from a file of their own
        self._positive = {value.strip().casefold() for value in positive}

    def unseen(self) -> "Labels":
        """For another run."""
        fresh = Labels(self.column, self.unit, self._positive)
        fresh.listed = self.listed
        return fresh

    def unit_of(self, record: Record) -> str:
        return record.customer if self.unit == "customer" else record.external_id

    def read_customers(self, path: Path, workspace: Workspace) -> None:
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
                        reference = as_reference(row.values.get(customer, ""), customer)
                        self.listed.add(reference_in(workspace, reference))
                except Unreadable as error:
                    raise Invalid(f"{table.name}:{row.line}: {error}") from None

    def see(self, record: Record, label: str = "", file: str = "", line: int = 0) -> None:
        if record.direction == "event" or record.backfill:
            return
        if self._is_bad(label, file, line) if self.listed is None else record.customer in self.listed:
            unit = self.unit_of(record)
            if unit not in self.bad or _size(record) > _size(self.bad[unit]):
                self.bad[unit] = record

    def missed(self, flagged: Collection[str], exponent: int) -> list[LabelledCase]:
        """The largest first."""
        records = sorted(
            (each for unit, each in self.bad.items() if unit not in flagged), key=_size, reverse=True
        )
        return [
            LabelledCase(
                each.customer,
                each.external_id,
                each.occurred_at,
                each.type,
                to_major(each.amount_minor, exponent),
            )
            for each in records
        ]

    def _is_bad(self, label: str, file: str, line: int) -> bool:
        if self._positive or not label:
            return label.casefold() in self._positive
        try:
            return as_boolean(label, self.column)
        except Unreadable as error:
            raise Invalid(
                f"{file}:{line}: {error}; name the values that mean bad with ", Field("positive")
            ) from None
