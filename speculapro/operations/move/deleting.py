"""Removes a workspace from PostgreSQL and Redis: first its row, which ends its service, then the rest."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple
from uuid import UUID

from psycopg import errors

from speculapro.base.errors import Action, Conflict, NotFound
from speculapro.base.settings import Settings
from speculapro.features.keys import generation_in, pattern_of
from speculapro.operations.move import ledger
from speculapro.operations.move.exporting import OnStep
from speculapro.operations.move.ledger import Move
from speculapro.operations.move.tables import Schema, Table, read_schema
from speculapro.operations.rebuild import grace_s, no_other_rebuild
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection, use_workspace
from speculapro.services.postgres.migrate import database
from speculapro.services.postgres.sql import load_queries, text_array
from speculapro.services.redis import Command, RedisClient
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.stored_records import filled_in

SQL = load_queries(__file__)
STEP_ROWS = 2000
_MOST_PASSES = 10


class Deleted(NamedTuple):
    rows: int  # by this run
    keys: int
    detached: list[str]  # months of records, which may still have some of it
    unexported: int  # records that came after its last export, if it had one


async def delete_workspace(
    settings: Settings, actor: Actor, name: str, report: OnStep = lambda *_: None
) -> Deleted:
    """Also clears an unfinished import. For a name that is already deleted, it looks for leftovers again."""
    settings.require("SP_DB_URL", "SP_REDIS_URL")
    redis = RedisClient(settings.redis)
    try:
        async with ledger.as_owner(settings, name) as conn:
            await redis.ping()
            await conn.execute(SQL["allow"])
            schema, move, rows = await read_schema(conn), await ledger.latest(conn, name), 0
            if move and not move.is_finished:
                if move.kind == "import":
                    move = await ledger.start(conn, actor, "delete", move.workspace_id, name, move.generation)
            elif found := await registry.find_with_revision(conn, name):
                move, rows = await _end_service(conn, actor, found[0], schema)
                await asyncio.sleep(grace_s(settings))
            elif move is None:
                raise NotFound(f"there is no workspace {name!r}; see ", Action("workspace list"))
            return await _sweep(conn, redis, move, schema, rows, report)
    finally:
        await redis.close()


async def unexported_records(settings: Settings, name: str) -> int:
    """How many came after its last export, if it had one. It changes nothing."""
    async with database(settings.db_system_url, as_system=True) as conn:
        found = await registry.find_with_revision(conn, name)
        return await _count_unexported(conn, found[0].id) if found else 0


async def _count_unexported(conn: Connection, workspace_id: UUID) -> int:
    [(count,)] = await (
        await conn.execute(filled_in(SQL["unexported"]), {"workspace": workspace_id})
    ).fetchall()
    return int(count)


async def _end_service(
    conn: Connection, actor: Actor, workspace: Workspace, schema: Schema
) -> tuple[Move, int]:
    """Also returns how many rows went with the workspace's own."""
    name, rows = workspace.name, 0
    await use_workspace(conn, workspace.id)
    async with no_other_rebuild(conn, workspace.id, name), conn.transaction():
        await conn.execute(SQL["lock_holds"])
        [(generation,)] = await (await conn.execute(SQL["lock"], [workspace.id])).fetchall()
        [(holds,)] = await (await conn.execute(SQL["holds"], [workspace.id])).fetchall()
        if holds:
            raise Conflict(
                f"{name} cannot be deleted while it has holds ({holds:,}); see ", Action("holds list")
            )
        for table in reversed(schema.tables):
            if table.needs_workspace:
                rows += (await conn.execute(table.statement(SQL["delete_all"]), [workspace.id])).rowcount
        # Last, since other workspaces share the batches that these hold back.
        await registry.lock_generation(conn, workspace)
        await registry.lock_name(conn, name)
        await conn.execute(SQL["pass_over_read"], [name])
        return await ledger.start(conn, actor, "delete", workspace.id, name, generation), rows


async def _sweep(
    conn: Connection, redis: RedisClient, move: Move, schema: Schema, rows: int, report: OnStep
) -> Deleted:
    """Until a pass finds nothing, since work that was in hand may still add a little."""
    await use_workspace(conn, move.workspace_id)
    unexported, keys = await _count_unexported(conn, move.workspace_id), 0

    def count(deleted: int) -> None:
        nonlocal rows
        rows += deleted
        report("Rows deleted", rows, None)

    for _ in range(_MOST_PASSES):
        before = rows, keys
        with suppress(errors.ForeignKeyViolation):  # from such a row, which the next pass takes first
            for table in reversed(schema.tables):
                await _empty(conn, table, move, count)
            keys += await _drop_keys(redis, move)
            if (rows, keys) == before:
                await ledger.finish(conn, move)
                return Deleted(rows, keys, schema.detached, unexported)
    raise Conflict(f"something still writes to {move.name} or refers to it; stop that, and delete again")


async def _empty(conn: Connection, table: Table, move: Move, count: Callable[[int], None]) -> None:
    deleting = table.statement(SQL["delete_some"])
    async with conn.cursor("addresses", withhold=True) as cursor:
        await cursor.execute(table.statement(SQL["addresses"]), [move.workspace_id])
        while step := await cursor.fetchmany(STEP_ROWS):
            for partition, found in groupby(sorted(step), itemgetter(0)):
                params = [text_array([address for _, address in found]), partition, move.workspace_id]
                async with conn.transaction():
                    await conn.execute(SQL["by_address"])
                    deleted = (await conn.execute(deleting, params, prepare=False)).rowcount
                count(deleted)


async def _drop_keys(redis: RedisClient, move: Move) -> int:
    """With the generations that a rebuild may leave. Any other is another copy's, on the same Redis."""
    doomed: list[Command] = []
    dropped = 0
    async for key in redis.keys(pattern_of(move.workspace_id)):
        if abs(generation_in(key) - move.generation) <= 1:
            doomed.append(("UNLINK", key))
        if len(doomed) == STEP_ROWS:
            dropped, doomed = dropped + sum(await redis.run(doomed)), []
    return dropped + int(sum(await redis.run(doomed)))
