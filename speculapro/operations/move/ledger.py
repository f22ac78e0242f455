"""The table `moves`, by which an import or a deletion goes on where it stopped."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal, NamedTuple
from uuid import UUID

from psycopg import errors

from speculapro.base.errors import ConfigError, Conflict
from speculapro.base.settings import Settings
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.migrate import database
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Actor

SQL = load_queries(__file__)
Kind = Literal["import", "delete"]


class Move(NamedTuple):
    number: int
    kind: Kind
    workspace_id: UUID
    name: str
    generation: int
    export: str
    files_done: int
    is_finished: bool


@asynccontextmanager
async def as_owner(settings: Settings, name: str) -> AsyncIterator[Connection]:
    """A connection of the tables' owner, and the only one that is importing or deleting this name."""
    async with database(settings.db_admin_url) as conn:
        if await (await conn.execute(SQL["is_owner"])).fetchone() != (True,):
            raise ConfigError(
                f"config: {conn.info.user} does not own the tables; set SP_DB_ADMIN_URL to their owner"
            )
        try:
            await conn.execute(SQL["take_turn"], [name])
        except errors.LockNotAvailable:
            raise Conflict(f"another command is importing or deleting {name}; wait for it to end") from None
        yield conn


async def latest(conn: Connection, name: str) -> Move | None:
    row = await (await conn.execute(SQL["latest"], [name])).fetchone()
    return Move(*row) if row else None


async def start(
    conn: Connection,
    actor: Actor,
    kind: Kind,
    workspace_id: UUID,
    name: str,
    generation: int,
    export: str = "",
) -> Move:
    params = {
        "kind": kind,
        "workspace": workspace_id,
        "name": name,
        "generation": generation,
        "export": export,
    }
    cursor = await conn.execute(SQL["start"], params | {"actor": actor.name, "reason": actor.reason})
    [row] = await cursor.fetchall()
    return Move(*row)


async def note_file(conn: Connection, move: Move) -> None:
    await conn.execute(SQL["note_file"], [move.number])


async def finish(conn: Connection, move: Move) -> None:
    await conn.execute(SQL["finish"], [move.number])
