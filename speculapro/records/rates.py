"""Dated exchange rates into a workspace's base currency."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from speculapro.errors import UserError
from speculapro.records.cells.convention import Ambiguous
from speculapro.records.cells.numbers import NumberColumn
from speculapro.records.cells.text import as_text
from speculapro.records.cells.times import TimeColumn
from speculapro.records.model import Workspace
from speculapro.records.money import EXACT, checked, to_major, to_minor
from speculapro.records.normalise import currency_code
from speculapro.records.tables import open_table
from speculapro.records.wire import Unreadable, Wire, missing

_COLUMNS = ("currency", "date", "rate")


class Rate(NamedTuple):
    currency: str
    day: date  # the first local date on which it applies; it lasts until the next
    rate: Decimal  # units of the base currency for one unit of this one


class Rates:
    def __init__(self, rates: Iterable[Rate] = ()) -> None:
        self.all = sorted(rates)
        self._by_currency: dict[str, list[Rate]] = {}
        for rate in self.all:
            self._by_currency.setdefault(rate.currency, []).append(rate)

    def on(self, currency: str, day: date) -> Decimal | None:
        rates = self._by_currency.get(currency, [])
        later = bisect_right(rates, day, key=lambda rate: rate.day)
        return rates[later - 1].rate if later else None

    def fill(self, wire: Wire, workspace: Workspace) -> None:
        """Set `base_amount` where it is needed and missing. Raises `Unreadable` if there is no rate."""
        if not wire.currency or wire.amount is None or wire.base_amount is not None:
            return
        currency = currency_code(wire.currency)
        if currency in ("", workspace.currency) or wire.direction.strip().lower() == "event":
            return
        try:
            day = wire.occurred_at.astimezone(ZoneInfo(workspace.timezone)).date()
        except OverflowError:
            raise Unreadable("is out of range", "occurred_at") from None
        rate = self.on(currency, day)
        if rate is None:
            reason = f"no rate from {currency} to {workspace.currency} on {day}; add one, or give base_amount"
            raise Unreadable(reason, "currency", "no_rate")
        base = EXACT.multiply(checked(wire.amount, "amount"), rate)
        minor = round(base.scaleb(workspace.exponent, EXACT))
        wire.base_amount = to_major(minor, workspace.exponent)
        to_minor(wire.base_amount, workspace.exponent)  # past the limit, name the amount that the user gave


def checked_rate(rate: Decimal) -> Decimal:
    if not rate.is_finite() or rate <= 0:
        raise Unreadable("must be a number above zero", "rate")
    return checked(rate, "rate")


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
            raise UserError(f"{place}: {error}") from None
        except Ambiguous as error:
            raise UserError(f"{place}: {error}; write dates as 2026-03-04 and rates as 1234.5000") from None
        if found.setdefault((rate.currency, rate.day), rate) != rate:
            raise UserError(f"{place}: a second rate for {rate.currency} on {rate.day}; keep one")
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
