"""Signing in and sessions. A session opens each workspace that the proof was good for."""

import secrets
from collections.abc import AsyncIterator
from typing import NamedTuple

from speculapro.base.errors import Forbidden, NotSignedIn
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit, registry
from speculapro.workspace.access import passwords, users
from speculapro.workspace.access.keys import digest_of
from speculapro.workspace.access.requester import Actor, Requester

SQL = load_queries(__file__)
_NO_MATCH = (
    f"that address and password do not match. After {users.MAX_ATTEMPTS} wrong passwords in a row,"
    f" even the right one is refused for {users.LOCKED_FOR_S // 60} minutes"
)


class Limits(NamedTuple):
    idle_s: float
    total_s: float


async def sign_in(conn: Connection, email: str, password: str, limits: Limits) -> str:
    """Returns the session's secret."""
    token, opened = secrets.token_urlsafe(32), False
    for by, password_hash in await _opened_by(conn, email, password):
        opened |= await _start(by, token, limits, "password", password_hash=password_hash)
    if not opened:
        raise NotSignedIn(_NO_MATCH)
    return token


async def sign_in_vouched(conn: Connection, email: str, subject: str, limits: Limits) -> str:
    """For an address that OpenID Connect has proved. It stays tied to the first subject that had it."""
    token, opened = secrets.token_urlsafe(32), False
    async for by in _as_user(conn, email):
        opened |= await _start(by, token, limits, "oidc", subject=subject)
    if not opened:
        raise NotSignedIn(f"no workspace admits this account of {email}; ask an admin to add or reset you")
    return token


async def resume(conn: Connection, token: str, workspace_name: str, limits: Limits) -> Requester | None:
    """With the roles that the user has now."""
    if found := await registry.find_with_revision(conn, workspace_name):
        nobody = Requester(conn, found[0])
        for row in await nobody.fetch_all(
            rows.untyped, SQL["resume"], digest=digest_of(token), **limits._asdict()
        ):
            return Requester(
                conn, found[0], Actor(row["email"], is_verified=True, roles=frozenset(row["roles"]))
            )
    return None


async def workspaces_of(conn: Connection, token: str) -> list[str]:
    """The session may have expired in some of them."""
    return [name for (name,) in await (await conn.execute(SQL["workspaces"], [digest_of(token)])).fetchall()]


async def sign_out(conn: Connection, token: str) -> None:
    for name in await workspaces_of(conn, token):
        by = Requester(conn, await registry.find(conn, name))
        async with by.transaction():
            await by.execute(SQL["end"], digest=digest_of(token))


async def change_password(by: Requester, present: str, password: str, token: str) -> list[str]:
    """In every workspace that the present password opens, which it returns. Other sessions there end."""
    new_hash = await passwords.hashed(password)
    opened = await _opened_by(by.conn, by.actor.name, present)
    if by.workspace.id not in [there.workspace.id for there, _ in opened]:
        raise Forbidden(
            _NO_MATCH.replace("that address and password do not match", "that is not your password")
        )
    for there, old_hash in opened:
        async with there.transaction():
            await there.execute(SQL["change_password"], email=by.actor.name, old=old_hash, new=new_hash)
            await there.execute(SQL["end_others"], email=by.actor.name, digest=digest_of(token))
            await audit.record(there, "user.change_password", by.actor.name)
    return [there.workspace.name for there, _ in opened]


async def _as_user(conn: Connection, email: str) -> AsyncIterator[Requester]:
    if address := users.as_address(email):
        for name in await users.workspaces_of(conn, address):
            yield Requester(conn, await registry.find(conn, name), Actor(address, is_verified=True))


async def _opened_by(conn: Connection, email: str, password: str) -> list[tuple[Requester, str]]:
    """An attempt is counted before it is checked, so that many at once gain nothing."""
    opened, verdicts = [], {}
    limit = {"most": users.MAX_ATTEMPTS, "locked_s": users.LOCKED_FOR_S}
    async for by in _as_user(conn, email):
        for row in await by.fetch_all(rows.untyped, SQL["attempt"], email=by.actor.name, **limit):
            if (stored := row["password_hash"]) not in verdicts:
                verdicts[stored] = await passwords.matches(stored, password)
            if verdicts[stored]:
                opened.append((by, stored))
            elif row["attempts"] == users.MAX_ATTEMPTS:
                async with by.transaction():
                    await audit.record(Requester(conn, by.workspace), "user.lock", by.actor.name)
    if not verdicts:
        await passwords.matches(None, password)
    return opened


async def _start(
    by: Requester,
    token: str,
    limits: Limits,
    way: str,
    password_hash: str | None = None,
    subject: str | None = None,
) -> bool:
    """False if the user was disabled or given a new password meanwhile."""
    async with by.transaction():
        if not await by.execute(
            SQL["admit"], email=by.actor.name, password_hash=password_hash, subject=subject
        ):
            return False
        await by.execute(SQL["start"], email=by.actor.name, digest=digest_of(token), total_s=limits.total_s)
        await audit.record(by, "user.sign_in", by.actor.name, after={"with": way})
    return True
