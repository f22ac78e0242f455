"""Looks up a batch's parties in PostgreSQL, creating placeholders for those never seen."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import UUID

import msgspec

from speculapro.records.entities import PARTY_KINDS
from speculapro.records.model import Record, Workspace
from speculapro.records.party import Parties, Party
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
from speculapro.workspace.parties.links import NEVER_SEEN, Link, Sighted, join, links_of

SQL = load_queries(__file__)
MAX_CACHED_PARTIES = 100_000
# Imports are noticed at once. This bounds only how long another worker's earlier sighting goes unseen.
_CACHE_LIFE = timedelta(seconds=60)

StoredParty = tuple[datetime | None, Details | None]
_NOT_STORED: StoredParty = (None, None)
_decode_stored = msgspec.json.Decoder(list[dict[str, StoredParty] | None]).decode
_Kind = tuple[UUID, str]  # of party, in one workspace
_Met = dict[str, tuple[datetime, Details | None]]


class Imports(NamedTuple):
    """How far a workspace's parties have been imported."""

    revision: int
    has_counterparties: bool


class Asked(NamedTuple):
    workspace: Workspace
    records: Sequence[Record]
    imports: Imports


class _Known:
    """One workspace's parties, each with its first sighting, as of one import."""

    def __init__(self, revision: int, now: datetime) -> None:
        self.revision = revision
        self.valid_until = now + _CACHE_LIFE
        self.by_kind: dict[str, dict[str, Sighted]] = {kind: {} for kind in PARTY_KINDS}

    def parties(self, kind: str, refs: Iterable[str]) -> dict[str, Party]:
        cached = self.by_kind[kind]
        return {ref: cached[ref][1] for ref in refs}

    def joined(self, workspace: Workspace, found: Parties, links: list[Link]) -> Parties:
        others = {(kind, ref): self.by_kind[kind][ref] for link in links for kind, ref in link.others}
        return join(workspace, found, links, others)

    def keep(self, kind: str, parties: _Met, now: datetime) -> int:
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
    read_only: bool = False,
) -> Parties:
    """The records' parties, with the designations in force now. Give `imports` if you have just read it."""
    asked = Asked(workspace, records, imports or (await imports_of(conn, [workspace]))[workspace.id])
    return (await look_up_each(conn, [asked], cache or PartyCache(), now, kinds, read_only))[0]


async def look_up_each(
    conn: Connection,
    asked: Sequence[Asked],
    cache: PartyCache,
    now: datetime | None = None,
    kinds: Collection[str] = PARTY_KINDS,
    read_only: bool = False,
) -> list[Parties]:
    """For different workspaces, which share each query."""
    now = now or datetime.now(UTC)
    known = {each.workspace.id: cache.current(each.workspace, each.imports.revision, now) for each in asked}
    seen = {each.workspace.id: sightings(each.records, kinds) for each in asked}
    due = {
        (workspace_id, kind): _unknown_or_earlier(own, known[workspace_id].by_kind[kind])
        for workspace_id, by_kind in seen.items()
        for kind, own in by_kind.items()
    }
    met = await _sighted(conn, due, read_only)
    await _fill_from_broader(conn, asked, met)
    for (workspace_id, kind), parties in met.items():
        cache.count(known[workspace_id].keep(kind, parties, now))
    linked = []
    for workspace, records, imports in asked:
        found = {kind: known[workspace.id].parties(kind, refs) for kind, refs in seen[workspace.id].items()}
        linked.append((workspace, found, links_of(workspace, records, found, imports.has_counterparties)))
    cache.count(await _peek(conn, known, {workspace: links for workspace, _, links in linked}, now))
    return [known[workspace.id].joined(workspace, found, links) for workspace, found, links in linked]


async def imports_of(conn: Connection, workspaces: Iterable[Workspace]) -> dict[UUID, Imports]:
    cursor = await conn.execute(SQL["revisions"], [[workspace.id for workspace in workspaces]])
    return {workspace_id: Imports(*rest) for workspace_id, *rest in await cursor.fetchall()}


def _unknown_or_earlier(seen: dict[str, datetime], cached: dict[str, Sighted]) -> dict[str, datetime]:
    return {ref: at for ref, at in seen.items() if (known := cached.get(ref)) is None or at < known[0]}


