"""Lists and finds alerts."""

from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.errors import Action, Conflict, NotFound, require_filter_in, require_one_of
from speculapro.casework import queue
from speculapro.casework.subjects import Subject, lock_subjects
from speculapro.records.entities import ENTITIES
from speculapro.records.hit import SEVERITIES
from speculapro.records.model import Workspace
from speculapro.records.money import to_major
from speculapro.services.postgres import rows
from speculapro.services.postgres.listing import Either, Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
SORTS = (*queue.SORTS, "exposure")


class Alert(msgspec.Struct, kw_only=True):
    id: UUID
    subject_type: str
    subject: str
    subject_name: str
    status: str
    severity: str
    hit_count: int
    exposure: Decimal
    rules: list[str]
    case: UUID | None
    opened_at: datetime
    updated_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    disposition: str | None
    close_reason: str | None
    revision: int
    assignee: str | None = None
    sla_due_at: datetime | None = None  # None if it was closed before alerts had deadlines
    overdue: bool = False
    breached: bool = False
    closer_is_verified: bool = False  # `closed_by` had signed in

    @property
    def about(self) -> Subject:
        return self.subject_type, self.subject


class AlertFilter(queue.QueueFilter, kw_only=True):
    since: datetime | None = None  # its last change
    severity: str | None = None
    rule: str | None = None
    case: UUID | None = None
    in_case: bool | None = None


def from_row(workspace: Workspace, now: datetime, **row: Any) -> Alert:
    exposure = to_major(int(row["exposure_minor"]), workspace.exponent)
    derived = {"exposure": exposure, "case": row["case_id"], **queue.deadline_state(row, now)}
    return msgspec.convert(row | derived, Alert)


def list_alerts(by: Requester, wanted: AlertFilter, sort: str = "oldest") -> Listing[Alert]:
    require_filter_in(SEVERITIES, severity=wanted.severity)
    require_filter_in(ENTITIES, subject_type=wanted.subject_type)
    require_one_of(SORTS, sort=sort)
    with_rule = SQL["with_rule"] + " AND status = %(status)s" * bool(wanted.status)
    return queue.listing(
        by,
        partial(from_row, by.workspace),
        SQL["list"],
        ("opened_at", "subject", "id"),
        wanted,
        sort,
        since="updated_at >= %(since)s",
        severity="urgency = urgency_of(%(severity)s)",
        rule=Either(with_rule, f"id = ANY(ARRAY({with_rule}))", "%(rule)s = ANY(rules)"),
        case="case_id = %(case)s",
        in_case="%(in_case)s = (case_id IS NOT NULL)",
    )


async def find_alert(by: Requester, id: str | UUID) -> Alert:
    wanted = await rows.find_id(by.conn, by.workspace.id, "alerts", "alert", id)
    if found := await list_alerts(by, AlertFilter(id=wanted)).first():
        return found
    raise NotFound(f"{by.workspace.name} has no alert {wanted}; see ", Action("alerts list"))


async def open_alert_of(by: Requester, subject: Subject) -> Alert | None:
    found = list_alerts(by, AlertFilter(subject_type=subject[0], subject=subject[1], status="open"))
    return next(iter([alert async for alert in found if alert.about == subject]), None)


async def lock_alert(by: Requester, id: str | UUID) -> Alert:
    """The alert as it is once no batch is changing it. Call inside a transaction."""
    alert = await find_alert(by, id)
    await lock_subjects(by, [alert.about])
    return await find_alert(by, alert.id)


async def lock_open_alert(by: Requester, id: str | UUID) -> Alert:
    alert = await lock_alert(by, id)
    if alert.status == "closed":
        raise Conflict(f"alert {alert.id} was already closed by {alert.closed_by!r} as {alert.disposition}")
    return alert
