"""What a party has done lately: its money by day, who pays it, whom it pays, and its devices."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import msgspec

from speculapro.base.errors import Field, UsageError
from speculapro.records.model import BLOCKED, MONEY_STATUSES
from speculapro.records.money import to_major
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties import transactions
from speculapro.workspace.parties.names import NamedParty, display_names, resolve
from speculapro.workspace.parties.profile import stored_span

SQL = load_queries(__file__)
MAX_DAYS = 731
MAX_RECORDS = 2000
MAX_FLOWS = 8
MAX_DEVICES = 10
MAX_SHARERS_COUNTED = 50
MAX_SHARERS_NAMED = 5
Key = TypeVar("Key")


class Total(msgspec.Struct):
    amount: Decimal  # in the base currency
    count: int


class Day(msgspec.Struct):
    day: date  # in the workspace's time zone
    money_in: Total
    money_out: Total
    is_partial: bool  # the activity was cut short within it


class Flow(msgspec.Struct):
    kind: str
    ref: str
    label: str
    amount: Decimal
    count: int


class Flows(msgspec.Struct):
    """These add up to the money in, or the money out."""

    largest: list[Flow]
    rest: Total
    rest_parties: int
    unnamed: Total  # records that name no counterparty, such as cash


class Device(msgspec.Struct):
    device: str  # the keyed hash
    first_seen_at: datetime  # these three are of this party, in the period
    last_seen_at: datetime
    uses: int
    other_customers: int  # in all stored records
    has_more_customers: bool  # than were counted
    some_customers: list[NamedParty]


class Activity(msgspec.Struct, kw_only=True):
    """Every figure is exact for the records from `since` to `until`. In and out are from the party's side."""

    since: datetime | None  # None if it has no stored record
    until: datetime | None  # its newest record
    is_cut_short: bool  # it has too many records, so `since` is later than was asked
    records: int
    currency: str
    money_in: Total
    money_out: Total
    internal: Total  # a customer paying themselves
    failed: Total  # with the blocked. Neither this nor the next is added to the money, or taken from it
    reversals: Total
    days: list[Day]
    payers: Flows
    payees: Flows
    devices: list[Device]  # the last used first; none for a counterparty
    device_count: int


class _Record(NamedTuple):
    occurred_at: datetime
    direction: str
    status: str
    amount_minor: int
    customer: str
    counterparty: str | None
    device: str | None
    reversed_minor: int | None  # under its own ID


async def party_activity(
    by: Requester, kind: str, ref: str, days: int = 90, until: datetime | None = None
) -> Activity:
    """Over whole local days, of which the last is that of `until` or else of the party's newest record."""
    if not 1 <= days <= MAX_DAYS:
        raise UsageError(Field("days"), f" must be from 1 to {MAX_DAYS}")
    party, zone = await resolve(by, kind, ref), ZoneInfo(by.workspace.timezone)
    until = until or (await stored_span(by, party))[1]
    since, records, calendar = None, [], []
    if until:
        last_day = until.astimezone(zone).date()
        calendar = [last_day - timedelta(back) for back in reversed(range(days))]
        since = _start_of(calendar[0], zone)
        query = SQL["newest"].replace("{kind}", kind).replace("{latest}", transactions.SQL["latest"])
        records = await by.fetch_all(
            _Record, query, ref=party.ref, since=since, until=until, most=MAX_RECORDS + 1
        )
    if is_cut_short := len(records) > MAX_RECORDS:
        # Others of the oldest one's instant may be unread.
        since = records[-1].occurred_at + timedelta(microseconds=1)
        records = [each for each in records if each.occurred_at >= since]
        calendar = [day for day in calendar if day >= since.astimezone(zone).date()]

    money = _grouped((each for each in records if each.status in MONEY_STATUSES), lambda each: each.direction)
    is_counterparty = kind == "counterparty"
    received, paid = (money["out"], money["in"]) if is_counterparty else (money["in"], money["out"])
    in_by_day, out_by_day = (
        _grouped(side, lambda each: each.occurred_at.astimezone(zone).date()) for side in (received, paid)
    )
    by_status = _grouped((each for each in records if each.direction != "event"), lambda each: each.status)
    by_status["reversal"] += [
        each._replace(amount_minor=each.reversed_minor) for each in records if each.reversed_minor is not None
    ]
    # A record's device is its customer's.
    by_device = _grouped(
        (each for each in records if each.device and not is_counterparty), lambda each: each.device
    )
    return Activity(
        since=since,
        until=until,
        is_cut_short=is_cut_short,
        records=len(records),
        currency=by.workspace.currency,
        money_in=_total(by, received),
        money_out=_total(by, paid),
        internal=_total(by, money["internal"]),
        failed=_total(by, by_status["failed"] + by_status[BLOCKED]),
        reversals=_total(by, by_status["reversal"]),
        days=[
            Day(day, _total(by, in_by_day[day]), _total(by, out_by_day[day]), _start_of(day, zone) < since)
            for day in calendar
            if since
        ],
        payers=await _flows(by, received, is_counterparty),
        payees=await _flows(by, paid, is_counterparty),
        devices=await _devices(by, list(by_device.values())[:MAX_DEVICES]),
        device_count=len(by_device),
    )


