"""Whether payments are being checked, for people who have no access to the servers."""

import msgspec

from speculapro.base.roles import READERS
from speculapro.casework import deferred
from speculapro.consumer import reports
from speculapro.workspace.access.requester import Requester

BEHIND_RECORDS = 1000


class RoleHealth(msgspec.Struct):
    role: str
    state: str  # current, behind, stuck or stopped
    workers: int
    lag: int | None  # records of every workspace that wait, as the workers see it
    lost: int  # that Kafka deleted unread, since the workers started


class Health(msgspec.Struct):
    roles: list[RoleHealth]
    deferred: int  # this workspace's hits and transactions that wait for a locked alert or a slow rule


async def health(by: Requester) -> Health:
    """Without the workers' messages, which may name another workspace."""
    roles = []
    for role in READERS:
        workers = await reports.recent(by.conn, role)
        lag = sum(each.lag for each in workers)
        if not any(each.owned for each in workers):
            roles.append(RoleHealth(role, "stopped", len(workers), None, 0))
            continue
        state = (
            "stuck"
            if any(each.error for each in workers)
            else "behind"
            if lag > BEHIND_RECORDS
            else "current"
        )
        roles.append(RoleHealth(role, state, len(workers), lag, sum(each.lost for each in workers)))
    waiting = await deferred.waiting(by.conn)
    return Health(roles, sum(each.size for each in waiting if each.workspace == by.workspace.name))
