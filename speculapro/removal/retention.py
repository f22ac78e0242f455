"""A pass of retention. Each step is one transaction, so a kill loses nothing and leaves no case in part."""

import time
from collections import Counter
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

from speculapro.removal import expiry, holds
from speculapro.removal.archive import archiving
from speculapro.removal.periods import Retention, show_retention
from speculapro.removal.stored_rows import NOUNS, PARTS, StoredRows, named
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
EVERY = timedelta(days=1)
STEP_ROWS = 5000
_STEP_WHOLES = 100  # alerts or cases, each with all its parts
_STEPS_PER_SEARCH = 40


class _PeriodsChanged(Exception):
    pass


async def run_pass(by: Requester, until: float = float("inf")) -> Counter[str]:
    """Gives how many rows it removed, by table. Past `until` it stops, and the pass stays due."""
    retention, removed = await show_retention(by), Counter[str]()
    params = await expiry.cutoffs(by, retention)
    try:
        for kind in expiry.KINDS:
            size = _STEP_WHOLES if kind.table in PARTS.keys() - {"hits"} else STEP_ROWS
            most = size * _STEPS_PER_SEARCH
            while expiry.cutoff_of(kind, params):
                search = expiry.query("t.ctid::text AS place", kind.table, f"{kind.is_due} LIMIT {most}")
                places = await by.fetch_all(lambda place: place, search, **params)
                for start in range(0, len(places), size):
                    removed += await _step(by, retention, kind, params, places[start : start + size])
                    if time.monotonic() > until:
                        return removed
                if len(places) < most:
                    break
        await _finish(by, retention)
    except _PeriodsChanged:
        pass
    return removed


async def _require_unchanged(by: Requester, retention: Retention) -> None:
    await holds.take_turn(by)
    if (await show_retention(by)).choices != retention.choices:
        raise _PeriodsChanged


async def _step(
    by: Requester, retention: Retention, kind: expiry.Kind, params: dict[str, Any], places: list[str]
) -> Counter[str]:
    folder = retention.archive and Path(
        retention.archive, by.workspace.name, NOUNS.get(kind.table, kind.table)
    )
    # Asked again, since a hold or a case may have come since the search.
    still_due = expiry.query(
        "t.tableoid, t.ctid", kind.table, f"t.ctid = ANY(%(places)s::tid[]) AND {kind.is_due}"
    )
    condition = f"t.ctid = ANY(%(places)s::tid[]) AND (t.tableoid, t.ctid) IN ({still_due})"
    async with by.transaction():
        await _require_unchanged(by, retention)
        with archiving(folder) if folder else nullcontext() as archive:
            rows = StoredRows(by, params, archive.add if archive else None)
            await rows.remove(kind.table, condition, places=places)
            if archive:
                archive.confirm(rows.removed)
        if rows.removed:
            await by.execute(
                SQL["note"], removed=as_json(rows.removed), cutoff=expiry.cutoff_of(kind, params)
            )
    return rows.removed


async def _finish(by: Requester, retention: Retention) -> None:
    async with by.transaction():
        await _require_unchanged(by, retention)
        for removed in await by.fetch_all(lambda removed: named(removed), SQL["finish"], every=EVERY):
            if removed:
                after = {"removed": removed, **retention.choices}
                await audit.record(by, "retention.remove", by.workspace.name, after=after)


async def note_failure(by: Requester, error: str) -> None:
    await by.execute(SQL["note_failure"], error=error)