def _start_of(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def _grouped(records: Iterable[_Record], key: Callable[[_Record], Key]) -> defaultdict[Key, list[_Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return groups


def _total(by: Requester, records: Sequence[_Record]) -> Total:
    return Total(to_major(sum(each.amount_minor for each in records), by.workspace.exponent), len(records))


async def _flows(by: Requester, records: list[_Record], is_counterparty: bool) -> Flows:
    kind = "customer" if is_counterparty else "counterparty"
    by_party = _grouped(records, lambda each: each.customer if is_counterparty else each.counterparty or "")
    unnamed = by_party.pop("", [])
    totals = {ref: _total(by, group) for ref, group in by_party.items()}
    ranked = sorted(totals, key=lambda ref: (-totals[ref].amount, ref))
    largest, rest = ranked[:MAX_FLOWS], ranked[MAX_FLOWS:]
    names = await display_names(by, [(kind, ref) for ref in largest])
    return Flows(
        largest=[Flow(kind, ref, names[kind, ref], totals[ref].amount, totals[ref].count) for ref in largest],
        rest=_total(by, [each for ref in rest for each in by_party[ref]]),
        rest_parties=len(rest),
        unnamed=_total(by, unnamed),
    )


async def _devices(by: Requester, uses_of_each: list[list[_Record]]) -> list[Device]:
    """Each device's uses come newest first."""
    if not uses_of_each:
        return []
    wanted = [
        {"device": uses[0].device, "own": list({use.customer for use in uses})} for uses in uses_of_each
    ]
    async with by.conn.transaction(force_rollback=True):  # which ends the setting
        await by.conn.execute(SQL["forbid_sorting"])
        sharers: list[list[str]] = await by.fetch_all(
            lambda customers: customers, SQL["sharers"], wanted=as_json(wanted), most=MAX_SHARERS_COUNTED + 1
        )
    names = await display_names(
        by, [("customer", ref) for refs in sharers for ref in refs[:MAX_SHARERS_NAMED]]
    )
    return [
        Device(
            device=uses[0].device or "",
            first_seen_at=uses[-1].occurred_at,
            last_seen_at=uses[0].occurred_at,
            uses=len(uses),
            other_customers=min(len(refs), MAX_SHARERS_COUNTED),
            has_more_customers=len(refs) > MAX_SHARERS_COUNTED,
            some_customers=[
                NamedParty("customer", ref, names["customer", ref]) for ref in refs[:MAX_SHARERS_NAMED]
            ],
        )
        for uses, refs in zip(uses_of_each, sharers, strict=True)
    ]