async def _peek(
    conn: Connection, known: dict[UUID, _Known], links: dict[Workspace, list[Link]], now: datetime
) -> int:
    """Reads parties that the records need not name, and creates none. Returns how many are new to `known`."""
    due: dict[_Kind, list[str]] = {}
    for workspace, own in links.items():
        for kind, ref in {other for link in own for other in link.others}:
            cached = known[workspace.id].by_kind[kind].get(ref)
            # A stranger's number may have become a customer since, by a record on another worker's partition.
            may_be_ours = workspace.wallets and kind == "customer"
            if not cached or (may_be_ours and cached[0] == NEVER_SEEN and cached[1].is_placeholder):
                due.setdefault((workspace.id, kind), []).append(ref)
    added = 0
    for (workspace_id, kind), found in (await _read(conn, due)).items():
        stored = dict.fromkeys(due[workspace_id, kind], _NOT_STORED) | found
        parties = {ref: (at or NEVER_SEEN, each) for ref, (at, each) in stored.items()}
        added += known[workspace_id].keep(kind, parties, now)
    return added


async def _sighted(
    conn: Connection, seen: dict[_Kind, dict[str, datetime]], read_only: bool
) -> dict[_Kind, _Met]:
    """Creates those that are not stored, and notes a sighting that is the earliest yet."""
    met, earliest = dict[_Kind, _Met](), []
    for key, stored in (await _read(conn, seen)).items():
        parties, earlier = met.setdefault(key, {}), {}
        for ref, at in seen[key].items():
            first_seen, details = stored.get(ref, _NOT_STORED)
            if first_seen is None or at < first_seen:
                first_seen = earlier[ref] = at
            parties[ref] = first_seen, details
        if earlier:
            earliest.append({"workspace": key[0], "kind": key[1], "seen": earlier})
    if earliest and not read_only:
        await conn.execute(SQL["note_sightings"], [as_json(earliest)])
    return met


async def _fill_from_broader(conn: Connection, asked: Sequence[Asked], met: dict[_Kind, _Met]) -> None:
    broader: dict[_Kind, dict[str, list[str]]] = {}
    for workspace, records, imports in asked:
        if imports.has_counterparties and (key := (workspace.id, "counterparty")) in met:
            counterparties = {r.counterparty.fingerprint: r.counterparty for r in records if r.counterparty}
            broader[key] = {ref: broader_refs(workspace, counterparties[ref]) for ref in met[key]}
    found = await _read(conn, {key: set[str]().union(*each.values()) for key, each in broader.items()})
    for key, stored in found.items():
        for ref, refs in broader[key].items():
            first_seen, own = met[key][ref]
            imported = (stored.get(each, _NOT_STORED)[1] for each in refs)
            met[key][ref] = first_seen, most_specific([own, *imported])


async def read_stored(
    conn: Connection, workspace: Workspace, kind: str, refs: list[str]
) -> dict[str, StoredParty]:
    """The first sighting and details of those parties that exist."""
    return (await _read(conn, {(workspace.id, kind): refs})).get((workspace.id, kind), {})


async def _read(
    conn: Connection, wanted: Mapping[_Kind, Collection[str]]
) -> dict[_Kind, dict[str, StoredParty]]:
    """For each kind of which any are wanted."""
    if not (keys := [key for key, refs in wanted.items() if refs]):
        return {}
    asked = as_json([{"workspace": key[0], "kind": key[1], "refs": list(wanted[key])} for key in keys])
    # Planned each time: a plan made while the table was small would scan it for every party.
    [(stored,)] = await (await conn.execute(SQL["read"], [asked], prepare=False)).fetchall()
    return {key: found or {} for key, found in zip(keys, _decode_stored(stored), strict=True)}


async def imported_customers(conn: Connection, workspace: Workspace) -> list[str]:
    return await rows.fetch_all(conn, workspace.id, lambda ref: ref, SQL["imported_customers"])


async def load_party_book(conn: Connection, workspace: Workspace) -> PartyBook:
    """All of a workspace's parties, for a backtest, which must not create any."""
    book = PartyBook(workspace)
    async for row in Listing(conn, workspace.id, rows.untyped, SQL["all"], ("kind", "ref")):
        details = msgspec.convert(row["details"], Details | None)
        book.add_stored(row["kind"], row["ref"], row["first_seen_at"], details)
    return book
