"""The check that a second person agrees."""

from speculapro.base.errors import UserError
from speculapro.services.postgres.connect import Connection


async def current_login(conn: Connection) -> str:
    [(login,)] = await (await conn.execute("SELECT session_user")).fetchall()
    return str(login)


async def require_second_login(conn: Connection, first_login: str, deed: str) -> None:
    """The four-eyes check."""
    if await current_login(conn) == first_login:
        raise UserError(
            f"the database login {first_login} {deed}; this workspace needs a second person,"
            " with their own login in SP_DB_URL"
        )
