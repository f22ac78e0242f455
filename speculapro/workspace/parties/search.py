"""Finds parties by reference, name or phone number."""

from datetime import date

import msgspec

from speculapro.base.text import checked_text
from speculapro.records.wallets import is_wallet, reference_in, started_number
from speculapro.services.postgres.listing import Either
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import Details
from speculapro.workspace.parties.links import same_wallet
from speculapro.workspace.parties.names import KnownParty, NamedParty, known_parties

MAX_FOUND = 20
MAX_SEARCH_CHARS = 256
_MAX_TERMS = 100  # more than MAX_FOUND, because one party can match by several

SQL = load_queries(__file__)
# A listing's condition: its `subject` is one that `find_parties` would find with no limit, or its account.
SUBJECT_MATCHES = Either(SQL["candidates"], SQL["among_matches"], SQL["is_match"])


class FoundParty(NamedParty):
    """With what tells namesakes apart."""

    segment: str
    birth_date: date | None
    nationality: str


class FoundParties(msgspec.Struct):
    parties: list[FoundParty]  # by reference first, then by phone number, identifier and name
    has_more: bool


async def find_parties(by: Requester, text: str) -> FoundParties:
    workspace, matches = by.workspace, []
    text = reference_in(workspace, checked_text("text", text, MAX_SEARCH_CHARS))
    for spelling in filter(None, (text, started_number(workspace, text))):
        matches += await by.fetch_all(
            lambda kind, ref: (kind, ref),
            "SELECT kind, ref FROM matching_parties(%(workspace)s, %(text)s, %(most)s)",
            text=spelling,
            most=_MAX_TERMS,
        )
    distinct = list(dict.fromkeys(matches))
    # One of our wallets is listed once, as the customer.
    wallets = [ref for kind, ref in distinct if kind == "customer" and is_wallet(workspace, ref)]
    twins = {twin for ref in wallets for twin in same_wallet(workspace, "customer", ref)}
    distinct = [party for party in distinct if party not in twins]
    found = await known_parties(by, distinct[:MAX_FOUND])
    return FoundParties(list(map(_found, found)), len(distinct) > MAX_FOUND or len(matches) >= _MAX_TERMS)


def _found(party: KnownParty) -> FoundParty:
    known = party.details or party.owner or Details()
    return FoundParty(
        party.kind, party.ref, party.display_name, known.segment, known.birth_date, known.nationality
    )
