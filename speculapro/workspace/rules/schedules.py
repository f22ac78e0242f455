"""A row of `schedules` for each scheduled version that should run, and how each is doing."""

from datetime import datetime
from uuid import UUID

import msgspec
from psycopg.rows import kwargs_row

from speculapro.rules.definition import RunningRule
from speculapro.rules.unloadable import Unloadable
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
OVERDUE_S = 900  # a worker may be busy with other rules for a while


class Run(msgspec.Struct, kw_only=True):
    id: UUID
    rule: str
    version: int
    shadow: bool
    asked_by: str | None  # None if it was due
    started_at: datetime
    finished_at: datetime
    seconds: float | None = None  # to read and search for this rule; None if it did not get that far
    since: datetime | None = None  # the period that it searched
    until: datetime | None = None
    records: int = 0  # that were read for it
    findings: int = 0
    hits: int = 0  # the findings that were new
    cut_short: list[str] = []  # what it did not search, and why
    caution: str | None = None  # why the stored records may not have been all
    error: str | None = None

    @property
    def outcome(self) -> str:
        return "failed" if self.error else "cut_short" if self.cut_short else "ok"


class Standing(msgspec.Struct, kw_only=True):
    """Of one scheduled version."""

    workspace: str
    rule: str
    shadow: bool
    due_at: datetime
    overdue_s: float
    is_asked: bool
    is_held: bool  # it is being run
    is_put_off: bool
    has_worker: bool
    missed_since: datetime | None
    # Of its last run.
    finished_at: datetime | None
    seconds: float | None
    cut_short: list[str]
    caution: str | None
    error: str | None

    def notes(self) -> list[str]:
        notes = []
        if self.overdue_s and not (self.has_worker or self.is_held):
            notes.append("overdue, as no worker is running: start `speculapro-supervisor --role worker`")
        elif self.overdue_s > OVERDUE_S:
            notes.append(f"overdue: the runs from {self.due_at:%Y-%m-%d %H:%M}Z on are still to be made")
        if self.error:
            notes.append(f"the last run failed: {self.error}")
        if self.missed_since:
            notes.append(f"failed runs left a gap: run it since {self.missed_since:%Y-%m-%dT%H:%M}Z")
        notes += [f"the last run was cut short: {each}" for each in self.cut_short]
        notes += [f"at the last run {self.caution}"] if self.caution else []
        return [f"in shadow, {each}" for each in notes] if self.shadow else notes


async def track(by: Requester, running: list[RunningRule], unloadable: list[Unloadable]) -> None:
    """A version that will not load has a row too, so that its runs say so."""
    deployed = [(each.rule.id, each.shadow, each.version) for each in running if each.rule.schedule]
    deployed += [(each.rule, each.shadow, each.version) for each in unloadable if each.is_scheduled]
    await by.execute(SQL["track"], deployed=as_json(deployed))


async def standings(by: Requester, rule: str | None = None) -> list[Standing]:
    """A rule's active version comes before its shadow."""
    return await by.fetch_all(Standing, SQL["standings"], rule=rule)


async def of_all_workspaces(conn: Connection) -> list[Standing]:
    """Needs the system role."""
    cursor = conn.cursor(row_factory=kwargs_row(Standing))
    return await (await cursor.execute(SQL["standings"], {"workspace": None, "rule": None})).fetchall()
