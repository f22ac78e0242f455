"""Which payments a report lists."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgspec

from speculapro.base.errors import Field, TooLarge, UsageError
from speculapro.casework.alerts import Alert, AlertFilter, list_alerts
from speculapro.casework.cases import Case
from speculapro.casework.hits import HitFilter, HitTransaction, list_hits
from speculapro.detection.findings import MAX_TRANSACTIONS
from speculapro.operations.explain import MAX_RECORDS, explain_stored
from speculapro.records.identity import Identity, identity_of
from speculapro.records.model import Counterparty, Record
from speculapro.reports.goaml.facts import Reported
from speculapro.reports.goaml.profile import CashTerms
from speculapro.reports.goaml.transfers import as_reported
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.transactions import Transaction, TransactionFilter, list_transactions

SQL = load_queries(__file__)
MAX_PAYMENTS, MAX_HITS = 20_000, 500
LONGEST_WINDOW = timedelta(days=33)  # a longer one is a baseline of ordinary behaviour
DISMISSED = ("false_positive", "duplicate")


class Selection(msgspec.Struct):
    payments: list[Reported]  # oldest first
    cautions: list[str]


async def suspect_alerts(by: Requester, case: Case) -> list[Alert]:
    alerts = list_alerts(by, AlertFilter(case=case.id))
    return [each async for each in alerts if each.disposition not in DISMISSED]


async def of_case(
    by: Requester, case: Case, since: datetime | None, until: datetime | None, leave_out: Collection[str]
) -> Selection:
    """Its hits' own, and the subject's that their features counted. With `since`, all of the subject's."""
    if until and not since:
        raise UsageError(Field("until"), " needs ", Field("since"))
    owners, copies, cautions = await _behind_hits(by, case)
    if since:
        listing = await list_transactions(by, *case.about, TransactionFilter(since=since, until=until))
        rows = [each async for each in listing.leading(MAX_PAYMENTS + 1)]
        _require_few(len(rows))
        owners |= _owners(rows)
    owners |= {identity: each.transaction["customer"] for identity, each in copies.items()}
    owners = {identity: owner for identity, owner in owners.items() if identity[1] != "event"}
    _require_few(len(owners))
    stored = await as_reported(by, owners, case.subject)
    payments = [*stored.values()]
    if absent := [it for it in owners if it not in stored and it in copies]:
        cautions.append(f"payments that are not stored, and so are as their hits saw them: {len(absent):,}")
        payments += [Reported(_as_seen(copies[each], by.workspace.exponent)) for each in absent]
    if unknown := set(leave_out).difference(*(each.ids for each in payments)):
        raise UsageError(Field("leave_out", repr(min(unknown)[:100])), " is not a payment of this report")
    return _selection([each for each in payments if each.ids.isdisjoint(leave_out)], cautions)


async def _behind_hits(
    by: Requester, case: Case
) -> tuple[dict[Identity, str], dict[Identity, HitTransaction], list[str]]:
    """The customer of each record that a feature counted, the hits' own copies, and what may be missing."""
    owners: dict[Identity, str] = {}
    copies: dict[Identity, HitTransaction] = {}
    gaps: dict[str, None] = {}
    hits = 0
    for alert in await suspect_alerts(by, case):
        async for hit in list_hits(by, HitFilter(alert=alert.id)):
            copies |= {(it.external_id, it.direction): it for it in hit.transactions}
            _require_few(max(len(owners), len(copies)))
            if len(hit.transactions) >= MAX_TRANSACTIONS:
                gaps[f"a hit of {hit.rule} keeps only {MAX_TRANSACTIONS:,} of its payments"] = None
            if not hit.features:
                continue
            if (hits := hits + 1) > MAX_HITS:
                gaps[f"only the first {MAX_HITS} hits were followed to their earlier payments"] = None
                continue
            explained = await explain_stored(by, hit, MAX_RECORDS)
            if explained.note:
                gaps[f"the payments behind a hit of {hit.rule} are not all known: {explained.note}"] = None
            for feature in explained.features:
                name = f"{feature.feature} of {hit.rule}"
                if feature.window_end - feature.window_start > LONGEST_WINDOW:
                    gaps[f"{name} looks back over a month, so its payments are not listed"] = None
                    continue
                owners |= _owners(each for each in feature.transactions if _is_subjects(by, case, each))
                if not (feature.is_complete or explained.note):
                    gaps[f"{name} counted more payments than could be read"] = None
    return owners, copies, [*gaps]


def _is_subjects(by: Requester, case: Case, payment: Transaction) -> bool:
    known_as = {
        "customer": (payment.customer, payment.counterparty_identifier * by.workspace.wallets),
        "account": (payment.account,),
        "counterparty": (payment.counterparty_fingerprint,),
    }
    return case.subject in known_as.get(case.subject_type, ())


def _owners(payments: Iterable[Transaction]) -> dict[Identity, str]:
    return {(it.external_id, it.direction): it.customer for it in payments if it.status != "reversal"}


def _require_few(count: int) -> None:
    if count > MAX_PAYMENTS:
        raise TooLarge(f"a report lists at most {MAX_PAYMENTS:,} payments, and this one would have more")


async def of_cash_day(by: Requester, day: date, terms: CashTerms) -> Selection:
    """The completed cash payments that reach the threshold: alone, or as a customer's total one way."""
    zone, exponent = ZoneInfo(by.workspace.timezone), by.workspace.exponent
    since, until = (datetime.combine(day + timedelta(days), time(), zone) for days in (0, 1))
    least_minor, per_day = Decimal(terms.threshold).scaleb(exponent), terms.per == "day"
    types = [each.strip().lower() for each in terms.types]
    found = await by.fetch_all(
        lambda external_id, direction, customer: ((external_id, direction), customer),
        SQL["cash"],
        since=since,
        until=until,
        types=types,
        least=least_minor,
        per_day=per_day,
        most=MAX_PAYMENTS + 1,
    )
    _require_few(len(found))
    stored, groups = await as_reported(by, dict(found)), defaultdict(list)
    for identity, customer in found:
        if (payment := stored[identity]).record.status == "completed":
            groups[(customer, identity[1]) if per_day else identity].append(payment)
    reaching = (each for each in groups.values() if sum(it.record.amount_minor for it in each) >= least_minor)
    return _selection([payment for group in reaching for payment in group], [], types)


def _selection(payments: list[Reported], cautions: list[str], cash: Collection[str] = ()) -> Selection:
    once = {identity_of(each.record): each for each in payments}.values()
    one_sided = [
        it.external_id
        for it in (each.record for each in once)
        if not (it.counterparty or it.direction == "internal" or it.type in (*cash, "cash_in", "cash_out"))
    ]
    if one_sided:
        cautions.append(
            f"payments that name no other party, and so have the customer on both sides: {len(one_sided):,},"
            f" such as {one_sided[0]}"
        )
    return Selection(sorted(once, key=lambda it: (it.record.occurred_at, it.record.external_id)), cautions)


def _as_seen(copy: HitTransaction, exponent: int) -> Record:
    facts = copy.transaction
    return Record(
        external_id=copy.external_id,
        direction=copy.direction,
        occurred_at=copy.occurred_at,
        occurred_ms=int(copy.occurred_at.timestamp() * 1000),
        received_ms=0,
        amount_minor=int(copy.amount.scaleb(exponent)),
        original_amount=Decimal(facts["original_amount"]),
        counterparty=msgspec.convert(facts["counterparty"], Counterparty | None),
        **{name: facts[name] for name in ("customer", "account", "type", "channel", "status", "currency")},
    )
