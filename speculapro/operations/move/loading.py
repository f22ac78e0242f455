"""Stores an export's rows as they were, but for the few values that belong to a server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import psycopg
from psycopg import sql
from zstandard import ZstdError

from speculapro.base.errors import Action, Field, Invalid
from speculapro.operations.move import ledger
from speculapro.operations.move.folder import File, Folder, Manifest
from speculapro.operations.move.ledger import Move
from speculapro.operations.move.tables import Table
from speculapro.records.fingerprint import wrapped
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)
_FREE_LEASE = {"lease": "NULL", "lease_until": "'-infinity'"}
# By table and column, what is stored in place of the exported value.
_REPLACED = {
    "workspaces": {
        # Taking the real name holds back the readers of its early records, so that comes last.
        "name": "'importing ' || name",
        "generation": "%(generation)s",
        "wrapped_device_key": "%(wrapped_device_key)s",
        # Workers may still have cached it, if it has been here before.
        "setup_revision": "setup_revision + 1",
        "parties_revision": "parties_revision + 1",
    },
    "records": {"stored_by": SQL["stored_by"]},
    "record_updates": {"stored_by": SQL["stored_by"]},
    "schedules": {"horizon": SQL["horizon"]} | _FREE_LEASE,
    "webhooks": _FREE_LEASE,
}


class Loader:
    """Its connection is the owner's, and admits the workspace's rows."""

    def __init__(
        self, conn: Connection, folder: Folder, manifest: Manifest, move: Move, hash_key: bytes
    ) -> None:
        self._conn = conn
        self._folder = folder
        self._manifest = manifest
        self._move = move
        self._params = {
            "generation": move.generation,
            "next_transaction": manifest.next_transaction,
            "wrapped_device_key": wrapped(folder.content(manifest.device_key), hash_key, manifest.id),
        }

    async def load_file(self, table: Table, file: File) -> None:
        """In a transaction of its own, which the ledger notes."""
        async with self._staged(table, file), self._conn.transaction():
            await self._insert(table)
            await ledger.note_file(self._conn, self._move)

    async def load_table(self, table: Table) -> None:
        """In the caller's transaction."""
        for file in self._manifest.tables[table.name].files:
            async with self._staged(table, file):
                await self._insert(table)

    async def finish_table(self, table: Table) -> None:
        """Checks its count, and makes sure that new rows are numbered after the imported ones."""
        conn, manifest = self._conn, self._manifest
        if (rows := await table.count_rows(conn, manifest.id)) != (
            wanted := manifest.tables[table.name].rows
        ):
            raise self._misfit(f"{table.name} has {rows:,} rows of it, and the manifest says {wanted:,}")
        for column, sequence in await (await conn.execute(SQL["numbered"], [table.name])).fetchall():
            async with conn.transaction():
                await conn.execute(SQL["take_turn_at_sequences"])
                statement = table.statement(SQL["move_sequence"], column=sql.Identifier(column))
                await conn.execute(statement, {"sequence": sequence, "workspace": manifest.id})

    @asynccontextmanager
    async def _staged(self, table: Table, file: File) -> AsyncIterator[None]:
        conn = self._conn
        try:
            content = self._folder.content(file)
            await conn.execute(table.statement(SQL["stage"]))
            async with conn.cursor().copy(SQL["copy"]) as copy:
                await copy.write(content)
            if table.name == "records":
                await conn.execute(SQL["add_months"], prepare=False)
            yield
        except (psycopg.IntegrityError, psycopg.DataError, ZstdError) as error:
            raise self._misfit(f"{file.name}: {str(error).splitlines()[0]}") from None
        await conn.execute(SQL["unstage"])

    async def _insert(self, table: Table) -> None:
        replaced = _REPLACED.get(table.name, {})
        values = (
            sql.SQL(replaced[each]) if each in replaced else sql.Identifier(each) for each in table.columns
        )
        statement = table.statement(SQL["insert"], values=sql.SQL(", ").join(values))
        await self._conn.execute(SQL["quiet_triggers"], ["on"])
        await self._conn.execute(statement, self._params, prepare=False)
        await self._conn.execute(SQL["quiet_triggers"], ["off"])

    def _misfit(self, reason: str) -> Invalid:
        name = self._manifest.name
        return Invalid(
            f"{name} cannot be imported: {reason}; clear what was loaded with ",
            Action("workspace delete", (name, Field("yes"))),
        )
