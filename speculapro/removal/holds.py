"""A hold keeps everything about a customer from retention and from erasure."""

from datetime import datetime
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import Action, Conflict, NotFound, require_filter_in
from speculapro.casework.subjects import lock_subjects
from speculapro.services.postgres import rows
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.names import resolve

SQL = load_queries(__file__)
STATUSES = ("active", "released")


class Hold(msgspec.Struct):
    id: UUID
    status: str
    customer: str
    reason: str
    placed_by: str
    placed_at: datetime
    released_by: str | None
    released_at: datetime | None


class HoldFilter(msgspec.Struct, kw_only=True):
    status: str | None = None
    customer: str | None = None


async def take_turn(by: Requester) -> None:
    """Until the transaction ends. A step of retention has it too, so none outlasts a new hold or period."""
    await by.execute(SQL["take_turn"])


async def add(by: Requester, customer: str) -> Hold:
    by.require("keep_and_erase")
    by.require_reason()
    id, ref = uuid4(), (await resolve(by, "customer", customer)).ref
    async with by.transaction():
        await lock_subjects(by, [("customer", ref)])  # waits for their erasure, if one is under way
        await resolve(by, "customer", ref)
        await take_turn(by)
        await by.execute(SQL["add"], id=id, customer=ref, reason=by.actor.reason, by=by.actor.name)
        await audit.record(by, "hold.add", id, after={"customer": ref})
    return await show_hold(by, id)


async def release(by: Requester, id: str | UUID) -> Hold:
    by.require("keep_and_erase")
    hold = await show_hold(by, id)
    async with by.transaction():
        if not await by.execute(SQL["release"], id=hold.id, by=by.actor.name):
            raise Conflict(f"hold {hold.id} has already been released")
        await audit.record(by, "hold.release", hold.id, {"status": "active"}, {"status": "released"})
    return await show_hold(by, hold.id)


async def show_hold(by: Requester, id: str | UUID) -> Hold:
    wanted = await rows.find_id(by.conn, by.workspace.id, "holds", "hold", id)
    for hold in await by.fetch_all(Hold, f"{SQL['list'].rstrip(';')} AND id = %(id)s", id=wanted):
        return hold
    raise NotFound(f"this workspace has no hold {wanted}; see ", Action("holds list"))


async def held_customers(by: Requester) -> list[str]:
    return sorted({each.customer async for each in list_holds(by, HoldFilter(status="active"))})


def list_holds(by: Requester, wanted: HoldFilter) -> Listing[Hold]:
    require_filter_in(STATUSES, status=wanted.status)
    return by.listing(Hold, SQL["list"], ("placed_at", "id"), wanted)
