"""Connections to PostgreSQL. All are in autocommit mode; callers open transactions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from uuid import UUID

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import AsyncConnectionPool

from speculapro.base.errors import ConfigError

Connection = psycopg.AsyncConnection[Any]
Pool = AsyncConnectionPool[Connection]

# Without these a lost network goes unnoticed for hours. The URL may override each.
_DEFAULTS = {
    "application_name": "speculapro",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_READ_ONLY = (b"default_transaction_read_only", b"in_hot_standby")


def _conninfo(url: str, **defaults: str) -> str:
    try:
        given = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        # libpq's own message quotes the text, password and all.
        raise ConfigError(
            "config: a database URL is not like postgresql://user:password@host:5432/database"
        ) from None
    return make_conninfo("", **{**_DEFAULTS, **defaults, **given, "client_encoding": "UTF8"})


async def _configure(conn: Connection, settings: str = "") -> None:
    # Compiling a batch's statements takes longer than running them, and the alert merge
    # relies on each statement seeing what was committed while it waited for a lock.
    await conn.execute(
        "SET TIME ZONE 'UTC'; SET jit = off; SET default_transaction_isolation = 'read committed'; "
        + settings
    )


async def connect(url: str) -> Connection:
    conn = await psycopg.AsyncConnection.connect(_conninfo(url), autocommit=True)
    await _configure(conn)
    return conn


async def open_pool(url: str, max_size: int = 2, timeout_s: float = 5.0, settings: str = "") -> Pool:
    """A small pool, for a writer. A dead connection fails its user once and is then replaced."""
    conninfo = _conninfo(url, target_session_attrs="read-write")
    # A pool reports a bad login only as a timeout, so try one directly first.
    await (await connect(conninfo)).close()
    pool: Pool = AsyncConnectionPool(
        conninfo,
        kwargs={"autocommit": True},
        configure=partial(_configure, settings=settings),
        min_size=1,
        max_size=max_size,
        timeout=timeout_s,
        # The pool's backoff doubles until this limit; a short one notices a recovery soon.
        reconnect_timeout=5.0,
        open=False,
    )
    await pool.open(wait=True)
    return pool


@asynccontextmanager
async def borrow(pool: Pool) -> AsyncIterator[Connection]:
    """One of the pool's. A demoted server keeps its sockets, and the pool would keep them for an hour."""
    async with pool.connection() as conn:
        try:
            yield conn
        finally:
            # The server reports these with its replies, so looking costs no trip.
            if not conn.closed and b"on" in map(conn.pgconn.parameter_status, _READ_ONLY):
                await conn.close()


async def bypasses_security(conn: Connection) -> bool:
    """BYPASSRLS is not inherited from a group."""
    cursor = await conn.execute("SELECT rolbypassrls OR rolsuper FROM pg_roles WHERE rolname = current_user")
    return await cursor.fetchone() == (True,)


async def require_system_role(conn: Connection) -> None:
    """Refuse a login that would silently see no rows."""
    if not await bypasses_security(conn):
        raise ConfigError(
            "persist/stream/worker roles: database role cannot bypass row-level security"
            " (set SP_DB_SYSTEM_URL to the speculapro_system role)"
        )


@asynccontextmanager
async def workspace_transaction(conn: Connection, workspace_id: UUID) -> AsyncIterator[None]:
    """A transaction in which row-level security admits one workspace's rows."""
    async with conn.transaction():
        await conn.execute("SELECT set_config('speculapro.workspace_id', %s, true)", [str(workspace_id)])
        yield


async def use_workspace(conn: Connection, workspace_id: UUID) -> None:
    """Admit one workspace's rows for the rest of the session, or until the next call."""
    await conn.execute("SELECT set_config('speculapro.workspace_id', %s, false)", [str(workspace_id)])
