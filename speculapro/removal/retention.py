"""A pass of retention. Each step is one transaction, so a kill loses nothing and leaves no case in part."""

import time
from collections import Counter
from contextlib import nullcontext, suppress
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from speculapro.removal import expiry, holds
from speculapro.removal.archive import archiving, require_writable
from speculapro.removal.periods import Retention, show_retention
from speculapro.removal.stored_rows import NOUNS, StoredRows, named
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
EVERY = timedelta(days=1)
STEP_ROWS = 5000
_STEP_WHOLES = 500  # alerts or cases, each with all its parts
_STEPS_PER_SEARCH = 40


class _Overtaken(Exception):
    """The periods or the holds have changed, so the pass must start again."""


class _Pass:
    def __init__(self, by: Requester, retention: Retention, params: dict[str, Any]) -> None:
        self._by, self._retention, self._params = by, retention, params
        self.removed = Counter[str]()

    async def run(self, until: float) -> None:
        for kind in expiry.KINDS:
            size = _STEP_WHOLES if kind.table in ("alerts", "cases") else STEP_ROWS
            most, select = size * _STEPS_PER_SEARCH, "t.tableoid AS source, t.ctid::text AS place"
            search = expiry.query(select, kind.table, f"{kind.is_due} LIMIT {most}")
            while expiry.cutoff_of(kind, self._params):
                found = await self._by.fetch_all(
                    lambda source, place: (source, place), search, **self._params
                )
                for source, group in groupby(sorted(found, key=itemgetter(0)), itemgetter(0)):
                    places = [place for _, place in group]
                    for start in range(0, len(places), size):
                        await self._step(kind, source, places[start : start + size])
                        if time.monotonic() > until:
                            return
                if len(found) < most:
                    break
        await self._finish()

    async def _require_unchanged(self) -> None:
        await holds.take_turn(self._by)
        now = (await show_retention(self._by)).choices, await holds.held_customers(self._by)
        if now != (self._retention.choices, self._params["held"]):
            raise _Overtaken

    async def _step(self, kind: expiry.Kind, source: int, places: list[str]) -> None:
        by, root = self._by, self._retention.archive
        folder = root and Path(root, by.workspace.name, NOUNS.get(kind.table, kind.table))
        is_chosen = "t.ctid = ANY(%(places)s::tid[]) AND t.tableoid = %(source)s::oid"
        # Asked again, since an alert or a case may have come since the search.
        still_due = expiry.query("t.ctid::text AS place", kind.table, f"{is_chosen} AND {kind.is_due}")
        async with by.transaction():
            await self._require_unchanged()
            places = await by.fetch_all(
                lambda place: place, still_due, **self._params, source=source, places=places
            )
            with archiving(folder) if folder else nullcontext() as archive:
                rows = StoredRows(by, self._params, archive.add if archive else None)
                await rows.remove(
                    kind.table, f"{is_chosen} AND ({kind.is_past})", source=source, places=places
                )
                if archive:
                    archive.confirm(rows.removed)
            if rows.removed:
                cutoff = expiry.cutoff_of(kind, self._params)
                await by.execute(SQL["note"], removed=as_json(rows.removed), cutoff=cutoff)
        self.removed += rows.removed

    async def _finish(self) -> None:
        by = self._by
        async with by.transaction():
            await self._require_unchanged()
            for removed in await by.fetch_all(lambda removed: named(removed), SQL["finish"], every=EVERY):
                if removed:
                    after = {"removed": removed, **self._retention.choices}
                    await audit.record(by, "retention.remove", by.workspace.name, after=after)


async def run_pass(by: Requester, for_s: float = float("inf")) -> Counter[str]:
    """Gives how many rows it removed, by table. If it stops early, the pass stays due."""
    retention = await show_retention(by)
    if retention.archive:
        require_writable(Path(retention.archive, by.workspace.name))
    this = _Pass(by, retention, await expiry.parameters(by, retention))
    with suppress(_Overtaken):
        await this.run(time.monotonic() + for_s)
    return this.removed


async def note_failure(by: Requester, error: str) -> None:
    await by.execute(SQL["note_failure"], error=error)
