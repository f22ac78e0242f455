"""The append-only log of who changed what, when and why."""

import socket
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec

from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester, os_user

SQL = load_queries(__file__)
_MOST_ENTRIES = 100  # an import's has some 200 kB


class Entry(msgspec.Struct):
    id: int
    at: datetime
    actor: str
    action: str
    target: str
    reason: str
    before: Any
    after: Any
    os_user: str
    host: str
    login: str
    is_verified: bool  # the actor had signed in; otherwise the name is only their claim


class EntryFilter(msgspec.Struct, kw_only=True):
    since: datetime | None = None
    actor: str | None = None
    action: str | None = None  # such as rule.deploy, or rule for all of them
    target: str | None = None


async def record(
    by: Requester,
    action: str,
    target: object,
    before: object = None,
    after: object = None,
) -> None:
    """Call inside the transaction that makes the change."""
    await by.execute(
        SQL["record"],
        actor=by.actor.name,
        is_verified=by.actor.is_verified,
        reason=by.actor.reason,
        os_user=os_user(),
        host=socket.gethostname(),
        action=action,
        target=str(target),
        before=None if before is None else as_json(before),
        after=None if after is None else as_json(after),
    )


def list_entries(by: Requester, wanted: EntryFilter) -> Listing[Entry]:
    return _listing(by, wanted, "before, after")


def list_in_short(by: Requester, wanted: EntryFilter) -> Listing[Entry]:
    """With the start of `before` and `after` as text: an import's can be megabytes."""
    return _listing(by, wanted, SQL["in_short"])


def _listing(by: Requester, wanted: EntryFilter, values: str) -> Listing[Entry]:
    action = SQL["is_action"]
    query = SQL["list"].format(values=values)
    listing = by.listing(Entry, query, ("id",), wanted, since="at >= %(since)s", action=action)
    return replace(listing, most_rows=_MOST_ENTRIES)
