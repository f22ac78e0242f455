"""The tables that hold a workspace's rows. They come from the catalogue, so a new one needs no code here."""

from graphlib import TopologicalSorter
from typing import NamedTuple
from uuid import UUID

from psycopg import sql

from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)
# Deleted with their workspace, but not exported.
LEFT_OUT = {
    "sessions",  # people sign in again
    "written_generations",  # it describes the source's Redis
}
# Workers add these to `counts` whether or not their workspace exists.
_ACTED_ON = {"workspaces", "count_changes"}


class Table(NamedTuple):
    name: str
    columns: list[str]  # but for generated ones
    # Its rows come and go in the same transaction as the row in `workspaces`, since they refer to it.
    needs_workspace: bool

    def statement(self, text: str, **parts: sql.Composable) -> sql.Composed:
        """Fills in {table}, {columns}, and {key}, which is the column with the workspace's ID."""
        return sql.SQL(text).format(
            table=sql.Identifier(self.name),
            columns=sql.SQL(", ").join(map(sql.Identifier, self.columns)),
            key=sql.Identifier("id" if self.name == "workspaces" else "workspace_id"),
            **parts,
        )

    async def count_rows(self, conn: Connection, workspace_id: UUID) -> int:
        [(rows,)] = await (await conn.execute(self.statement(SQL["count"]), [workspace_id])).fetchall()
        return int(rows)


class Schema(NamedTuple):
    migrations: list[str]
    tables: list[Table]  # each after those that it refers to
    detached: list[str]  # months of records

    @property
    def moved(self) -> list[Table]:
        return [table for table in self.tables if table.name not in LEFT_OUT]


async def read_schema(conn: Connection) -> Schema:
    found = await (await conn.execute(SQL["tables"])).fetchall()
    columns = {name: its_columns for name, is_detached, its_columns, _ in found if not is_detached}
    parents = {
        name: [each for each in named if each in columns] for name, *_, named in found if name in columns
    }
    tables: dict[str, Table] = {}
    for name in TopologicalSorter(parents).static_order():
        needs_workspace = name in _ACTED_ON or any(tables[each].needs_workspace for each in parents[name])
        tables[name] = Table(name, columns[name], needs_workspace)
    migrations = [name for (name,) in await (await conn.execute(SQL["migrations"])).fetchall()]
    return Schema(migrations, list(tables.values()), [name for name, *_ in found if name not in columns])
