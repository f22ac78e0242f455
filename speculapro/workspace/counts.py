"""Exact counts of hits, alerts and cases, at a cost that does not grow with them. Triggers keep them."""

from datetime import datetime

import msgspec

from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
_FOLDED_AT_ONCE = 50_000


class Count(msgspec.Struct):
    key: str
    at: datetime  # the start of the period counted, or 1970 for a count of all time
    amount: int


async def fold(conn: Connection) -> None:
    """Add up the changes that writers have noted, so that readers need not. For the system role."""
    await conn.execute("SELECT fold_counts(%s)", [_FOLDED_AT_ONCE])


async def read(by: Requester, name: str) -> list[Count]:
    """The migration that makes the triggers lists the names."""
    return await by.fetch_all(Count, SQL["read"], name=name)
