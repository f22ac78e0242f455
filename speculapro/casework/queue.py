"""What alerts and cases share as items of work: their orders, filters, deadlines and assignees."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar
from uuid import UUID

import msgspec

from speculapro.base.errors import (
    Action,
    Field,
    Forbidden,
    RevisionNeeded,
    Stale,
    UsageError,
    require_filter_in,
    require_one_of,
)
from speculapro.base.text import checked_text
from speculapro.casework.subjects import IS_ABOUT
from speculapro.services.postgres.listing import Listing
from speculapro.workspace.access import users
from speculapro.workspace.access.permissions import GRANTS, Permission
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.search import SUBJECT_MATCHES

STATUSES = ("open", "closed")
DISPOSITIONS = ("true_positive", "false_positive", "inconclusive", "duplicate")
SORTS = ("oldest", "newest", "severity", "deadline")
Noun = Literal["alert", "case"]
Row = TypeVar("Row")
_KEYS = {
    "severity": ("urgency", "due_order", "id"),
    "deadline": ("due_order", "id"),
    "exposure": ("exposure_minor", "id"),
}
_CONDITIONS = {
    "subject": IS_ABOUT,
    "assignee": "assignee = %(assignee)s OR %(assignee)s = 'none' AND assignee IS NULL",
    "overdue": "%(overdue)s = (status = 'open' AND due_order < now())",
    "breached": "%(breached)s = (missed_earlier OR coalesce(sla_due_at < coalesce(closed_at, now()), false))",
}
_MAX_SEARCH_CHARS = 200


class Item(Protocol):
    id: UUID
    status: str
    revision: int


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
    **conditions: str,
) -> Listing[Row]:
    require_filter_in(STATUSES, status=wanted.status)
    require_filter_in(DISPOSITIONS, disposition=wanted.disposition)
    if wanted.assignee is not None:
        wanted = msgspec.structs.replace(wanted, assignee=_address(by, wanted.assignee))
    if wanted.search is not None:
        wanted = msgspec.structs.replace(
            wanted, search=checked_text("search", wanted.search, _MAX_SEARCH_CHARS)
        )
        conditions["search"] = " OR ".join([SUBJECT_MATCHES, *_id_range(wanted.search or "")])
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


def require_seen(by: Requester, noun: Noun, item: Item, revision: int | None) -> None:
    """Nobody closes what has changed since they read it. Released commands may still leave that open."""
    if revision is None and by.actor.is_verified:
        raise RevisionNeeded(f"say which version of the {noun} you read, with ", Field("revision"))
    if revision not in (None, item.revision):
        raise Stale(
            f"this {noun} has changed since you read it, so it stays open; look again with ",
            Action(f"{noun}s show", (item.id,)),
        )


def require_closing(by: Requester, disposition: str) -> None:
    by.require("casework")
    require_one_of(DISPOSITIONS, disposition=disposition)
    by.require_reason()


async def assignee_called(by: Requester, text: str, permission: Permission = "casework") -> str | None:
    if (address := _address(by, text)) == "none":
        return None
    user = await users.look_up(by, address)
    if user is None or not user.may(permission):
        roles = " or ".join(GRANTS[permission].roles)
        raise UsageError(f"{address!r} is not an {roles} of {by.workspace.name}; see ", Action("users list"))
    return user.email


def _address(by: Requester, text: str) -> str:
    address = checked_text("assignee", text, 300).lower()
    if address != "me":
        return address
    if not users.as_address(by.actor.name):
        raise Forbidden("nothing says who `me` is; set SP_USER_KEY to your key, or give your address")
    return by.actor.name.lower()


async def update(by: Requester, noun: Noun, id: UUID, **columns: object) -> None:
    """With no columns it only makes a new revision, and so an event in the feed."""
    changes = "".join(f"{column} = %({column})s, " for column in columns)
    touch = "updated_at = statement_timestamp()" if noun == "alert" else "revision = revision"
    query = f"UPDATE {noun}s SET {changes}{touch} WHERE workspace_id = %(workspace)s AND id = %(id)s"
    await by.execute(query, id=id, **columns)
