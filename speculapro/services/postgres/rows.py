"""Runs a statement for one workspace, which it names as %(workspace)s, and returns typed rows."""

from collections.abc import Callable
from typing import Any, TypeVar
from uuid import UUID

from psycopg.rows import kwargs_row

from speculapro.base.errors import Action, UsageError
from speculapro.services.postgres.connect import Connection, workspace_transaction

Row = TypeVar("Row")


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


def parse_id(text: str | UUID, noun: str) -> UUID:
    try:
        return UUID(str(text).strip())
    except ValueError:
        raise UsageError(f"{text!r} is not an ID; copy one from ", Action(f"{noun}s list")) from None
