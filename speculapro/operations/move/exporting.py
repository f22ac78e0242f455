"""Writes everything of one workspace, as of one instant, to a folder."""

from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from psycopg import AsyncCopy

from speculapro.base.errors import Field, Unavailable, UserError
from speculapro.base.settings import Settings
from speculapro.operations.move import draining
from speculapro.operations.move.draining import Drained
from speculapro.operations.move.folder import FORMAT, Folder, Manifest, Position, TableFiles
from speculapro.operations.move.tables import Schema, read_schema
from speculapro.records.fingerprint import device_key
from speculapro.services.postgres.migrate import check_hash_key, database
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit, registry
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.stored_records import filled_in

SQL = load_queries(__file__)
PIECE_BYTES = 4 << 20  # an import holds one in memory, and stores it in one transaction
# What people and rules add to. If one grows during an export, the export lacks something.
_WATCHED = {"audit_log": "audit entries", "feed": "changes to alerts and cases"}

OnStep = Callable[[str, int, int | None], None]  # what is being done, how many so far, and of how many


class Exported(NamedTuple):
    manifest: Manifest
    digest: str


async def export_workspace(
    settings: Settings,
    actor: Actor,
    name: str,
    path: Path,
    *,
    force: bool = False,
    report: OnStep = lambda *_: None,
) -> Exported:
    settings.require("SP_DB_URL", "SP_HASH_KEY")
    folder = Folder(path)
    async with database(settings.db_system_url, as_system=True) as conn:
        await check_hash_key(conn, settings.hash_key)
        by, schema = Requester(conn, await registry.find(conn, name), actor), await read_schema(conn)
        await conn.execute(SQL["configure"])
        with folder.writing():
            report("Waiting for the workers", 0, None)
            [(floor,)] = await (await conn.execute(SQL["floor"])).fetchall()
            drained = await _drain(by, settings, 0 if force else draining.PATIENCE_S)
            if drained.left and not force:
                raise Unavailable(
                    f"{name} is not drained: {', and '.join(drained.left)}; run the workers, or add ",
                    Field("force"),
                    " to export without that work",
                )
            cautions = [f"it was exported although {each}" for each in drained.left]
            async with by.transaction():  # first, since an interrupted export has taken data out too
                [(transaction,)] = await (await conn.execute(SQL["transaction"])).fetchall()
                details = {"folder": str(path.absolute()), "cautions": cautions, "transaction": transaction}
                await audit.record(by, "workspace.export", name, after=details)
            manifest, snapshot = await _write(by, settings, schema, folder, report)
            if not force:  # so that what came meanwhile is stored, and can be counted
                left = (await _drain(by, settings, draining.PATIENCE_S)).left
                cautions += [f"at the export's end, {each}" for each in left]
            since = {
                "floor": floor,
                "snapshot": snapshot,
                "topic_id": drained.topic_id,
                "ends": list(drained.ends),
            }
            manifest.cautions = cautions + await _what_it_lacks(by, schema, manifest, since)
            return Exported(manifest, folder.seal(manifest))


async def _drain(by: Requester, settings: Settings, patience_s: float) -> Drained:
    try:
        return await draining.drain(by.conn, settings, by.workspace.name, patience_s)
    except UserError as error:
        return Drained([f"the workers' progress is unknown ({error})"])


async def _write(
    by: Requester, settings: Settings, schema: Schema, folder: Folder, report: OnStep
) -> tuple[Manifest, str]:
    """Also returns the snapshot that it read."""
    conn, tables, done = by.conn, {}, 0
    async with by.snapshot():
        for table in schema.moved:
            await conn.execute(table.statement(SQL["lock"]))
        [(now, snapshot, next_transaction)] = await (await conn.execute(SQL["snapshot"])).fetchall()
        if (workspace := await registry.find(conn, by.workspace.name)).id != by.workspace.id:
            raise Unavailable(f"{workspace.name} was replaced just now; export again")
        positions = await (await conn.execute(SQL["positions"], [workspace.name])).fetchall()
        for table in schema.moved:
            written = tables[table.name] = TableFiles(table.columns)
            async with conn.cursor().copy(table.statement(SQL["copy"]), [workspace.id]) as copy:
                async for piece in _pieces(copy):
                    written.files.append(folder.add(table.name, len(written.files), piece))
                    written.rows += piece.count(b"\n")  # COPY escapes those within a row
                    report("Rows exported", done + written.rows, None)
            done += written.rows
    manifest = Manifest(
        format=FORMAT,
        release=version("speculapro"),
        migrations=schema.migrations,
        name=workspace.name,
        id=workspace.id,
        generation=workspace.generation,
        exported_at=now,
        next_transaction=next_transaction,
        positions=[Position(*row) for row in positions],
        cautions=[],
        device_key=folder.add("device-key", 0, device_key(settings.hash_key, workspace)),
        tables=tables,
    )
    return manifest, snapshot


async def _pieces(copy: AsyncCopy) -> AsyncIterator[bytearray]:
    piece = bytearray()
    async for row in copy:
        piece += row
        if len(piece) >= PIECE_BYTES:
            yield piece
            piece = bytearray()
    if piece:
        yield piece


async def _what_it_lacks(
    by: Requester, schema: Schema, manifest: Manifest, since: dict[str, object]
) -> list[str]:
    params = {"workspace": manifest.id, **since}
    [(records,)] = await (await by.conn.execute(filled_in(SQL["stored_since"]), params)).fetchall()
    added = {"records": records} | {
        _WATCHED[table.name]: await table.count_rows(by.conn, manifest.id) - manifest.tables[table.name].rows
        for table in schema.moved
        if table.name in _WATCHED
    }
    cautions = []
    if grown := [f"{noun} ({count:,})" for noun, count in added.items() if count > 0]:
        cautions.append(
            f"{manifest.name} was still in use, so the export may lack its newest {', '.join(grown)}"
        )
    if schema.detached:
        cautions.append(f"the export has nothing of these detached months: {', '.join(schema.detached)}")
    return cautions
