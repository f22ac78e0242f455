"""A database with the deployment page's roles, none of them a superuser, and settings to reach it."""

import asyncio
import secrets
from functools import cache
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from speculapro.base.settings import from_mapping
from speculapro.dev.supervised import Supervised
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.migrate import migrate
from tests.support.books import empty_database
from tests.support.database import all_rows, fetch
from tests.support.pipeline import invoke

LOGINS = {"SP_DB_URL": "speculapro_app", "SP_DB_SYSTEM_URL": "speculapro_system"}


@cache
def _template(postgres_url: str) -> str:
    """The name of a database that its owner has migrated."""

    async def prepare(url: str) -> str:
        async with await connect(url) as conn:
            await migrate(conn)
            return conn.info.dbname

    return asyncio.run(prepare(empty_database(postgres_url)))


class Installation:
    """It has a hash key of its own, and stands in for a stack in the helpers of `pipeline`."""

    def __init__(self, postgres_url: str, directory: Path, **env: str) -> None:
        owner_url = empty_database(postgres_url, f"TEMPLATE {_template(postgres_url)} STRATEGY file_copy")
        self.all_rows_url, self.directory = all_rows(owner_url), directory
        urls = {name: make_conninfo(owner_url, user=login) for name, login in LOGINS.items()}
        self.env = env | urls | {"SP_DB_ADMIN_URL": owner_url, "SP_HASH_KEY": secrets.token_hex(32)}
        self.settings = from_mapping(self.env)

    def supervisor(self, role: str) -> Supervised:
        return Supervised(self.directory, self.env, role)

    def sql(self, query: str, *params) -> list[tuple]:
        return fetch(self.all_rows_url, query, *params)

    def said(self, *args) -> str:
        """What a command that succeeds tells its user."""
        result = invoke(self, *args)
        assert result.exit_code == 0, (result.exception, result.output)
        return result.stderr

    def contents(self, workspace_id) -> dict[str, list[dict]]:
        """Every row of the workspace, in whichever table, found without the product's help."""
        with psycopg.connect(self.all_rows_url) as conn:
            tables = conn.execute(
                "SELECT table_name FROM information_schema.columns"
                " WHERE column_name = 'workspace_id' AND table_name !~ '^records_[0-9]'"
            )
            keys = {"workspaces": "id"} | {name: "workspace_id" for (name,) in tables}
            reading = " UNION ALL ".join(
                f"SELECT '{name}', json_agg(t ORDER BY t::text) FROM {name} t WHERE {key} = '{workspace_id}'"
                for name, key in keys.items()
            )
            return {name: rows for name, rows in conn.execute(reading) if rows}
