"""Stores what a file says of parties, and shows what is stored."""

from collections.abc import AsyncIterator, Iterable
from datetime import datetime
from itertools import groupby
from typing import Any

import msgspec

from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.parties.book import Details, Update
from speculapro.workspace.parties.designations import spelled
from speculapro.workspace.parties.lookup import read_stored

SQL = load_queries(__file__)
_PARTIES_PER_STEP = 2000


class Imported(msgspec.Struct):
    new: int = 0
    filled_in: int = 0  # placeholders until now
    changed: int = 0
    unchanged: int = 0


async def import_parties(
    conn: Connection, workspace: Workspace, actor: Actor, updates: Iterable[Update]
) -> Imported:
    """All or none. Workers see the result from their next batch."""
    counts = Imported()
    # The order in which workers lock the same rows.
    ordered = sorted(updates, key=lambda update: (update.kind, update.ref))
    async with workspace_transaction(conn, workspace.id):
        await rows.execute(conn, workspace.id, SQL["take_turn"])
        for kind, group in groupby(ordered, lambda update: update.kind):
            of_kind = list(group)
            for start in range(0, len(of_kind), _PARTIES_PER_STEP):
                await _store(conn, workspace, actor, kind, of_kind[start : start + _PARTIES_PER_STEP], counts)
        if counts.unchanged < len(ordered):
            has_counterparties = any(update.kind == "counterparty" for update in ordered)
            await rows.execute(conn, workspace.id, SQL["advance"], has_counterparties=has_counterparties)
    return counts


async def _store(
    conn: Connection, workspace: Workspace, actor: Actor, kind: str, updates: list[Update], counts: Imported
) -> None:
    stored = await read_stored(conn, workspace, kind, [update.ref for update in updates])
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
        await rows.execute(conn, workspace.id, SQL["store"], kind=kind, details=as_json(after))
        await audit.record(conn, workspace, actor, "party.import", kind, before or None, after)


def list_parties(conn: Connection, workspace: Workspace, kind: str | None) -> AsyncIterator[dict[str, Any]]:
    def party(kind: str, ref: str, first_seen_at: datetime | None, details: object) -> dict[str, Any]:
        known = msgspec.convert(details or {}, Details)
        return msgspec.structs.asdict(known) | {
            "kind": kind,
            "ref": ref,
            "name": known.label or ref,
            "is_placeholder": details is None,
            "first_seen_at": first_seen_at,
            "designations": list(map(spelled, known.designations)),
        }

    return rows.stream(conn, workspace.id, party, SQL["list"], kind=kind)
