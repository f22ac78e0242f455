"""Which rows have outlived their period and are needed by nothing, for the dry run and the worker alike."""

import re
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from speculapro.removal import holds
from speculapro.removal.footprint import fingerprints_of
from speculapro.removal.periods import Retention, show_retention
from speculapro.removal.stored_rows import NOUNS
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import deployment
from speculapro.workspace.stored_records import REBUILD_DAYS

_FRAGMENTS = load_queries(__file__)


def _filled(name: str) -> str:
    """`{name}` stands for another fragment, and `{name u}` for the same about the table `u`."""

    def fragment(match: re.Match[str]) -> str:
        return "(" + re.sub(r"\bt\.", f"{match[2] or 't'}.", _filled(match[1])) + "\n)"

    return re.sub(r"\{(\w+)(?: (\w+))?\}", fragment, _FRAGMENTS[name])


class Kind(NamedTuple):
    table: str
    periods: tuple[str, ...]  # any of which applies to it

    @property
    def is_past(self) -> str:
        return _filled(f"{self.table}_past")

    @property
    def is_due(self) -> str:
        return f"({self.is_past}) AND ({_filled(f'{self.table}_free')})"


# Updates go before their payments, without which they would mean nothing.
KINDS = (
    Kind("cases", ("cases",)),
    *(Kind(table, ("hits",)) for table in ("alerts", "hits", "scheduled_runs")),
    Kind("feed", ("hits", "cases")),
    *(Kind(table, ("records",)) for table in ("record_updates", "records", "record_ids", "decisions")),
)


class Expired(msgspec.Struct):
    kind: str
    before: datetime
    would_go: int
    kept: int  # past the period too, but something needs them


class DryRun(msgspec.Struct):
    kinds: list[Expired]  # those that have a period


def query(select: str, table: str, condition: str) -> str:
    """With what the conditions refer to."""
    where = f"t.workspace_id = %(workspace)s AND {condition}"
    return f"{_filled('needs')}\nSELECT {select} FROM {table} t WHERE {where}"


async def parameters(by: Requester, retention: Retention) -> dict[str, Any]:
    """The conditions' parameters. Under each period's name is the time at which it ends, or None."""
    running, _ = await deployment.load_deployed_in_thread(by)
    lookbacks = [each.rule.schedule.lookback for each in running if each.rule.schedule]
    params = {"rebuild": timedelta(REBUILD_DAYS), "lookback": max(lookbacks, default=timedelta(0))}
    [found] = await by.fetch_all(rows.untyped, _FRAGMENTS["cutoffs"], **retention.intervals, **params)
    held = await holds.held_customers(by)
    return found | {
        "zone": by.workspace.timezone,
        "held": held,
        "held_fingerprints": await fingerprints_of(by, held),
    }


def cutoff_of(kind: Kind, params: dict[str, Any]) -> datetime | None:
    return max((params[period] for period in kind.periods if params[period]), default=None)


async def dry_run(
    by: Requester, records: str | None = None, hits: str | None = None, cases: str | None = None
) -> DryRun:
    """What would go now, under these periods in place of the workspace's. It changes nothing."""
    params = await parameters(by, (await show_retention(by)).changed(records=records, hits=hits, cases=cases))

    async def count(kind: Kind, condition: str) -> int:
        [found] = await by.fetch_all(lambda count: count, query("count(*)", kind.table, condition), **params)
        return int(found)

    found = []
    async with by.snapshot():
        for kind in KINDS:
            if before := cutoff_of(kind, params):
                past = await count(kind, kind.is_past)
                due = past and await count(kind, kind.is_due)
                found.append(Expired(NOUNS.get(kind.table, kind.table), before, due, past - due))
    return DryRun(found)
