"""Who a party is, and which other parties it is tied to."""

from datetime import UTC, date, datetime

import msgspec

from speculapro.records.model import Counterparty
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import Details, broader_refs, make_party, most_specific
from speculapro.workspace.parties.links import behind_counterparty, joined, same_wallet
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
    source: str  # empty if its import named none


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
    ours: list[
        NamedParty
    ]  # the customer that its records name, and any party whose reference is its identifier
    same_identifier: list[NamedParty]  # other counterparties, under another name or provider


async def show_party(by: Requester, kind: str, ref: str) -> Profile:
    party = await resolve(by, kind, ref)
    details = await as_rules_read(by, party)
    first, last = await stored_span(by, party)
    first_seen_at = min(filter(None, (first, party.first_seen_at)), default=None)
    linked = await linked_parties(by, party)
    ours, namesakes = [], []
    if party.identifier:
        named = [("customer", party.given.customer)] if party.given and party.given.customer else []
        ours = await known_parties(
            by, [*named, ("customer", party.identifier), ("account", party.identifier)]
        )
        namesakes = await counterparties_with(by, party.identifier)
    now = datetime.now(UTC)
    return Profile(
        **msgspec.structs.asdict(listed_party(kind, party.ref, first_seen_at, details)),
        display_name=party.display_name,
        last_seen_at=last,
        designation_periods=[
            ShownDesignation(each.name, each.starts_at, each.ends_at, each.in_force(now), each.source)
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


async def as_rules_read(by: Requester, party: KnownParty) -> Details | None:
    """With what was imported under its identifier alone, or under another kind that it also is."""
    workspace, details = by.workspace, party.details
    if party.kind == "counterparty":
        refs = broader_refs(workspace, party.given) if party.given else []
        broader = await known_parties(by, [(party.kind, ref) for ref in refs])
        details = most_specific([details, *(each.details for each in broader)])
        same = behind_counterparty(workspace, party.given or Counterparty(party.ref, party.identifier))
    else:
        same = same_wallet(workspace, party.kind, party.ref)
    for other in await known_parties(by, same):
        if other.details:
            details = _with(by, details or Details(), other.details)
    return details


def _with(by: Requester, own: Details, other: Details) -> Details:
    now = datetime.now(UTC)
    whole = joined(by.workspace, make_party(own, now, now), make_party(other, now, now))
    texts = ("name", "segment", "nationality", "risk_rating", "kyc_level", "attributes")
    return msgspec.structs.replace(
        own,
        **{name: getattr(whole, name) for name in texts},
        birth_date=date.fromisoformat(whole.birth_date) if whole.birth_date else None,
        opened_at=whole.known_since if whole.known_since != now else None,
        designations=list(dict.fromkeys(own.designations + other.designations)),
    )


async def linked_parties(by: Requester, party: KnownParty) -> list[NamedParty]:
    """A customer's accounts, or an account's owners."""
    if party.kind not in ("customer", "account"):
        return []
    query = SQL["accounts" if party.kind == "customer" else "owners"]
    keys = await by.fetch_all(lambda kind, ref: (kind, ref), query, ref=party.ref, most=MAX_LINKED + 1)
    return [each.named for each in await known_parties(by, keys)]
