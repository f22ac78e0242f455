"""Finds parties by reference, name or phone number."""

import msgspec

from speculapro.base.text import checked_text
from speculapro.services.postgres.listing import Either
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.names import NamedParty, known_parties

MAX_FOUND = 20
MAX_SEARCH_CHARS = 256
_MAX_TERMS = 100  # more than MAX_FOUND, because one party can match by several

SQL = load_queries(__file__)
# A listing's condition: its `subject` is one that `find_parties` would find with no limit, or its account.
SUBJECT_MATCHES = Either(SQL["candidates"], SQL["among_matches"], SQL["is_match"])


class FoundParties(msgspec.Struct):
    parties: list[NamedParty]  # by reference first, then by phone number, identifier and name
    has_more: bool


async def find_parties(by: Requester, text: str) -> FoundParties:
    matches = await by.fetch_all(
        lambda kind, ref: (kind, ref),
        "SELECT kind, ref FROM matching_parties(%(workspace)s, %(text)s, %(most)s)",
        text=checked_text("text", text, MAX_SEARCH_CHARS),
        most=_MAX_TERMS,
    )
    distinct = list(dict.fromkeys(matches))
    found = await known_parties(by, distinct[:MAX_FOUND])
    return FoundParties(
        [party.named for party in found], len(distinct) > MAX_FOUND or len(matches) >= _MAX_TERMS
    )
