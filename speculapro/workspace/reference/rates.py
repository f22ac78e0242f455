"""A workspace's dated exchange rates."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgspec

from speculapro.base.errors import Action, Invalid, NotFound, UsageError
from speculapro.base.text import checked_text
from speculapro.records.model import Workspace
from speculapro.records.normalise import currency_code
from speculapro.records.rates import Rate, Rates, checked_rate
from speculapro.records.wire import Unreadable
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.registry import changing_setup

SQL = load_queries(__file__)


class ListedRate(msgspec.Struct):
    currency: str
    date: date
    rate: Decimal


async def list_rates(by: Requester) -> list[ListedRate]:
    return [ListedRate(*rate) for rate in (await load_rates(by.conn, by.workspace)).all]


async def load_rates(conn: Connection, workspace: Workspace) -> Rates:
    return Rates(await rows.fetch_all(conn, workspace.id, Rate, SQL["all"]))


async def set_rate(by: Requester, currency: str, rate: Decimal, day: date | None = None) -> ListedRate:
    """From that local day, or today, one of the currency is worth `rate` of the base currency."""
    given = Rate(currency.strip().upper(), day or datetime.now(ZoneInfo(by.workspace.timezone)).date(), rate)
    await set_rates(by, [given])
    return ListedRate(*given)


async def set_rates(by: Requester, rates: Iterable[Rate]) -> int:
    """Returns how many were new or different. Records already sent keep their base amounts."""
    by.require("write_rules")
    try:
        rates = [Rate(currency_code(each.currency), each.day, checked_rate(each.rate)) for each in rates]
    except Unreadable as error:
        raise UsageError(str(error)) from None
    if any(rate.currency == by.workspace.currency and rate.rate != 1 for rate in rates):
        raise Invalid(f"{by.workspace.currency} is the base currency; give rates for the other currencies")
    async with changing_setup(by):
        stored = _by_name((await load_rates(by.conn, by.workspace)).all)
        given = _by_name(rate for rate in rates if rate.currency != by.workspace.currency)
        changed = {name: rate for name, rate in given.items() if stored.get(name) != rate}
        if changed:
            written = as_json([rate._asdict() for rate in changed.values()])
            await by.execute(SQL["set"], rates=written)
            before = {name: stored[name].rate for name in changed if name in stored}
            after = {name: rate.rate for name, rate in changed.items()}
            target = ",".join(sorted({rate.currency for rate in changed.values()}))
            await audit.record(by, "rate.set", target, before or None, after)
    return len(changed)


async def remove_rate(by: Requester, currency: str, day: date) -> ListedRate:
    """Remove the rate that starts on that day, so that the one before it lasts longer."""
    by.require("write_rules")
    currency = checked_text("currency", currency).upper()
    async with changing_setup(by):
        removed = await by.fetch_all(Rate, SQL["remove"], currency=currency, day=day)
        if not removed:
            raise NotFound(f"no {currency} rate starts on {day}; see ", Action("rates list"))
        before = {name: rate.rate for name, rate in _by_name(removed).items()}
        await audit.record(by, "rate.remove", currency, before)
    return ListedRate(*removed[0])


def _by_name(rates: Iterable[Rate]) -> dict[str, Rate]:
    return {f"{rate.currency} {rate.day}": rate for rate in rates}
