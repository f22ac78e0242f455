"""Stores what a file says of parties, and shows what is stored."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from typing import Any

import msgspec

from speculapro.base.errors import require_filter_in
from speculapro.records.entities import PARTY_KINDS
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.book import Details, Update
from speculapro.workspace.parties.designations import spelled
from speculapro.workspace.parties.lookup import read_stored

SQL = load_queries(__file__)
_PARTIES_PER_STEP = 2000


class ListedParty(msgspec.Struct, kw_only=True):
    kind: str
    ref: str
    name: str
    is_placeholder: bool
    risk_rating: str
    kyc_level: str
    opened_at: datetime | None
    designations: list[str]
    attributes: dict[str, Any]
    first_seen_at: datetime | None


class PartyFilter(msgspec.Struct, kw_only=True):
    kind: str | None = None


class Imported(msgspec.Struct):
    new: int = 0
    filled_in: int = 0  # placeholders until now
    changed: int = 0
    unchanged: int = 0


async def import_parties(by: Requester, updates: Iterable[Update]) -> Imported:
    """All or none. Workers see the result from their next batch."""
    by.require("write_rules")
    counts = Imported()
    # The order in which workers lock the same rows.
    ordered = sorted(updates, key=lambda update: (update.kind, update.ref))
    async with by.transaction():
        await by.execute(SQL["take_turn"])
        for kind, group in groupby(ordered, lambda update: update.kind):
            of_kind = list(group)
            for start in range(0, len(of_kind), _PARTIES_PER_STEP):
                await _store(by, kind, of_kind[start : start + _PARTIES_PER_STEP], counts)
        if counts.unchanged < len(ordered):
            has_counterparties = any(update.kind == "counterparty" for update in ordered)
            await by.execute(SQL["advance"], has_counterparties=has_counterparties)
    return counts


async def _store(by: Requester, kind: str, updates: list[Update], counts: Imported) -> None:
    stored = await read_stored(by.conn, by.workspace, kind, [update.ref for update in updates])
    before, after = {}, {}
    for update in updates:
        old = stored[update.ref][1] if update.ref in stored else None
        new = update.applied_to(old)
        if old is None:
            counts.filled_in += update.ref in stored
            counts.new += update.ref not in stored
        elif as_json(old) == as_json(new):  # as text, since to Python true and 1 are equal
            counts.unchanged += 1
            continue
        else:
            counts.changed += 1
            before[update.ref] = old
        after[update.ref] = new
    if after:
        await by.execute(SQL["store"], kind=kind, details=as_json(after))
        await audit.record(by, "party.import", kind, before or None, after)


def list_parties(by: Requester, wanted: PartyFilter) -> Listing[ListedParty]:
    require_filter_in(PARTY_KINDS, kind=wanted.kind)

    def party(details: object, **columns: Any) -> ListedParty:
        return listed_party(details=msgspec.convert(details, Details | None), **columns)

    return by.listing(party, SQL["list"], ("kind", "ref"), wanted)


def listed_party(kind: str, ref: str, first_seen_at: datetime | None, details: Details | None) -> ListedParty:
    known = details or Details()
    return ListedParty(
        kind=kind,
        ref=ref,
        name=known.label or ref,
        is_placeholder=details is None,
        risk_rating=known.risk_rating,
        kyc_level=known.kyc_level,
        opened_at=known.opened_at,
        designations=list(map(spelled, known.designations)),
        attributes=known.attributes,
        first_seen_at=first_seen_at,
    )
