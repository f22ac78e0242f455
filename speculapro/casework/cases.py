"""Lists and finds cases. A case investigates one subject, and collects its alerts until it is closed."""

from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.errors import Action, Conflict, NotFound, require_filter_in, require_one_of
from speculapro.casework import alerts, queue
from speculapro.casework.subjects import Subject, lock_subjects
from speculapro.records.entities import ENTITIES
from speculapro.records.hit import SEVERITIES
from speculapro.services.postgres import rows
from speculapro.services.postgres.listing import Either, Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


class Case(msgspec.Struct, kw_only=True):
    id: UUID
    subject_type: str
    subject: str
    subject_name: str
    status: str
    priority: str
    sla_due_at: datetime
    overdue: bool
    opened_at: datetime
    closed_at: datetime | None
    disposition: str | None
    revision: int
    assignee: str | None = None
    breached: bool = False
    escalated_at: datetime | None = None
    closed_by: str | None = None
    closer_is_verified: bool = False  # they had signed in
    close_reason: str | None = None
    close_asked_by: str | None = None  # while it waits for a second person
    close_asked_as: str | None = None  # the disposition that they gave

    @property
    def about(self) -> Subject:
        return self.subject_type, self.subject


class CaseFilter(queue.QueueFilter, kw_only=True):
    priority: str | None = None
    rule: str | None = None  # of any of its alerts
    for_officer: bool | None = None  # escalated, or waiting for a second person


def from_row(now: datetime, **row: Any) -> Case:
    if asked := row.get("close_request"):
        row |= {"close_asked_by": asked["person"]["name"], "close_asked_as": asked["disposition"]}
    return msgspec.convert(row | queue.deadline_state(row, now), Case)


def list_cases(by: Requester, wanted: CaseFilter, sort: str = "oldest") -> Listing[Case]:
    require_filter_in(ENTITIES, subject_type=wanted.subject_type)
    require_filter_in(SEVERITIES, priority=wanted.priority)
    require_one_of(queue.SORTS, sort=sort)
    conditions: dict[str, str | Either] = {name: SQL[name] for name in ("priority", "for_officer")}
    with_rule = alerts.SQL["with_rule"]
    conditions["rule"] = Either(with_rule, SQL["of_alerts"].format(alerts=with_rule), SQL["rule"])
    return queue.listing(by, from_row, SQL["list"], ("opened_at", "id"), wanted, sort, **conditions)


async def find_case(by: Requester, id: str | UUID) -> Case:
    wanted = await rows.find_id(by.conn, by.workspace.id, "cases", "case", id)
    if found := await list_cases(by, CaseFilter(id=wanted)).first():
        return found
    raise NotFound(f"{by.workspace.name} has no case {wanted}; see ", Action("cases list"))


async def open_case_of(by: Requester, subject: Subject) -> Case | None:
    found = list_cases(by, CaseFilter(subject_type=subject[0], subject=subject[1], status="open"))
    return next(iter([case async for case in found if case.about == subject]), None)


async def lock_case(by: Requester, id: str | UUID) -> Case:
    """The case as it is once no batch is changing it. Call inside a transaction."""
    case = await find_case(by, id)
    await lock_subjects(by, [case.about])
    return await find_case(by, case.id)


async def lock_open_case(by: Requester, id: str | UUID) -> Case:
    case = await lock_case(by, id)
    if case.status == "closed":
        raise Conflict(f"case {case.id} is already closed")
    return case
