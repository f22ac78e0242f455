"""Asking for a customer's erasure, what refuses one, and how each went."""

from datetime import datetime
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import Action, Conflict, NotFound
from speculapro.removal.footprint import Footprint
from speculapro.removal.periods import show_retention
from speculapro.services.postgres import rows
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.names import resolve

SQL = load_queries(__file__)
REFUSED = "this customer cannot be erased: "
_REASONS = {
    "hold": "hold {id} is on them",
    "other_hold": "hold {id} is on a customer whose records or reports name them",
    "case": "case {id} about them is open",
    "other_case": "case {id} is open, and its hits show their payments",
    "records": "the retention period keeps their records until {until:%Y-%m-%d}",
    "hits": "the retention period keeps their hits and alerts until {until:%Y-%m-%d}",
    "cases": "the retention period keeps their cases until {until:%Y-%m-%d}",
    "report": "filed report {id} names them, and is kept until {until:%Y-%m-%d}",
    "report_for_ever": "filed report {id} names them, and is kept for ever, as cases have no period",
}
_MOST_REASONS = 10


class Erasure(msgspec.Struct):
    id: UUID
    status: str  # waiting, done or refused
    customer: str | None  # None once they are erased
    reason: str
    asked_by: str
    asked_at: datetime
    finished_at: datetime | None
    error: str | None  # why it was refused, or is still waiting
    removed: dict[str, int]
    changed: dict[str, int]  # rows that stay, without the customer
    remains: list[str]  # what it could not reach


async def ask_for_erasure(by: Requester, customer: str) -> Erasure:
    """The worker then erases the customer and their accounts. That cannot be undone."""
    by.require("keep_and_erase")
    by.require_reason()
    ref, id, actor = (await resolve(by, "customer", customer)).ref, uuid4(), by.actor
    await refuse_if_kept(by, await Footprint(by, ref).outline())
    async with by.transaction():
        if await by.execute(SQL["add"], id=id, customer=ref, **msgspec.structs.asdict(actor)):
            # The reason may name them. It enters the log with the erasure, which takes that out.
            unexplained = msgspec.structs.replace(by, actor=msgspec.structs.replace(actor, reason=""))
            await audit.record(unexplained, "erasure.request", id)
        [found] = await by.fetch_all(
            Erasure, _where("customer = %(ref)s ORDER BY asked_at DESC LIMIT 1"), ref=ref
        )
    return found


async def refuse_if_kept(by: Requester, footprint: Footprint) -> None:
    intervals = (await show_retention(by)).intervals
    found = await by.fetch_all(rows.untyped, SQL["obstacles"], **footprint.params, **intervals)
    if reasons := [_REASONS[each["kind"]].format(**each) for each in found]:
        more = f"; and {len(reasons) - _MOST_REASONS:,} more" * (len(reasons) > _MOST_REASONS)
        raise Conflict(f"{REFUSED}{'; '.join(reasons[:_MOST_REASONS])}{more}")


def _where(condition: str) -> str:
    return f"{SQL['list'].rstrip(';')} AND {condition}"


async def show_erasure(by: Requester, id: str | UUID) -> Erasure:
    wanted = await rows.find_id(by.conn, by.workspace.id, "erasures", "erasure", id, "parties erasures")
    for erasure in await by.fetch_all(Erasure, _where("id = %(id)s"), id=wanted):
        return erasure
    raise NotFound(f"this workspace has no erasure {wanted}; see ", Action("parties erasures"))


def list_erasures(by: Requester) -> Listing[Erasure]:
    return by.listing(Erasure, SQL["list"], ("asked_at", "id"))
