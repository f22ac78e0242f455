"""A database with the deployment page's roles, none of them a superuser, and settings to reach it."""

import asyncio
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from speculapro.base.settings import from_mapping
from speculapro.dev.supervised import Supervised
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.migrate import migrate
from tests.support.books import empty_database
from tests.support.pipeline import invoke

OWNER = "tables_owner"
ROLES = (f"{OWNER} LOGIN", "speculapro_app LOGIN", "speculapro_system LOGIN BYPASSRLS")


@cache
def _template(superuser_url: str) -> str:
    """The name of a database that its owner has migrated."""

    async def prepare(url: str) -> str:
        async with await connect(make_conninfo(url, user=OWNER)) as conn:
            await migrate(conn)
            return conn.info.dbname

    with psycopg.connect(superuser_url, autocommit=True) as conn:
        for role in ROLES:
            with suppress(psycopg.errors.DuplicateObject):
                conn.execute(f"CREATE ROLE {role}")
    return asyncio.run(prepare(empty_database(superuser_url, f"OWNER {OWNER}")))


class Installation:
    """It has a hash key of its own, and stands in for a stack in the helpers of `pipeline`."""

    def __init__(self, superuser_url: str, directory: Path, **env: str) -> None:
        options = f"OWNER {OWNER} TEMPLATE {_template(superuser_url)} STRATEGY file_copy"
        self.superuser_url = empty_database(superuser_url, options)
        self.directory = directory
        logins = {
            "SP_DB_URL": "speculapro_app",
            "SP_DB_SYSTEM_URL": "speculapro_system",
            "SP_DB_ADMIN_URL": OWNER,
        }
        urls = {
            name: make_conninfo(self.superuser_url, user=login, password="") for name, login in logins.items()
        }
        self.env = env | urls | {"SP_HASH_KEY": secrets.token_hex(32)}
        self.settings = from_mapping(self.env)

    def supervisor(self, role: str) -> Supervised:
        return Supervised(self.directory, self.env, role)

    def sql(self, query: str, *params) -> list[tuple]:
        """As the superuser, who sees everything."""
        with psycopg.connect(self.superuser_url, autocommit=True) as conn:
            cursor = conn.execute(query, params or None)
            return cursor.fetchall() if cursor.description is not None else []

    def said(self, *args) -> str:
        """What a command that succeeds tells its user."""
        result = invoke(self, *args)
        assert result.exit_code == 0, (result.exception, result.output)
        return result.stderr

    def contents(self, workspace_id) -> dict[str, list[dict]]:
        """Every row of the workspace, in whichever table, found without the product's help."""
        with psycopg.connect(self.superuser_url) as conn:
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
