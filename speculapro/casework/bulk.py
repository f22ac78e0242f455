"""One action on many alerts or cases. Each stands or falls alone, and the result says which."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar
from uuid import UUID

import msgspec
from psycopg.errors import LockNotAvailable, QueryCanceled

from speculapro.base.errors import UsageError, UserError
from speculapro.casework import alert_actions, case_actions, case_closing, changes
from speculapro.workspace.access.requester import Requester

MAX_ITEMS = 200
Given = TypeVar("Given")


class Seen(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    revision: int


class Refused(msgspec.Struct):
    id: str
    message: str


class Outcome(msgspec.Struct):
    done: list[UUID] = []
    waiting: list[UUID] = []  # cases that a second person must now close
    refused: list[Refused] = []


async def assign_alerts(by: Requester, ids: list[str], assignee: str | None) -> Outcome:
    by.require("casework")
    await changes.assignee_called(by, assignee or "none")
    return await _each(ids, lambda id: alert_actions.assign_alert(by, id, assignee))


async def assign_cases(by: Requester, ids: list[str], assignee: str | None) -> Outcome:
    by.require("casework")
    await changes.assignee_called(by, assignee or "none")
    return await _each(ids, lambda id: case_actions.assign_case(by, id, assignee))


async def close_alerts(by: Requester, items: list[Seen], disposition: str) -> Outcome:
    changes.require_closing(by, disposition)
    return await _each(items, lambda seen: alert_actions.close_alert(by, seen.id, disposition, seen.revision))


async def close_cases(by: Requester, items: list[Seen], disposition: str) -> Outcome:
    changes.require_closing(by, disposition)
    return await _each(items, lambda seen: case_closing.close_case(by, seen.id, disposition, seen.revision))


async def _each(items: Sequence[Given], act: Callable[[Given], Awaitable[changes.Item]]) -> Outcome:
    if not 1 <= len(items) <= MAX_ITEMS:
        raise UsageError(f"choose from 1 to {MAX_ITEMS} at a time")
    outcome = Outcome()
    is_stuck = False
    for item in items:
        id = item.id if isinstance(item, Seen) else str(item)
        if is_stuck:  # the others may be locked too, and each would be waited for
            outcome.refused.append(Refused(id, "it was not tried; try again"))
            continue
        try:
            changed = await act(item)
        except UserError as error:
            outcome.refused.append(Refused(id, str(error)))
        except (LockNotAvailable, QueryCanceled):
            outcome.refused.append(Refused(id, "it was locked for too long, and is unchanged; try again"))
            is_stuck = True
        else:
            is_unfinished = isinstance(item, Seen) and changed.status == "open"
            (outcome.waiting if is_unfinished else outcome.done).append(changed.id)
    return outcome
