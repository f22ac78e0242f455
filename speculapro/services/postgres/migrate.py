"""Brings the schema up to date, and checks that a database suits this release."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from psycopg import errors

from speculapro.base.errors import ConfigError
from speculapro.services.postgres.connect import Connection, connect, require_system_role
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)
MIGRATIONS = Path(__file__).with_name("migrations")
_ROLES = {"speculapro_app": "LOGIN", "speculapro_system": "LOGIN BYPASSRLS"}
_OLDEST_SERVER = 150000


async def migrate(conn: Connection, directory: Path = MIGRATIONS) -> list[str]:
    """Apply what is missing, all or nothing, and return its names. Safe to repeat and to race."""
    _require_suitable_server(conn)
    try:
        await _create_roles(conn)
        async with conn.transaction():
            await conn.execute(SQL["lock"])
            await conn.execute(SQL["create_ledger"])
            missing = await pending(conn, directory)
            for name in missing:
                await conn.execute((directory / f"{name}.sql").read_bytes())
                await conn.execute(SQL["note_applied"], [name])
    except errors.InsufficientPrivilege as error:
        raise ConfigError(
            f"cannot migrate as {conn.info.user}: {error.diag.message_primary}"
            " (set SP_DB_ADMIN_URL to a superuser, or to the database's owner once the roles exist)"
        ) from None
    return missing


async def pending(conn: Connection, directory: Path = MIGRATIONS) -> list[str]:
    """The migrations still to apply. Refuses a database that a later release has migrated."""
    known = {path.stem for path in directory.glob("*.sql")}
    applied: set[str] = set()
    if await (await conn.execute(SQL["has_ledger"])).fetchone() == (True,):
        applied = {name for (name,) in await (await conn.execute(SQL["applied"])).fetchall()}
    if unknown := applied - known:
        raise ConfigError(
            f"the database is newer than this release (it has migration {max(unknown)}); upgrade speculapro"
        )
    return sorted(known - applied)


async def require_current(conn: Connection) -> None:
    if missing := await pending(conn):
        raise ConfigError(f"the database lacks migration {missing[0]}; run `speculapro migrate`")


@asynccontextmanager
async def database(url: str, *, as_system: bool = False) -> AsyncIterator[Connection]:
    """A connection to a database whose schema is current."""
    async with await connect(url) as conn:
        await require_current(conn)
        if as_system:
            await require_system_role(conn)
        yield conn


async def check_hash_key(conn: Connection, key: bytes) -> None:
    """Remember the first key that is used, by a digest, and refuse any other."""
    digest = hmac.digest(key, b"speculapro hash key check", "sha256")
    await conn.execute(SQL["remember_hash_key"], [digest])
    if await (await conn.execute(SQL["hash_key"])).fetchone() != (digest,):
        raise ConfigError(
            "config: SP_HASH_KEY is not the key that this database was set up with;"
            " restore the original, or every known device would look new"
        )


def _require_suitable_server(conn: Connection) -> None:
    if conn.info.server_version < _OLDEST_SERVER:
        raise ConfigError(f"PostgreSQL {conn.info.server_version // 10000} is too old; use 15 or later")
    if (encoding := conn.info.parameter_status("server_encoding")) != "UTF8":
        raise ConfigError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")


async def _create_roles(conn: Connection) -> None:
    for role, attributes in _ROLES.items():
        if not await (await conn.execute(SQL["find_role"], [role])).fetchone():
            # Roles belong to the whole server, so a migration of another database may get there first.
            with suppress(errors.DuplicateObject, errors.UniqueViolation):
                await conn.execute(f"CREATE ROLE {role} {attributes}")
