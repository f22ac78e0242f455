"""Dated exchange rates into a workspace's base currency."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from speculapro.records.model import Workspace
from speculapro.records.money import EXACT, checked, to_major, to_minor
from speculapro.records.normalise import currency_code
from speculapro.records.wire import Unreadable, Wire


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

    def __contains__(self, currency: str) -> bool:
        return currency in self._by_currency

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
