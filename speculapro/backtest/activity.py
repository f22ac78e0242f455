"""Who transacted on which days, which is what alerts are measured against."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from itertools import compress
from zoneinfo import ZoneInfo

from speculapro.backtest.results import Period
from speculapro.records.model import Record

MONTH_DAYS = 365.25 / 12
_SIDES_KEPT = 200_000  # a transfer's two records are at most this many apart
_OTHER_SIDE = {"in": "out", "out": "in"}


class Activity:
    def __init__(self, zone: ZoneInfo) -> None:
        self.transactions_on: Counter[date] = Counter()
        self.payments = 0
        self._zone = zone
        self._bits: dict[date, int] = {}
        self._days_of: dict[str, int] = {}  # by customer, with a bit for each day
        self._sides: dict[str, str] = {}  # the direction of each recent ID
        self._older_sides: dict[str, str] = {}

    @property
    def transactions(self) -> int:
        return self.transactions_on.total()

    def add(self, records: Sequence[Record]) -> None:
        """Those that rules ran on. An update or an event shows activity, but is no transaction."""
        zone, bits, days_of = self._zone, self._bits, self._days_of
        days = [record.occurred_at.astimezone(zone).date() for record in records]
        for day in set(days) - bits.keys():
            bits[day] = 1 << len(bits)
        for record, day in zip(records, days, strict=True):
            days_of[record.customer] = days_of.get(record.customer, 0) | bits[day]
        is_new = [not record.update and record.direction != "event" for record in records]
        self.transactions_on.update(compress(days, is_new))
        self._count_payments(list(compress(records, is_new)))

    def period(self, first: date = date.min, last: date = date.max) -> Period | None:
        """Cut to the days from the first transaction to the last, if there is any.

        Customers come and go, so they are counted in equal stretches of about a month.
        """
        days = [day for day in self._bits if first <= day <= last]
        if not days:
            return None
        first, last = min(days), max(days)
        length = (last - first).days + 1
        count = max(1, round(length / MONTH_DAYS))
        stretches: Counter[int] = Counter()
        for day in days:
            stretches[(day - first).days * count // length] |= self._bits[day]
        active = sum(map(self._customers_on, stretches.values()))
        months = length / count / MONTH_DAYS
        return Period(first, last, self._customers_on(stretches.total()), active * months)

    def _customers_on(self, days: int) -> int:
        return sum(1 for own in self._days_of.values() if own & days)

    def _count_payments(self, records: Sequence[Record]) -> None:
        if len(self._sides) > _SIDES_KEPT:
            self._older_sides, self._sides = self._sides, {}
        sides, older = self._sides, self._older_sides
        for record in records:
            seen = sides.get(record.external_id) or older.get(record.external_id)
            if seen is None or _OTHER_SIDE.get(seen) != record.direction:
                sides[record.external_id] = record.direction
                self.payments += 1
