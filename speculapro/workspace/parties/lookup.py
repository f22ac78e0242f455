"""Looks up a batch's parties in PostgreSQL, creating placeholders for those never seen."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import UUID

import msgspec

from speculapro.records.entities import PARTY_KINDS
from speculapro.records.model import Record, Workspace
from speculapro.records.party import Parties
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.parties.book import (
    Details,
    PartyBook,
    broader_refs,
    make_party,
    most_specific,
    sightings,
)
from speculapro.workspace.parties.links import NEVER_SEEN, PartyKey, Sighted, join, links_of

SQL = load_queries(__file__)
MAX_CACHED_PARTIES = 100_000
# Imports are noticed at once. This bounds only how long another worker's earlier sighting goes unseen.
_CACHE_LIFE = timedelta(seconds=60)

StoredParty = tuple[datetime | None, Details | None]
_NOT_STORED: StoredParty = (None, None)
_decode_stored = msgspec.json.Decoder(dict[str, StoredParty]).decode


class Imports(NamedTuple):
    """How far a workspace's parties have been imported."""

    revision: int
    has_counterparties: bool


class _Known:
    """One workspace's parties, each with its first sighting, as of one import."""

    def __init__(self, revision: int, now: datetime) -> None:
        self.revision = revision
        self.valid_until = now + _CACHE_LIFE
        self.by_kind: dict[str, dict[str, Sighted]] = {kind: {} for kind in PARTY_KINDS}

    def keep(self, kind: str, parties: dict[str, tuple[datetime, Details | None]], now: datetime) -> int:
        """Returns how many are new here."""
        cached = self.by_kind[kind]
        before = len(cached)
        for ref, (first_seen, details) in parties.items():
            cached[ref] = first_seen, make_party(details, first_seen, now)
            if details and details.designations and (change := details.next_change(now)):
                self.valid_until = min(self.valid_until, change)
        return len(cached) - before


class PartyCache:
    """Spares a worker from reading the same parties batch after batch. Use it outside transactions."""

    def __init__(self, capacity: int = MAX_CACHED_PARTIES) -> None:
        self._capacity = capacity
        self._workspaces: dict[UUID, _Known] = {}
        self._added = 0

    def current(self, workspace: Workspace, revision: int, now: datetime) -> _Known:
        if self._added > self._capacity:
            self._workspaces.clear()
            self._added = 0
        known = self._workspaces.get(workspace.id)
        if known is None or known.revision != revision or now >= known.valid_until:
            self._added -= sum(map(len, known.by_kind.values())) if known else 0
            known = self._workspaces[workspace.id] = _Known(revision, now)
        return known

    def count(self, added: int) -> None:
        self._added += added


async def look_up(
    conn: Connection,
    workspace: Workspace,
    records: Sequence[Record],
    cache: PartyCache | None = None,
    *,
    now: datetime | None = None,
    kinds: Collection[str] = PARTY_KINDS,
    imports: Imports | None = None,
) -> Parties:
    """The records' parties, with the designations in force now. Give `imports` if you have just read it."""
    now, cache = now or datetime.now(UTC), cache or PartyCache()
    if imports is None:
        [row] = await (await conn.execute(SQL["revision"], {"workspace": workspace.id})).fetchall()
        imports = Imports(*row)
    known = cache.current(workspace, imports.revision, now)
    found = {}
    for kind, seen in sightings(records, kinds).items():
        cached = known.by_kind[kind]
        if due := {ref: at for ref, at in seen.items() if ref not in cached or at < cached[ref][0]}:
            stored = await _read_or_create(conn, workspace, kind, due)
            if kind == "counterparty" and imports.has_counterparties:
                await _fill_from_broader(conn, workspace, records, stored)
            cache.count(known.keep(kind, stored, now))
        found[kind] = {ref: cached[ref][1] for ref in seen}
    links = links_of(workspace, records, found, imports.has_counterparties)
    others = {other for link in links for other in link.others}
    cache.count(await _peek(conn, workspace, known, others, now))
    return join(workspace, found, links, {(kind, ref): known.by_kind[kind][ref] for kind, ref in others})


async def _peek(
    conn: Connection, workspace: Workspace, known: _Known, parties: set[PartyKey], now: datetime
) -> int:
    """Reads parties that the records need not name, and creates none. Returns how many are new to `known`."""
    due: dict[str, list[str]] = {}
    for kind, ref in parties:
        cached = known.by_kind[kind].get(ref)
        # A stranger's number may have become a customer since, by a record on another worker's partition.
        may_be_ours = workspace.wallets and kind == "customer"
        if not cached or (may_be_ours and cached[0] == NEVER_SEEN and cached[1].is_placeholder):
            due.setdefault(kind, []).append(ref)
    added = 0
    for kind, refs in due.items():
        stored = dict.fromkeys(refs, _NOT_STORED) | await read_stored(conn, workspace, kind, refs)
        added += known.keep(kind, {ref: (at or NEVER_SEEN, each) for ref, (at, each) in stored.items()}, now)
    return added


async def _read_or_create(
    conn: Connection, workspace: Workspace, kind: str, seen: dict[str, datetime]
) -> dict[str, tuple[datetime, Details | None]]:
    stored = await read_stored(conn, workspace, kind, list(seen))
    parties, earlier = {}, {}
    for ref, at in seen.items():
        first_seen, details = stored.get(ref, _NOT_STORED)
        if first_seen is None or at < first_seen:
            first_seen = earlier[ref] = at
        parties[ref] = first_seen, details
    if earlier:
        await rows.execute(conn, workspace.id, SQL["note_sightings"], kind=kind, seen=as_json(earlier))
    return parties


async def _fill_from_broader(
    conn: Connection,
    workspace: Workspace,
    records: Sequence[Record],
    parties: dict[str, tuple[datetime, Details | None]],
) -> None:
    counterparties = {r.counterparty.fingerprint: r.counterparty for r in records if r.counterparty}
    broader = {ref: broader_refs(workspace, counterparties[ref]) for ref in parties}
    wanted = list({ref for refs in broader.values() for ref in refs})
    stored = await read_stored(conn, workspace, "counterparty", wanted)
    for ref, refs in broader.items():
        first_seen, own = parties[ref]
        parties[ref] = first_seen, most_specific([own, *(stored.get(each, _NOT_STORED)[1] for each in refs)])


async def read_stored(
    conn: Connection, workspace: Workspace, kind: str, refs: list[str]
) -> dict[str, StoredParty]:
    """The first sighting and details of those parties that exist."""
    params = {"workspace": workspace.id, "kind": kind, "refs": as_json(refs)}
    # Planned each time: a plan made while the table was small would scan it for every party.
    [(stored,)] = await (await conn.execute(SQL["read"], params, prepare=False)).fetchall()
    return _decode_stored(stored or "{}")


async def imported_customers(conn: Connection, workspace: Workspace) -> list[str]:
    return await rows.fetch_all(conn, workspace.id, lambda ref: ref, SQL["imported_customers"])


async def load_party_book(conn: Connection, workspace: Workspace) -> PartyBook:
    """All of a workspace's parties, for a backtest, which must not create any."""
    book = PartyBook(workspace)
    async for row in Listing(conn, workspace.id, rows.untyped, SQL["all"], ("kind", "ref")):
        details = msgspec.convert(row["details"], Details | None)
        book.add_stored(row["kind"], row["ref"], row["first_seen_at"], details)
    return book
