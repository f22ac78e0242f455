"""The people of a workspace, and their roles. One who works in several is a user of each."""

import re
import unicodedata
from datetime import datetime

import msgspec
from msgspec.structs import asdict

from speculapro.base.errors import Action, Conflict, Field, Forbidden, NotFound, UsageError, require_one_of
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit, registry
from speculapro.workspace.access import passwords
from speculapro.workspace.access.permissions import GRANTS, ROLES, Permission
from speculapro.workspace.access.requester import Actor, Requester

SQL = load_queries(__file__)
MAX_ATTEMPTS, LOCKED_FOR_S = 5, 900
_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,189}")


class User(msgspec.Struct):
    email: str
    roles: list[str]
    status: str  # active, locked or disabled
    has_password: bool
    signed_in_at: datetime | None
    created_at: datetime

    @property
    def actor(self) -> Actor:
        return Actor(self.email, is_verified=True, roles=frozenset(self.roles))

    def may(self, permission: Permission) -> bool:
        return self.status != "disabled" and not set(self.roles).isdisjoint(GRANTS[permission].roles)


class UserWithPassword(User):
    password: str | None = None  # if one was made; it cannot be had again
    password_from: str | None = None  # the workspace whose password they keep


class _UserFilter(msgspec.Struct):
    email: str | None


def as_address(text: str) -> str | None:
    if not unicodedata.is_normalized("NFC", text):  # the Kelvin sign would pass for someone else's k
        return None
    email = text.strip().lower()
    return email if _EMAIL.fullmatch(email) and email.isprintable() else None


def list_users(by: Requester) -> Listing[User]:
    return _listing(by, None)


def _listing(by: Requester, email: str | None) -> Listing[User]:
    query = SQL["list"].format(attempts=MAX_ATTEMPTS, locked_s=LOCKED_FOR_S)
    return by.listing(User, query, ("email",), _UserFilter(email))


async def look_up(by: Requester, email: str) -> User | None:
    address = as_address(email)
    return await _listing(by, address).first() if address else None


async def find(by: Requester, email: str) -> User:
    if user := await look_up(by, email):
        return user
    raise NotFound(f"{by.workspace.name} has no user {email[:300]!r}; see ", Action("users list"))


async def workspaces_of(conn: Connection, email: str) -> list[str]:
    """Those in which this address is not disabled."""
    return [name for (name,) in await (await conn.execute(SQL["workspaces"], [email])).fetchall()]


async def add(
    by: Requester, email: str, roles: list[str], password: str | None = None, no_password: bool = False
) -> UserWithPassword:
    """Without a password, one is made. `no_password` is for someone who comes through OpenID Connect."""
    by.require("administer")
    if (address := as_address(email)) is None:
        raise UsageError(f"{email[:300]!r} is not an e-mail address")
    if no_password and password is not None:
        raise UsageError("give a password or ", Field("no_password"), ", not both")
    roles = _checked(roles)
    made = source = password_hash = None
    if password is None and not no_password:
        # An operator can read every hash anyway. A workspace's admin must learn nothing of the others.
        source, password_hash = (
            (None, None) if by.actor.is_verified else await _password_elsewhere(by, address)
        )
        password = made = None if source else passwords.generate()
    if password is not None:
        password_hash = await passwords.hashed(password)
    async with by.transaction():
        if not await by.execute(SQL["add"], email=address, roles=roles, password_hash=password_hash):
            raise Conflict(f"{address} is already a user of {by.workspace.name}; see ", Action("users list"))
        await audit.record(by, "user.add", address, after={"roles": roles})
        return UserWithPassword(**asdict(await find(by, address)), password=made, password_from=source)


async def _password_elsewhere(by: Requester, email: str) -> tuple[str | None, str | None]:
    for name in await workspaces_of(by.conn, email):
        there = Requester(by.conn, await registry.find(by.conn, name))
        for row in await there.fetch_all(rows.untyped, SQL["password"], email=email):
            return name, row["password_hash"]
    return None, None


async def set_roles(by: Requester, email: str, roles: list[str]) -> User:
    """It holds from their next request."""
    async with by.transaction():
        user = await _someone_else(by, email, "change your own roles")
        if (roles := _checked(roles)) != user.roles:
            await by.execute(SQL["set_roles"], email=user.email, roles=roles)
            await audit.record(by, "user.set_roles", user.email, {"roles": user.roles}, {"roles": roles})
        return await find(by, email)


async def reset_password(by: Requester, email: str, password: str | None = None) -> UserWithPassword:
    """Also ends their sessions, lifts a lock, and forgets which OpenID Connect account was theirs."""
    user = await _someone_else(by, email, "reset your own password without giving the present one")
    made = passwords.generate() if password is None else None
    password_hash = await passwords.hashed(made or password or "")
    async with by.transaction():
        await by.execute(SQL["reset_password"], email=user.email, password_hash=password_hash)
        await by.execute(SQL["end_sessions"], email=user.email)
        await audit.record(by, "user.reset_password", user.email)
        return UserWithPassword(**asdict(await find(by, email)), password=made)


async def disable(by: Requester, email: str) -> User:
    """Ends their sessions and revokes their keys. What is assigned to them stays so."""
    async with by.transaction():
        user = await _someone_else(by, email, "disable yourself")
        if not await by.execute(SQL["disable"], email=user.email):
            raise Conflict(f"{user.email} is already disabled")
        await by.execute(SQL["end_sessions"], email=user.email)
        after = {"status": "disabled", "keys_revoked": await by.execute(SQL["revoke_keys"], email=user.email)}
        await audit.record(by, "user.disable", user.email, {"status": user.status}, after)
        return await find(by, email)


async def enable(by: Requester, email: str) -> User:
    """Lets a disabled or locked user sign in again."""
    async with by.transaction():
        user = await _someone_else(by, email, "enable yourself")
        if user.status != "active":
            await by.execute(SQL["enable"], email=user.email)
            await audit.record(by, "user.enable", user.email, {"status": user.status}, {"status": "active"})
        return await find(by, email)


async def _someone_else(by: Requester, email: str, deed: str) -> User:
    by.require("administer")
    user = await find(by, email)
    if by.actor.is_verified and user.email == by.actor.name:
        raise Forbidden(f"you cannot {deed}; ask another admin")
    return user


def _checked(roles: list[str]) -> list[str]:
    for role in roles or [""]:
        require_one_of(ROLES, role=role)
    return [role for role in ROLES if role in roles]
