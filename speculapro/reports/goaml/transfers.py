"""Reads payments as they now stand. The two records of a transfer within the workspace become one payment."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from speculapro.records.identity import Identity, identity_of
from speculapro.records.lifecycle import REVERSED, Payment, Payments, payment_id_of
from speculapro.records.model import MONEY_DIRECTIONS, MONEY_STATUSES, Counterparty, Record
from speculapro.reports.goaml.facts import Reported
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.names import known_parties
from speculapro.workspace.stored_payments import find_versions

SQL = load_queries(__file__)
_OPPOSITE = {"in": "out", "out": "in"}
_Owners = dict[Identity, str]  # each record's customer


async def as_reported(by: Requester, owners: _Owners, subject: str = "") -> dict[Identity, Reported]:
    """For those that are stored. A reversal gives the payment that it names, and two sides give the same."""
    stored = await _stored(by, owners)
    if reversals := [it for it in _firsts(stored, owners) if it.status == "reversal"]:
        named = {(payment_id_of(it), way): it.customer for it in reversals for way in MONEY_DIRECTIONS}
        stored = await _stored(by, named | owners)
    wanted = {identity_of(it): identity_of(_meant_by(stored, it)) for it in _firsts(stored, owners)}
    firsts = _firsts(stored, wanted.values())
    asked = [
        (other, _OPPOSITE[it.direction], it.occurred_at.replace(microsecond=0), it.amount_minor)
        for it in firsts
        if it.direction in _OPPOSITE and (other := possible_customer(by, it.counterparty))
    ]
    alike = await by.fetch_all(
        lambda *, external_id, customer: (external_id, customer), SQL["alike"], asked=as_json(asked)
    )
    # Again, since either customer may have reversed its side.
    known = [(it.external_id, it.customer) for it in _firsts(stored, stored.by_identity)]
    stored = await _stored(by, {}, *known, *alike)
    twins = _twins(by, stored)
    customers = {stored.by_identity[it].versions[0].customer for it in twins}
    parties = await known_parties(by, [("customer", each) for each in customers])
    agents = {each.ref for each in parties if each.details and each.details.segment == "agent"}

    def rank(side: Reported) -> tuple[bool, ...]:
        """An agent's record of a deposit may call it a withdrawal."""
        record = side.record
        return (
            record.customer in agents,
            subject not in (record.customer, record.account),
            record.direction == "in",
        )

    def reported(identity: Identity) -> Reported:
        sides = [_one_side(stored.by_identity[it]) for it in (identity, twins.get(identity)) if it]
        return _joined(*sorted(sides, key=rank)) if len(sides) > 1 else sides[0]

    return {identity: reported(meant) for identity, meant in wanted.items()}


async def _stored(by: Requester, owners: _Owners, *more: tuple[str, str]) -> Payments:
    named = {(external_id, customer) for (external_id, _), customer in owners.items()} | {*more}
    async with by.transaction():
        versions = await find_versions(by.conn, by.workspace, {each for each, _ in named}, named)
    return Payments(each.record for each in versions)


def _firsts(stored: Payments, identities: Iterable[Identity]) -> list[Record]:
    return [stored.by_identity[each].versions[0] for each in identities if each in stored.by_identity]


def _meant_by(stored: Payments, record: Record) -> Record:
    named = stored.named_by(record) if record.status == "reversal" else None
    return named.versions[0] if named else record


def possible_customer(by: Requester, other: Counterparty | None) -> str:
    """With wallets, any number may be a customer's."""
    return other.customer or other.identifier * by.workspace.wallets if other else ""


def _twins(by: Requester, stored: Payments) -> dict[Identity, Identity]:
    """Paired as a search for patterns pairs them, and each with one other at most."""
    firsts = [it for it in _firsts(stored, stored.by_identity) if it.status != "reversal"]
    received, twins = {it.external_id: it for it in firsts if it.direction == "in"}, {}
    for sent in (it for it in firsts if it.direction == "out" and it.external_id in received):
        other = received[sent.external_id]
        # A fee or another system's payment may have that ID too.
        is_own = sent.customer == other.customer and sent.amount_minor == other.amount_minor
        if _names(sent, other) or _names(other, sent) or (is_own and sent.account != other.account):
            twins[identity_of(sent)] = identity_of(other)
    twins |= {other: own for own, other in twins.items()}
    lone: dict[tuple[object, ...], dict[str, list[Identity]]] = defaultdict(lambda: defaultdict(list))
    for it in firsts:
        if identity_of(it) not in twins and (customer := possible_customer(by, it.counterparty)):
            ends = (it.customer, customer) if it.direction == "out" else (customer, it.customer)
            lone[*ends, it.occurred_ms // 1000, it.amount_minor][it.direction].append(identity_of(it))
    for ways in lone.values():
        for one, two in zip(sorted(ways["out"]), sorted(ways["in"]), strict=False):
            twins |= {one: two, two: one}
    return twins


def _names(record: Record, other: Record) -> bool:
    named = record.counterparty
    return bool(named and other.customer in (named.customer, named.identifier))


def _one_side(payment: Payment) -> Reported:
    record = payment.as_it_stands()
    whole_minor = payment.money.amount_minor if payment.money and payment.is_money else record.amount_minor
    return Reported(record, whole_minor if record.status == REVERSED else whole_minor - record.amount_minor)


def _joined(own: Reported, other: Reported) -> Reported:
    """What either side says has been undone, is."""
    record, reversed_minor = own.record, own.reversed_minor
    if record.status in MONEY_STATUSES:
        whole_minor = record.amount_minor + reversed_minor
        if other.record.status not in MONEY_STATUSES:
            record = replace(record, status=other.record.status, amount_minor=whole_minor)
            reversed_minor = whole_minor * (record.status == REVERSED)
        else:
            reversed_minor = min(whole_minor, max(reversed_minor, other.reversed_minor))
            record = replace(record, amount_minor=whole_minor - reversed_minor)
    named = replace(record.counterparty or Counterparty(""), customer=other.record.customer)
    return Reported(replace(record, counterparty=named), reversed_minor, other.record)
