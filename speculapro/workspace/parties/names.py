"""What people call a party, and which party they mean."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from speculapro.base.errors import Action, Conflict, NotFound, require_one_of
from speculapro.base.text import checked_text
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.fingerprint import identifier_key
from speculapro.records.model import Counterparty
from speculapro.records.wallets import reference_in
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import Details, broader_refs
from speculapro.workspace.parties.links import PartyKey as PartyKey

SQL = load_queries(__file__)
MAX_NAMESAKES = 50


class NamedParty(msgspec.Struct):
    kind: str
    ref: str
    display_name: str


class KnownParty(msgspec.Struct):
    kind: str
    ref: str
    first_seen_at: datetime | None
    details: Details | None
    given: Counterparty | None  # as its records name it
    identifier: str  # a counterparty's, from its records or else from its import
    owner: Details | None = None  # an account's, if it has just one; or the customer that a counterparty is

    @property
    def display_name(self) -> str:
        name = (self.given and self.given.name) or _imported_name(self.details)
        if name and self.identifier:
            return f"{name} ({self.identifier})"
        if not name and (owner := _imported_name(self.owner)):
            return f"{owner} ({self.identifier or self.ref})"
        return name or (self.details and self.details.label) or self.identifier or self.ref

    @property
    def named(self) -> NamedParty:
        return NamedParty(self.kind, self.ref, self.display_name)


def _imported_name(details: Details | None) -> str:
    return next(iter(details.names), "") if details else ""


async def known_parties(by: Requester, parties: Iterable[PartyKey]) -> list[KnownParty]:
    """Those that a record, an import, an alert or a case has named, once each and in the order given."""

    def party(
        ref: str,
        details: Any,
        recorded: list[str] | None,
        imported: list[str] | None,
        owners: list[Any] | None,
        **columns: Any,
    ) -> KnownParty:
        given = Counterparty(ref, *recorded) if recorded and any(recorded) else None
        return KnownParty(
            ref=ref,
            details=msgspec.convert(details, Details | None),
            given=given,
            identifier=given.identifier if given else (imported or [""])[0],
            owner=msgspec.convert(owners[0], Details | None) if owners and len(owners) == 1 else None,
            **columns,
        )

    wanted = [{"kind": kind, "ref": ref} for kind, ref in dict.fromkeys(parties)]
    if not wanted:
        return []
    return await by.fetch_all(party, SQL["known"], wanted=as_json(wanted), wallets=by.workspace.wallets)


async def display_names(by: Requester, parties: Iterable[PartyKey]) -> dict[PartyKey, str]:
    """A name for each, in one query. A party that has none goes by its reference."""
    names = {(kind, ref): ref for kind, ref in parties}
    for _, ref in names:
        checked_text("ref", ref)
    return names | {(each.kind, each.ref): each.display_name for each in await known_parties(by, names)}


async def counterparties_with(by: Requester, identifier: str) -> list[KnownParty]:
    """Those that have this identifier, in whatever spelling."""
    country = by.workspace.country
    key = identifier_key(identifier, country)
    similar = await by.fetch_all(
        lambda ref: ("counterparty", ref), SQL["similar"], written=identifier, key=key, most=MAX_NAMESAKES
    )
    found = await known_parties(by, similar)
    return [each for each in found if key and identifier_key(each.identifier, country) == key]


async def resolve(by: Requester, kind: str, ref: str) -> KnownParty:
    """The party with this reference, or the one counterparty with this identifier."""
    require_one_of(PARTY_KINDS, kind=kind)
    ref = reference_in(by.workspace, checked_text("ref", ref))
    found = await known_parties(by, [(kind, ref)])
    if kind == "counterparty" and not found:
        found = await counterparties_with(by, ref)
        # An import that only stands for a counterparty of the records is not a second one.
        standing_in = {
            each for party in found if party.given for each in broader_refs(by.workspace, party.given)
        }
        found = [party for party in found if party.given or party.ref not in standing_in]
    if not found:
        raise NotFound(f"{by.workspace.name} has no {kind} {ref[:100]!r}; try ", Action("parties find"))
    if len(found) > 1:
        choices = "; ".join(f"{party.ref} for {party.display_name}" for party in found)
        raise Conflict(f"several counterparties have the identifier {ref!r}; give one of: {choices}")
    return found[0]
