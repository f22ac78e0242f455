"""A scheduled rule's hit, with what has become of each of its payments since."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

import msgspec

from speculapro.casework.hits import HitTransaction, StoredHit
from speculapro.casework.paths import Path, PathParty, add_names, ends_of, path_in
from speculapro.records.lifecycle import REVERSED, Payment, Payments
from speculapro.records.model import Record, Workspace
from speculapro.records.money import to_major
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.stored_payments import find_versions

SQL = load_queries(__file__)
Change = Literal["unchanged", "reversed", "failed", "amount_changed", "status_changed", "not_stored"]
_OPPOSITE = {"in": "out", "out": "in"}


class Rechecked(msgspec.Struct, kw_only=True):
    """One of a hit's records, as the run saw it and as it is stored now."""

    occurred_at: datetime
    external_id: str
    direction: str
    type: str
    payer: PathParty | None  # or the customer of an account event
    payee: PathParty | None
    amount: Decimal  # in the base currency
    status: str
    change: Change = "not_stored"
    amount_now: Decimal | None = None  # after amendments and reversals
    status_now: str | None = None

    @property
    def since(self) -> str:
        """The change, in words."""
        if self.change == "amount_changed":
            return f"now {self.amount_now:,f}"
        if self.change == "status_changed":
            return f"now {self.status_now}"
        return "no longer stored" if self.change == "not_stored" else self.change


class ExplainedFinding(msgspec.Struct):
    hit: UUID
    rule: str
    version: int
    sentence: str
    inputs: dict[str, Any]  # a pattern's counts and totals, or a query's other columns
    path: Path | None  # None for a query
    transactions: list[Rechecked]  # in the hit's order

    @property
    def warning(self) -> str:
        if not (changed := sum(each.change != "unchanged" for each in self.transactions)):
            return ""
        return (
            f"Changed or no longer stored since the rule ran: {changed:,} of the {len(self.transactions):,}"
            " listed. The hit's figures are as the rule saw them."
        )


async def explain_finding(
    by: Requester, rule: dict[str, Any], hit: StoredHit, sentence: str
) -> ExplainedFinding:
    path = path_in(rule, hit)
    # A query reads each record by itself, and a pattern takes a transfer's two records together.
    stored = await _stored(by, hit.transactions, with_twins=path is not None)
    by_customer = defaultdict(list)
    for payment in stored.by_identity.values() if path else ():
        by_customer[payment.versions[0].customer, payment.versions[0].direction].append(payment)
    listed = []
    for each in hit.transactions:
        sides = []
        if own := stored.by_identity.get((each.external_id, each.direction)):
            theirs = by_customer[_other_customer(each), _OPPOSITE.get(each.direction, "")]
            sides = [own.as_it_stands(), *_other_side(own, theirs, stored)]
        listed.append(_rechecked(by.workspace, each, sides))
    ends = [party for each in listed for party in (each.payer, each.payee) if party]
    await add_names(by, [*ends, *(path.parties if path else ())])
    return ExplainedFinding(hit.id, hit.rule, hit.version, sentence, hit.inputs, path, listed)


def _other_customer(transaction: HitTransaction) -> str:
    return str((transaction.transaction["counterparty"] or {}).get("customer", ""))


async def _stored(by: Requester, transactions: Sequence[HitTransaction], *, with_twins: bool) -> Payments:
    owned = {(each.external_id, each.transaction["customer"]) for each in transactions}
    transfers = [each for each in transactions if with_twins and _other_customer(each)]
    owned |= {(each.external_id, _other_customer(each)) for each in transfers}
    sides = [
        {
            "customer": each.transaction["customer"],
            "other": _other_customer(each),
            "direction": each.direction,
            "occurred_at": each.occurred_at,
        }
        for each in transfers
    ]
    owned.update(await by.fetch_all(lambda **row: tuple(row.values()), SQL["twins"], sides=as_json(sides)))
    async with by.transaction():
        versions = await find_versions(by.conn, by.workspace, {each for each, _ in owned}, owned)
    return Payments(each.record for each in versions)


def _other_side(own: Payment, theirs: list[Payment], stored: Payments) -> list[Record]:
    """Paired as a search pairs them. Of several that look the same, the one with most left stands for it."""
    first, amounts = own.versions[0], {each.amount_minor for each in own.versions}
    twins = []
    for payment in theirs:
        other = payment.versions[0]
        if other.external_id == first.external_id:
            return [payment.as_it_stands()]
        if (
            other.occurred_ms // 1000 == first.occurred_ms // 1000
            and other.counterparty
            and first.customer in (other.counterparty.customer, other.counterparty.identifier)
            and (other.external_id, first.direction) not in stored.by_identity
            and other.status != "reversal"
            and any(each.amount_minor in amounts for each in payment.versions)
        ):
            twins.append(payment)
    return [max(twins, key=lambda each: each.net_minor or 0).as_it_stands()] if twins else []


def _rechecked(workspace: Workspace, seen: HitTransaction, sides: list[Record]) -> Rechecked:
    """`sides` has its own record first, and is empty if that is gone."""
    payer, payee = ends_of(seen)
    shown = Rechecked(
        occurred_at=seen.occurred_at,
        external_id=seen.external_id,
        direction=seen.direction,
        type=seen.transaction["type"],
        payer=payer,
        payee=payee,
        amount=seen.amount,
        status=seen.transaction["status"],
    )
    if not sides:
        return shown
    undone = next((each.status for each in sides if each.status in (REVERSED, "failed")), None)
    shown.status_now = undone or sides[0].status
    shown.amount_now = to_major(min(each.amount_minor for each in sides), workspace.exponent)
    if undone and undone != shown.status:
        shown.change = "reversed" if undone == REVERSED else "failed"
        shown.amount_now = to_major(0, workspace.exponent)
    elif shown.amount_now != shown.amount:
        shown.change = "amount_changed"
    else:
        shown.change = "unchanged" if shown.status_now == shown.status else "status_changed"
    return shown
