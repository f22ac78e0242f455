"""Which workspaces have an erasure or a pass of retention due, and what a worker's turn at one gives."""

import msgspec
from psycopg.rows import class_row

from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.screening.pending import Waiting

SQL = load_queries(__file__)
OVERDUE_S = 86400


class Done(msgspec.Struct):
    erasures: int = 0
    rows: int = 0  # that retention removed
    errors: list[str] = []


async def waiting(conn: Connection) -> list[Waiting]:
    """Of the workspaces that the connection sees."""
    return await (await conn.cursor(row_factory=class_row(Waiting)).execute(SQL["waiting"])).fetchall()
