"""Tracks the features that start empty when a rule first declares them: `where`, `by`, pairs and so on."""

from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta
from hashlib import sha256
from zoneinfo import ZoneInfo

from speculapro.features.definitions import Feature
from speculapro.records.model import Workspace
from speculapro.rules.definition import RunningRule
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)


def _digest(feature: Feature) -> str:
    """Features with one journal read the same tally, whatever they measure."""
    return sha256(" ".join(feature.journal).encode()).hexdigest()


def _digests(features: Iterable[Feature]) -> list[str]:
    return sorted({_digest(feature) for feature in features if feature.needs_warm_up})


async def track(conn: Connection, workspace: Workspace, running: Iterable[RunningRule]) -> None:
    """Note the tallies that start now, and forget those that stop. Call as the running rules change."""
    digests = _digests(feature for each in running for feature in each.rule.features.values())
    await rows.execute(conn, workspace.id, SQL["track"], digests=digests)


async def mark_warm(conn: Connection, workspace: Workspace, features: Iterable[Feature]) -> None:
    """A rebuild has given these features their history. Any other tally starts again with it."""
    await rows.execute(conn, workspace.id, SQL["mark_warm"], digests=_digests(features))


async def restart(conn: Connection, workspace: Workspace, features: Iterable[Feature]) -> None:
    """What these features counted until now is incomplete."""
    await rows.execute(conn, workspace.id, SQL["restart"], digests=_digests(features))


async def warming_up(
    conn: Connection, workspace: Workspace, running: Iterable[RunningRule]
) -> dict[tuple[str, int], dict[str, datetime]]:
    """For each rule version that has any, its incomplete features and when each will be complete."""
    found = await rows.fetch_all(conn, workspace.id, rows.untyped, SQL["started_empty"])
    empty_at = {row["digest"]: row["empty_at"] for row in found}
    now = datetime.now(UTC)
    warming: dict[tuple[str, int], dict[str, datetime]] = {}
    for each in running:
        for name, feature in each.rule.features.items():
            start = empty_at.get(_digest(feature))
            if start and (until := complete_at(feature, start, workspace.timezone)) > now:
                warming.setdefault((each.rule.id, each.version), {})[name] = until
    return warming


def complete_at(feature: Feature, start: datetime, timezone: str) -> datetime:
    """From when the feature's window lies wholly after `start`."""
    if isinstance(feature.window, int):
        # Rounding up reaches one bucket further back, and no bucket is wider than a day or the window.
        reach_s = min(feature.window, 86400) if feature.rounding == "up" else 0
        return start + timedelta(seconds=feature.window + reach_s)
    zone = ZoneInfo(timezone)
    day = start.astimezone(zone).date()
    next_period = {
        "today": day + timedelta(days=1),
        "this_week": day + timedelta(days=7 - day.weekday()),
        "this_month": (day.replace(day=1) + timedelta(days=31)).replace(day=1),
    }
    return datetime.combine(next_period[feature.window], time(), zone).astimezone(UTC)
