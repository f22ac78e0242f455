"""Who paid whom in a pattern's hit, from only what the hit recorded."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from speculapro.casework.hits import HitTransaction, StoredHit
from speculapro.casework.subjects import Subject
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.names import known_parties

MAX_BRANCHES = 12  # on one side of a fan


class PathParty(msgspec.Struct):
    kind: str  # customer or counterparty
    ref: str
    label: str  # a customer's reference; a counterparty's identifier, or else its name
    name: str = ""  # a counterparty's on the record, or a customer's as imported
    has_profile: bool = False  # it has none if only other parties' records name it as a customer

    @property
    def key(self) -> Subject:
        return self.kind, self.ref


class Step(msgspec.Struct):
    payer: PathParty
    payee: PathParty
    amount: Decimal  # in the base currency, as the search saw it
    occurred_at: datetime
    external_id: str


class Branch(NamedTuple):
    """One party of a fan, or all the smallest together."""

    party: PathParty | None
    label: str
    received: list[Step]
    paid: list[Step]


class Path(msgspec.Struct):
    shape: str
    subject: PathParty
    payments: int  # more than its steps, if the hit kept only the latest
    steps: list[Step]  # in the order that the money moved

    @property
    def is_fan(self) -> bool:
        return self.shape in ("gather_scatter", "scatter_gather")

    @property
    def own_steps(self) -> list[Step]:
        return [step for step in self.steps if step.payer.key == self.subject.key]

    @property
    def other_steps(self) -> list[Step]:
        return [step for step in self.steps if step.payer.key != self.subject.key]

    @property
    def parties(self) -> list[PathParty]:
        return [self.subject, *(party for step in self.steps for party in (step.payer, step.payee))]


def total(steps: Iterable[Step]) -> Decimal:
    return sum((step.amount for step in steps), Decimal(0))


def ends_of(transaction: HitTransaction) -> tuple[PathParty | None, PathParty | None]:
    """Its payer and its payee. An account event, or an internal payment, has its customer first."""
    customer, given = transaction.transaction["customer"], transaction.transaction["counterparty"]
    own, other = PathParty("customer", customer, customer), None
    if given and (ours := given.get("customer")):
        other = PathParty("customer", ours, ours)
    elif given and given["fingerprint"]:
        label = given["identifier"] or given["name"] or given["fingerprint"]
        other = PathParty("counterparty", given["fingerprint"], label, given["name"])
    return (other, own) if transaction.direction == "in" else (own, other)


def path_through(
    shape: str, subject: Subject, transactions: Sequence[HitTransaction], inputs: Mapping[str, Any]
) -> Path | None:
    """None if the transactions do not say who paid whom."""
    steps = []
    for each in transactions:
        payer, payee = ends_of(each)
        if not (payer and payee):
            return None
        steps.append(Step(payer, payee, each.amount, each.occurred_at, each.external_id))
    own = next((step.payer for step in steps if step.payer.key == subject), None)
    return Path(shape, own, inputs.get("payments", len(steps)), steps) if own else None


def path_in(rule: Mapping[str, Any], hit: StoredHit) -> Path | None:
    """Only the rule says whether it has one: a query may name its columns as a pattern does."""
    if "pattern" not in rule:
        return None
    subject = hit.subject_type, hit.subject
    return path_through(rule["pattern"]["shape"], subject, hit.transactions, hit.inputs)


async def add_names(by: Requester, parties: Sequence[PathParty]) -> None:
    known = {(each.kind, each.ref): each for each in await known_parties(by, (each.key for each in parties))}
    for party in parties:
        party.has_profile = party.key in known
        if party.has_profile and party.kind == "customer" and known[party.key].display_name != party.ref:
            party.name = known[party.key].display_name


def branches(received: Iterable[Step] = (), paid: Iterable[Step] = ()) -> list[Branch]:
    """The payees of some steps and the payers of others, largest first. The smallest are folded into one."""
    sides: dict[Subject, tuple[list[Step], list[Step]]] = defaultdict(lambda: ([], []))
    for step in received:
        sides[step.payee.key][0].append(step)
    for step in paid:
        sides[step.payer.key][1].append(step)
    found = []
    for got, gave in sides.values():
        party = got[0].payee if got else gave[0].payer
        found.append(Branch(party, party.label, got, gave))
    found.sort(key=lambda each: -max(total(each.received), total(each.paid)))
    if len(found) <= MAX_BRANCHES:
        return found
    rest = found[MAX_BRANCHES - 1 :]
    got, gave = [s for each in rest for s in each.received], [s for each in rest for s in each.paid]
    return [*found[: MAX_BRANCHES - 1], Branch(None, f"and {len(rest):,} more", got, gave)]
