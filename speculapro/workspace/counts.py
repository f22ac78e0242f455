"""Exact counts of hits, alerts and cases, at a cost that does not grow with them. Triggers keep them."""

from datetime import datetime

import msgspec

from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


class Count(msgspec.Struct):
    key: str
    at: datetime  # the start of the period counted, or 1970 for a count of all time
    amount: int


async def catch_up(by: Requester) -> None:
    """Add the changes that writers have noted. Call in the transaction that then reads `counts`."""
    await by.execute(SQL["take_turn"])
    await by.execute(SQL["catch_up"])


async def read(by: Requester, name: str, since: datetime | None = None) -> list[Count]:
    """The migration that makes the triggers lists the names."""
    async with by.transaction():
        await catch_up(by)
        return await by.fetch_all(Count, SQL["read"], name=name, since=since)
