"""The steps that changes to alerts and to cases share."""

from typing import Literal, Protocol
from uuid import UUID

from speculapro.base.errors import Action, Field, RevisionNeeded, Stale, UsageError, require_one_of
from speculapro.casework.queue import DISPOSITIONS, address_of
from speculapro.workspace.access import users
from speculapro.workspace.access.permissions import GRANTS, Permission
from speculapro.workspace.access.requester import Requester

Noun = Literal["alert", "case"]


class Item(Protocol):
    id: UUID
    status: str
    revision: int


def require_seen(by: Requester, noun: Noun, item: Item, revision: int | None) -> None:
    """Nobody closes what has changed since they read it. Released commands may still leave that open."""
    if revision is None and by.actor.is_verified:
        raise RevisionNeeded(f"say which version of the {noun} you read, with ", Field("revision"))
    if revision not in (None, item.revision):
        raise Stale(
            f"this {noun} has changed since you read it, so it stays open; look again with ",
            Action(f"{noun}s show", (item.id,)),
        )


def require_hits(noun: Noun, item: Item, seen: int | None, hits: int) -> None:
    if seen not in (None, hits):
        raise Stale(
            f"the {noun}'s hit count is now {hits}, not {seen}; look again with ",
            Action(f"{noun}s show", (item.id,)),
        )


def require_closing(by: Requester, disposition: str) -> None:
    by.require("casework")
    require_one_of(DISPOSITIONS, disposition=disposition)
    by.require_reason()


async def assignee_called(by: Requester, text: str, permission: Permission = "casework") -> str | None:
    if (address := address_of(by, text)) == "none":
        return None
    user = await users.look_up(by, address)
    if user is None or not user.may(permission):
        roles = " or ".join(GRANTS[permission].roles)
        raise UsageError(f"{address!r} is not an {roles} of {by.workspace.name}; see ", Action("users list"))
    return user.email


async def update(by: Requester, noun: Noun, id: UUID, **columns: object) -> None:
    """With no columns it only makes a new revision, and so an event in the feed."""
    changes = "".join(f"{column} = %({column})s, " for column in columns)
    touch = "updated_at = statement_timestamp()" if noun == "alert" else "revision = revision"
    query = f"UPDATE {noun}s SET {changes}{touch} WHERE workspace_id = %(workspace)s AND id = %(id)s"
    await by.execute(query, id=id, **columns)
