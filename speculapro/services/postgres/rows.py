"""Runs a statement for one workspace, which it names as %(workspace)s, and returns typed rows."""

import re
from collections.abc import Callable
from typing import Any, TypeVar
from uuid import UUID

from psycopg.rows import kwargs_row

from speculapro.base.errors import Action, NotFound, UsageError
from speculapro.services.postgres.connect import Connection, workspace_transaction

Row = TypeVar("Row")
_ID_DIGITS = 32
_ID_OR_PREFIX = re.compile(r"[0-9a-f]{4,32}")


def untyped(**columns: Any) -> dict[str, Any]:
    """The shape of a row that is not worth a class."""
    return columns


async def execute(conn: Connection, workspace_id: UUID, query: str, /, **params: Any) -> int:
    """Run inside a workspace transaction. Returns the number of rows touched."""
    return (await conn.execute(query, {"workspace": workspace_id, **params})).rowcount


async def fetch_all(
    conn: Connection, workspace_id: UUID, shape: Callable[..., Row], query: str, /, **params: Any
) -> list[Row]:
    async with (
        workspace_transaction(conn, workspace_id),
        conn.cursor(row_factory=kwargs_row(shape)) as cursor,
    ):
        await cursor.execute(query, {"workspace": workspace_id, **params})
        return await cursor.fetchall()


async def find_id(
    conn: Connection, workspace_id: UUID, table: str, noun: str, text: str | UUID, listed_by: str = ""
) -> UUID:
    """A whole ID as it is, or the one ID in the table that starts with these 4 or more characters."""
    listing = Action(listed_by or f"{noun}s list")
    digits = str(text).strip().lower().removeprefix("urn:uuid:").strip("{}").replace("-", "")
    if not _ID_OR_PREFIX.fullmatch(digits):
        raise UsageError(f"{str(text)[:100]!r} is not an ID, or its first 4 characters; see ", listing)
    low, high = (UUID(digits.ljust(_ID_DIGITS, filler)) for filler in "0f")
    if low == high:
        return low
    query = f"SELECT id FROM {table} WHERE workspace_id = %(workspace)s AND id BETWEEN %(low)s AND %(high)s"
    found = await fetch_all(conn, workspace_id, untyped, f"{query} ORDER BY id LIMIT 2", low=low, high=high)
    if not found:
        raise NotFound(f"this workspace has no {noun} whose ID starts with {digits}; see ", listing)
    if len(found) > 1:
        raise UsageError(f"several {noun}s have an ID that starts with {digits}; give more of it")
    return UUID(str(found[0]["id"]))
