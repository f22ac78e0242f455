"""What listings of alerts and of cases share: their orders, filters and deadlines."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar
from uuid import UUID

import msgspec

from speculapro.base.errors import (
    Forbidden,
    require_filter_in,
)
from speculapro.base.text import checked_text
from speculapro.casework.subjects import IS_ABOUT
from speculapro.records.wallets import reference_in
from speculapro.services.postgres.listing import Either, Listing
from speculapro.workspace.access import users
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.search import MAX_SEARCH_CHARS, SUBJECT_MATCHES

STATUSES = ("open", "closed")
DISPOSITIONS = ("true_positive", "false_positive", "inconclusive", "duplicate")
SORTS = ("oldest", "newest", "severity", "deadline")
Row = TypeVar("Row")
_KEYS = {
    "severity": ("urgency", "due_order", "id"),
    "deadline": ("due_order", "id"),
    "exposure": ("exposure_step", "exposure_minor", "id"),
}
_CONDITIONS = {
    "subject": IS_ABOUT,
    "assignee": "assignee = %(assignee)s OR %(assignee)s = 'none' AND assignee IS NULL",
    "overdue": "%(overdue)s = (status = 'open' AND due_order < now())",
    "breached": "%(breached)s = (missed_earlier OR coalesce(sla_due_at < coalesce(closed_at, now()), false))",
}


class QueueFilter(msgspec.Struct, kw_only=True):
    id: UUID | None = None
    status: str | None = None
    subject_type: str | None = None
    subject: str | None = None  # a reference, or a name
    assignee: str | None = None  # an address, `me` or `none`
    overdue: bool | None = None
    breached: bool | None = None
    disposition: str | None = None
    search: str | None = None  # the start of its ID, or of its subject's reference, name or phone number


def listing(
    by: Requester,
    shape: Callable[..., Row],
    query: str,
    oldest: tuple[str, ...],
    wanted: QueueFilter,
    sort: str,
    **conditions: str | Either,
) -> Listing[Row]:
    require_filter_in(STATUSES, status=wanted.status)
    require_filter_in(DISPOSITIONS, disposition=wanted.disposition)
    if wanted.assignee is not None:
        wanted = msgspec.structs.replace(wanted, assignee=address_of(by, wanted.assignee))
    if wanted.subject is not None:
        wanted = msgspec.structs.replace(wanted, subject=reference_in(by.workspace, wanted.subject))
    if wanted.search is not None:
        search = reference_in(by.workspace, checked_text("search", wanted.search, MAX_SEARCH_CHARS))
        wanted = msgspec.structs.replace(wanted, search=search)
        candidates, *ways = SUBJECT_MATCHES
        conditions["search"] = Either(
            candidates, *(" OR ".join([way, *_id_range(wanted.search or "")]) for way in ways)
        )
    listed = by.listing(shape, query, _KEYS.get(sort, oldest), wanted, **_CONDITIONS | conditions)
    return replace(listed, is_reversed=sort in ("newest", "exposure"))


def _id_range(text: str) -> list[str]:
    digits = text.lower().replace("-", "")
    if not 4 <= len(digits) <= 32 or digits.strip("0123456789abcdef"):
        return []
    low, high = (UUID(digits.ljust(32, filler)) for filler in "0f")
    return [f"id BETWEEN '{low}' AND '{high}'"]


def deadline_state(row: dict[str, Any], now: datetime) -> dict[str, bool]:
    """`overdue` ends with the closing, and `breached` never does."""
    times = msgspec.convert([row.get("sla_due_at"), row["closed_at"]], list[datetime | None])
    due_at, closed_at = times
    is_late = due_at is not None and due_at < (closed_at or now)
    return {"overdue": is_late and not closed_at, "breached": is_late or row.get("missed_earlier", False)}


def address_of(by: Requester, text: str) -> str:
    address = checked_text("assignee", text, 300).lower()
    if address != "me":
        return address
    if not users.as_address(by.actor.name):
        raise Forbidden("nothing says who `me` is; set SP_USER_KEY to your key, or give your address")
    return by.actor.name.lower()
