"""Whether payments are being checked, for people who have no access to the servers."""

import msgspec

from speculapro.base.roles import READERS
from speculapro.casework import deferred
from speculapro.consumer import reports
from speculapro.deliveries import webhooks
from speculapro.removal import pending as removal
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules import schedules
from speculapro.workspace.screening import pending


class RoleHealth(msgspec.Struct):
    role: str
    state: str  # current, behind, stuck or stopped
    workers: int
    lag: int | None  # records of every workspace that wait, as the workers see it; the worker role has none
    lost: int  # that Kafka deleted unread, since the workers started


class Health(msgspec.Struct):
    roles: list[RoleHealth]
    deferred: int  # this workspace's hits and transactions that wait for a locked alert or a slow rule
    events_do_not_arrive: bool  # at one of its webhooks, or the alerts topic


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
            if lag > reports.BEHIND_RECORDS
            else "current"
        )
        roles.append(RoleHealth(role, state, len(workers), lag, sum(each.lost for each in workers)))
    standings = await schedules.standings(by)
    async with by.transaction():
        unscreened = await pending.waiting(by.conn, by.workspace.id)
        backlogs = await webhooks.backlogs(by.conn, by.workspace.id)
        removals = await removal.waiting(by.conn)
    if standings or unscreened or backlogs or removals:
        is_late = any(each.overdue_s > schedules.OVERDUE_S for each in standings)
        is_late |= any(each.age_s > pending.OVERDUE_S for each in unscreened)
        is_late |= any(each.age_s > removal.OVERDUE_S for each in removals)
        count = len(await reports.recent(by.conn, "worker"))
        state = "stopped" if not count else "behind" if is_late else "current"
        roles.append(RoleHealth("worker", state, count, None, 0))
    waiting = await deferred.waiting(by.conn)
    held_back = sum(each.size for each in waiting if each.workspace == by.workspace.name)
    return Health(roles, held_back, any(each.is_in_trouble for each in backlogs))
