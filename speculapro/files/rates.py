"""Reads a table of exchange rates."""

from datetime import date
from pathlib import Path
from typing import Any

from speculapro.base.errors import Invalid
from speculapro.files.cells.convention import Ambiguous
from speculapro.files.cells.numbers import NumberColumn
from speculapro.files.cells.text import as_text
from speculapro.files.cells.times import TimeColumn
from speculapro.files.tables import open_table
from speculapro.records.normalise import currency_code
from speculapro.records.rates import Rate, Rates, checked_rate
from speculapro.records.wire import Unreadable, missing

_COLUMNS = ("currency", "date", "rate")


def read_rates(path: Path) -> Rates:
    """A table of currency, date and rate, taken whole or not at all."""
    with open_table(path, _COLUMNS) as table:
        table.require(_COLUMNS)
        rows = list(table.sound_rows())
    # Rates often have three decimals. Only where semicolons part the cells might a dot group thousands.
    numbers, days = NumberColumn(likely_dot=table.separator != ";"), TimeColumn("UTC")
    numbers.survey(row.values.get("rate") for row in rows)
    days.survey(row.values.get("date") for row in rows)
    found: dict[tuple[str, date], Rate] = {}
    for row in rows:
        place = f"{table.name}:{row.line}"
        try:
            rate = _rate(row.values, numbers, days)
        except Unreadable as error:
            raise Invalid(f"{place}: {error}") from None
        except Ambiguous as error:
            raise Invalid(f"{place}: {error}; write dates as 2026-03-04 and rates as 1234.5000") from None
        if found.setdefault((rate.currency, rate.day), rate) != rate:
            raise Invalid(f"{place}: a second rate for {rate.currency} on {rate.day}; keep one")
    return Rates(found.values())


def _rate(values: dict[str, Any], numbers: NumberColumn, days: TimeColumn) -> Rate:
    for column in _COLUMNS:
        if column not in values:
            raise missing(column)
    return Rate(
        currency_code(as_text(values["currency"], "currency")),
        days.day(values["date"], "date"),
        checked_rate(numbers.read(values["rate"], "rate")),
    )
