"""Fills a profile's templates for one report: its head, and each payment with its two sides."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from speculapro.base.errors import Invalid
from speculapro.records.model import Counterparty
from speculapro.reports.goaml import facts
from speculapro.reports.goaml.facts import Reported
from speculapro.reports.goaml.profile import Element, Profile
from speculapro.reports.goaml.transfers import possible_customer
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.links import PartyKey
from speculapro.workspace.parties.names import KnownParty, known_parties
from speculapro.workspace.parties.profile import as_rules_read

_UNPREFIXED = (
    "t_conductor",
    "conductor_is_suspected",
)  # every other element of a side starts with from_ or to_


class _End(NamedTuple):
    party: PartyKey
    account: str = ""
    given: Counterparty | None = None


class Assembly:
    def __init__(self, by: Requester, profile: Profile, report: dict[str, Any]) -> None:
        self._by = by
        self._profile = profile
        self._facts = facts.BLANK | {"report": facts.BLANK["report"] | report}
        self._known: dict[PartyKey, KnownParty] = {}
        self._now = datetime.now(UTC)
        self.customers: set[str] = set()  # whom the report names

    async def load(self, payments: list[Reported], *more: PartyKey) -> None:
        keys = list(more)
        for each in payments:
            record, other = each.record, each.record.counterparty
            keys += [
                ("customer", record.customer),
                ("account", record.account),
                ("account", each.other_account),
            ]
            if other:
                keys += [
                    ("counterparty", other.fingerprint),
                    ("customer", possible_customer(self._by, other)),
                ]
        for party in await known_parties(self._by, [key for key in keys if key[1]]):
            party.details = await as_rules_read(self._by, party)
            self._known[party.kind, party.ref] = party

    def report(self, kind: str, payments: list[Reported], subject: PartyKey | None = None) -> Element:
        """Without payments, it is a report of activity by its subject."""
        children = [*self._filled(kind, {}, "the report"), *map(self._transaction, payments)]
        if subject and not payments:
            own, owner = self._about(_End(subject))
            party = Element.holding("report_party", owner, self._filled("subject", own, owner))
            parties = Element("report_parties", owner, children=[party])
            children.append(Element("activity", owner, children=[parties]))
        return Element("report", "the report", children=children)

    def _filled(self, section: str, own: dict[str, Any], owner: str) -> list[Element]:
        if section not in self._profile.templates:
            raise Invalid(f"this report needs the profile's section {section}, which it lacks")
        return self._profile.templates[section](self._facts | own, owner)

    def _transaction(self, payment: Reported) -> Element:
        record, other = payment.record, payment.record.counterparty
        ours = theirs = _End(("customer", record.customer), record.account)
        customer = possible_customer(self._by, other)
        if other and (other.customer or ("customer", customer) in self._known):
            theirs = _End(
                ("customer", customer), payment.other_account or customer * self._by.workspace.wallets
            )
        elif other:
            theirs = _End(("counterparty", other.fingerprint), given=other)
        own, owner = {"txn": facts.of_payment(self._by.workspace, payment)}, f"payment {record.external_id}"
        ends = zip(
            ("from", "to"), (theirs, ours) if record.direction == "in" else (ours, theirs), strict=True
        )
        sides = [self._side(side, end, own) for side, end in ends]
        return Element("transaction", owner, children=[*self._filled("transaction", own, owner), *sides])

    def _side(self, side: str, end: _End, own: dict[str, Any]) -> Element:
        is_client, (about, owner) = end.party[0] == "customer", self._about(end)
        children = self._filled("client" if is_client else "other", own | about | {"side": side}, owner)
        for each in children:
            each.name = each.name if each.name in _UNPREFIXED else f"{side}_{each.name}"
        return Element(f"t_{side}{'_my_client' * is_client}", owner, children=children)

    def _about(self, end: _End) -> tuple[dict[str, Any], str]:
        """Its facts, and what to call it in a list of faults."""
        (kind, ref), party = end.party, self._party(*end.party, end.given)
        self.customers.update([ref] if kind == "customer" else [])
        label = (party["identifier"] or party["name"] or ref) if kind == "counterparty" else ref
        name = f" ({party['name']})" if party["name"] not in ("", label) else ""
        account = self._party("account", end.account, None) if end.account else facts.BLANK["account"]
        return {"party": party, "account": account}, f"{kind} {label}{name}"

    def _party(self, kind: str, ref: str, given: Counterparty | None) -> dict[str, Any]:
        known = self._known.get((kind, ref))
        details, given = (known.details, given or known.given) if known else (None, given)
        return facts.of_party(self._by.workspace, kind, ref, details, given, self._now)
