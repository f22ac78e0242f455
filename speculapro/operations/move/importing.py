"""Makes an export a workspace of this installation.

Nothing serves a workspace that has no row in `workspaces`. So that row comes last, in one short transaction
with the few tables that refer to it, when everything else is stored and the tallies are in Redis.
"""

from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from psycopg import errors
from psycopg.rows import dict_row

from speculapro.base.errors import Action, Conflict, Field, Invalid, Unavailable
from speculapro.base.settings import Settings
from speculapro.engine.presence import mark_written
from speculapro.operations.move import ledger
from speculapro.operations.move.exporting import OnStep
from speculapro.operations.move.folder import Folder, Manifest
from speculapro.operations.move.ledger import Move
from speculapro.operations.move.loading import Loader
from speculapro.operations.move.tables import Schema, read_schema
from speculapro.operations.rebuild import DAYS, Replay, load_plan
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection, use_workspace
from speculapro.services.postgres.migrate import check_hash_key, database
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit, registry
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.parties.lookup import imports_of
from speculapro.workspace.rules.warm_up import mark_warm

SQL = load_queries(__file__)
# If the source has the same Redis, neither its rebuilds nor its deletion may reach the target's keys.
# And an earlier import's generation is not used again, since workers may still have it cached.
_GENERATIONS_APART = 100


class Imported(NamedTuple):
    manifest: Manifest
    digest: str
    replayed: int | None = None  # None if an earlier run had finished
    has_early_records: bool = False


async def import_workspace(
    settings: Settings, actor: Actor, path: Path, days: int = DAYS, report: OnStep = lambda *_: None
) -> Imported:
    settings.require("SP_DB_URL", "SP_REDIS_URL", "SP_HASH_KEY")
    folder = Folder(path)
    manifest, digest = folder.manifest()
    async with (
        ledger.as_owner(settings, manifest.name) as conn,
        database(settings.db_system_url, as_system=True) as reader,
    ):
        await check_hash_key(conn, settings.hash_key)
        # 1. Refuse what can be refused before anything is written.
        schema, last = await read_schema(conn), await ledger.latest(conn, manifest.name)
        if last and last.is_finished and last.export == digest:
            return Imported(manifest, digest)
        _require_same_schema(manifest, schema)
        unfinished = last if last and not last.is_finished else None
        await _require_room(conn, manifest, digest, unfinished)
        _check_files(folder, manifest, report)
        # 2. Store what needs no row in `workspaces`.
        generation = max(manifest.generation, last.generation if last else 0) + _GENERATIONS_APART
        move = unfinished or await ledger.start(
            conn, actor, "import", manifest.id, manifest.name, generation, digest
        )
        await use_workspace(conn, manifest.id)
        loader = Loader(conn, folder, manifest, move, settings.hash_key)
        await _load_most(loader, schema, manifest, move, report)
        # 3. Rehearse the rest, which shows the rules' features.
        async with conn.transaction(force_rollback=True):
            workspace = await _load_rest(conn, loader, schema, manifest)
            plan, imports = (
                await load_plan(conn, workspace),
                (await imports_of(conn, [workspace]))[workspace.id],
            )
        on_progress = partial(report, "Records counted")
        async with aclosing(Replay(reader, settings, plan, days, on_progress, imports=imports)) as replay:
            # 4. Fill Redis.
            await replay.begin()
            await replay.count({})
            # 5. Store the rest, and with that serve it.
            async with conn.transaction():
                await _load_rest(conn, loader, schema, manifest)
                done = await _serve(Requester(conn, workspace, actor), replay, Imported(manifest, digest))
                await ledger.finish(conn, move)
        return done


def _require_same_schema(manifest: Manifest, schema: Schema) -> None:
    """Migrations also rewrite rows, so an export cannot simply be poured into a later schema."""
    made = f"the export was made by speculapro {manifest.release}"
    if unknown := set(manifest.migrations) - set(schema.migrations):
        raise Invalid(f"{made}, which has migration {max(unknown)}; upgrade this installation first")
    if missing := set(schema.migrations) - set(manifest.migrations):
        raise Invalid(
            f"{made}, before migration {min(missing)}; upgrade the source and export again, or import it with"
            " that release into a spare database, upgrade that, and export from there"
        )
    here = {table.name: table.columns for table in schema.moved}
    there = {name: table.columns for name, table in manifest.tables.items()}
    if differing := sorted(name for name in here | there if here.get(name) != there.get(name)):
        raise Invalid(
            f"these tables differ between the export and this database: {', '.join(differing)};"
            " undo what was changed by hand, or keep your own tables in another schema"
        )


async def _require_room(conn: Connection, manifest: Manifest, digest: str, unfinished: Move | None) -> None:
    name = manifest.name
    deleting = Action("workspace delete", (name, Field("yes")))
    if unfinished and unfinished.export != digest:
        what = "an import of another export" if unfinished.kind == "import" else "a deletion"
        raise Conflict(f"{what} of {name} is unfinished here; first run ", deleting)
    if await (await conn.execute(SQL["is_taken"], [manifest.id, name])).fetchone() == (True,):
        raise Conflict(
            f"workspace {name} already exists here; if these are the target's settings, see ",
            Action("workspace list"),
        )


def _check_files(folder: Folder, manifest: Manifest, report: OnStep) -> None:
    files = [manifest.device_key, *(file for table in manifest.tables.values() for file in table.files)]
    for done, file in enumerate(files, 1):
        folder.checked(file)
        report("Files checked", done, len(files))


async def _load_most(loader: Loader, schema: Schema, manifest: Manifest, move: Move, report: OnStep) -> None:
    tables = [table for table in schema.moved if not table.needs_workspace]
    files = [(table, file) for table in tables for file in manifest.tables[table.name].files]
    for done, (table, file) in enumerate(files[move.files_done :], move.files_done + 1):
        await loader.load_file(table, file)
        report("Files stored", done, len(files))
    for table in tables:
        await loader.finish_table(table)


async def _load_rest(conn: Connection, loader: Loader, schema: Schema, manifest: Manifest) -> Workspace:
    for table in schema.moved:
        if table.needs_workspace:
            await loader.load_table(table)
            await loader.finish_table(table)
    cursor = await conn.cursor(row_factory=dict_row).execute(SQL["workspace"], [manifest.id])
    [row] = await cursor.fetchall()
    return msgspec.convert(row | {"name": manifest.name}, Workspace)


async def _serve(by: Requester, replay: Replay, done: Imported) -> Imported:
    conn, workspace, manifest = by.conn, by.workspace, done.manifest
    await mark_written(conn, replay.store, workspace)
    if not await replay.is_undisturbed():
        raise Unavailable(
            f"Redis lost data or restarted, so {workspace.name} is not served yet; import again"
        )
    await mark_warm(conn, workspace, replay.plan.features)
    details = {"export": done.digest, "exported_at": manifest.exported_at, "rows": manifest.rows}
    details |= {"replayed": replay.counted, "cautions": manifest.cautions, "positions": manifest.positions}
    await audit.record(by, "workspace.import", workspace.name, after=details)
    await registry.lock_name(conn, workspace.name)
    try:
        await conn.execute(SQL["take_name"], [workspace.name, workspace.id])
    except errors.UniqueViolation:
        raise Conflict(f"another workspace {workspace.name} was created during the import") from None
    params = {"name": workspace.name, "positions": as_json(manifest.positions)}
    [(has_early_records,)] = await (await conn.execute(SQL["pass_over_exported"], params)).fetchall()
    return done._replace(replayed=replay.counted, has_early_records=has_early_records)
