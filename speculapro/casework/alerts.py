"""Lists, finds and closes alerts."""

from datetime import datetime
from decimal import Decimal
from functools import partial
from uuid import UUID

import msgspec

from speculapro.base.errors import Action, Conflict, NotFound, require_filter_in, require_one_of
from speculapro.casework import timeline
from speculapro.casework.subjects import IS_ABOUT, lock_subjects
from speculapro.records.hit import SEVERITIES
from speculapro.records.model import Workspace
from speculapro.records.money import to_major
from speculapro.services.postgres import rows
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
STATUSES = ("open", "closed")
DISPOSITIONS = ("true_positive", "false_positive", "inconclusive", "duplicate")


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


class AlertFilter(msgspec.Struct, kw_only=True):
    id: UUID | None = None
    since: datetime | None = None  # its last change
    status: str | None = None
    severity: str | None = None
    subject: str | None = None  # a reference, or a name
    rule: str | None = None
    case: UUID | None = None


def from_row(workspace: Workspace, *, exposure_minor: int, case_id: object, **columns: object) -> Alert:
    exposure = to_major(int(exposure_minor), workspace.exponent)
    return msgspec.convert({**columns, "exposure": exposure, "case": case_id}, Alert)


def list_alerts(by: Requester, wanted: AlertFilter) -> Listing[Alert]:
    require_filter_in(STATUSES, status=wanted.status)
    require_filter_in(SEVERITIES, severity=wanted.severity)
    return by.listing(
        partial(from_row, by.workspace),
        SQL["list"],
        ("opened_at", "subject", "id"),
        wanted,
        since="updated_at >= %(since)s",
        subject=IS_ABOUT,
        rule="%(rule)s = ANY(rules)",
        case="case_id = %(case)s",
    )


async def find_alert(by: Requester, id_text: str | UUID) -> Alert:
    wanted = rows.parse_id(id_text, "alert")
    if found := await list_alerts(by, AlertFilter(id=wanted)).first():
        return found
    raise NotFound(f"{by.workspace.name} has no alert {wanted}; see ", Action("alerts list"))


async def lock_open_alert(by: Requester, id_text: str | UUID) -> Alert:
    """The alert as it is once no batch is changing it. Call inside a transaction."""
    alert = await find_alert(by, id_text)
    await lock_subjects(by, [(alert.subject_type, alert.subject)])
    alert = await find_alert(by, alert.id)
    if alert.status == "closed":
        raise Conflict(f"alert {alert.id} was already closed by {alert.closed_by!r} as {alert.disposition}")
    return alert


async def close_alert(
    by: Requester, id_text: str | UUID, disposition: str, expected_hits: int | None = None
) -> Alert:
    """`expected_hits` guards against closing hits that arrived after the alert was read."""
    require_one_of(DISPOSITIONS, disposition=disposition)
    by.require_reason()
    async with by.transaction():
        alert = await lock_open_alert(by, id_text)
        if expected_hits not in (None, alert.hit_count):
            raise Conflict(
                f"the alert's hit count is now {alert.hit_count}, not {expected_hits}; look again with ",
                Action("alerts show", (alert.id,)),
            )
        closing = {"disposition": disposition, "actor": by.actor.name, "reason": by.actor.reason}
        await by.execute(SQL["close"], id=alert.id, **closing)
        after = {"status": "closed", "disposition": disposition, "hit_count": alert.hit_count}
        await audit.record(by, "alert.close", alert.id, {"status": "open"}, after)
        if alert.case:
            await by.execute(SQL["revise_case"], id=alert.case)
            details = {"alert": alert.id, "disposition": disposition}
            await timeline.add(by, alert.case, "alert_closed", details)
        return await find_alert(by, alert.id)
