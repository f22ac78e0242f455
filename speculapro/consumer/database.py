"""A worker's one PostgreSQL connection."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import psycopg

from speculapro.base.errors import Unavailable
from speculapro.base.settings import Settings
from speculapro.services.postgres.connect import Connection, connect, require_system_role
from speculapro.services.postgres.migrate import check_hash_key, require_current


class Database:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._conn: Connection | None = None

    async def check(self) -> None:
        """Refuse to start on a database that this worker could not use, or could misuse."""
        try:
            async with self.session() as conn:
                await require_system_role(conn)
                await require_current(conn)
                if self._settings.hash_key:  # the worker role needs none
                    await check_hash_key(conn, self._settings.hash_key)
        except psycopg.Error as error:
            cause = str(error).strip().partition("\n")[0]
            raise Unavailable(f"PostgreSQL: {cause}; run `speculapro doctor`") from None

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Connection]:
        """Work with a deadline, since a frozen server answers no time-out of its own."""
        try:
            async with asyncio.timeout(self._settings.worker_timeout_s * 2 / 3):
                if self._conn is None:
                    self._conn = await connect(self._settings.db_system_url)
                    # Or a worker that waits for a lock would say nothing, and seem to be gone.
                    await self._conn.execute("SET lock_timeout = '10s'")
                yield self._conn
        except (psycopg.Error, TimeoutError):
            await self.close()  # after a failover it may be open, but to a server that is read-only
            raise

    async def close(self) -> None:
        conn, self._conn = self._conn, None
        if conn:
            await conn.close()
