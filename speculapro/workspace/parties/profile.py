"""Who a party is, and which other parties it is tied to."""

from datetime import UTC, datetime

import msgspec

from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import Details, broader_refs
from speculapro.workspace.parties.names import (
    KnownParty,
    NamedParty,
    counterparties_with,
    known_parties,
    resolve,
)
from speculapro.workspace.parties.party_import import ListedParty, listed_party

SQL = load_queries(__file__)
MAX_LINKED = 50


class ShownDesignation(msgspec.Struct):
    name: str
    starts_at: datetime | None
    ends_at: datetime | None
    in_force: bool


class Profile(ListedParty, kw_only=True):
    display_name: str
    last_seen_at: datetime | None  # its newest stored record
    designation_periods: list[ShownDesignation]
    accounts: list[NamedParty]  # a customer's
    owners: list[NamedParty]  # an account's
    has_more_linked: bool  # accounts or owners
    # The rest are a counterparty's.
    identifier: str
    provider: str
    ours: list[NamedParty]  # the customer or account whose reference is its identifier
    same_identifier: list[NamedParty]  # other counterparties, under another name or provider


async def show_party(by: Requester, kind: str, ref: str) -> Profile:
    party = await resolve(by, kind, ref)
    details = party.details or await _broader_details(by, party)
    first, last = await stored_span(by, party)
    first_seen_at = min(filter(None, (first, party.first_seen_at)), default=None)
    linked = await _linked(by, party)
    ours, namesakes = [], []
    if party.identifier:
        ours = await known_parties(by, [("customer", party.identifier), ("account", party.identifier)])
        namesakes = await counterparties_with(by, party.identifier)
    now = datetime.now(UTC)
    return Profile(
        **msgspec.structs.asdict(listed_party(kind, party.ref, first_seen_at, details)),
        display_name=party.display_name,
        last_seen_at=last,
        designation_periods=[
            ShownDesignation(each.name, each.starts_at, each.ends_at, each.in_force(now))
            for each in (details.designations if details else ())
        ],
        accounts=linked[:MAX_LINKED] if kind == "customer" else [],
        owners=linked[:MAX_LINKED] if kind == "account" else [],
        has_more_linked=len(linked) > MAX_LINKED,
        identifier=party.identifier,
        provider=party.given.provider if party.given else "",
        ours=[each.named for each in ours],
        same_identifier=[each.named for each in namesakes if each.ref != party.ref],
    )


async def stored_span(by: Requester, party: KnownParty) -> tuple[datetime | None, datetime | None]:
    """The times of its oldest and newest stored records."""
    query = SQL["span"].replace("{kind}", party.kind)
    [span] = await by.fetch_all(lambda oldest, newest: (oldest, newest), query, ref=party.ref)
    return span


async def _broader_details(by: Requester, party: KnownParty) -> Details | None:
    """What rules read of a counterparty that was imported by its identifier alone."""
    refs = broader_refs(by.workspace, party.given) if party.given else []
    broader = await known_parties(by, [(party.kind, ref) for ref in refs])
    return next((each.details for each in broader if each.details), None)


async def _linked(by: Requester, party: KnownParty) -> list[NamedParty]:
    if party.kind not in ("customer", "account"):
        return []
    query = SQL["accounts" if party.kind == "customer" else "owners"]
    keys = await by.fetch_all(lambda kind, ref: (kind, ref), query, ref=party.ref, most=MAX_LINKED + 1)
    return [each.named for each in await known_parties(by, keys)]
