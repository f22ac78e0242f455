"""API keys. Each belongs to one workspace, and only its digest is kept."""

import hashlib
import secrets
from datetime import datetime
from typing import NamedTuple
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import Action, Conflict, Field, Forbidden, NotFound, NotSignedIn
from speculapro.base.text import checked_text
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit, registry
from speculapro.workspace.access import users
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


class Key(msgspec.Struct):
    id: UUID
    prefix: str  # how the key starts, to tell which one a system holds
    name: str
    status: str
    created_at: datetime
    created_by: str
    revoked_at: datetime | None
    user: str | None  # whom it acts as; without one it only ingests and decides


class NewKey(msgspec.Struct):
    id: UUID
    key: str  # it cannot be had again


class Caller(NamedTuple):
    """A live key, and the workspace that it opens."""

    digest: bytes
    workspace_id: UUID
    workspace_name: str


def prefix_of(key: str) -> str:
    return key[:12]


def digest_of(key: str) -> bytes:
    # A key is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(key.encode(errors="replace")).digest()


async def create(by: Requester, name: str = "", user: str | None = None) -> NewKey:
    by.require("administer")
    key, key_id = f"spk_{secrets.token_hex(32)}", uuid4()
    owner = None if user is None else await users.find(by, user)
    if owner and owner.status == "disabled":
        raise Conflict(f"{owner.email} is disabled")
    shown = {
        "prefix": prefix_of(key),
        "name": name and checked_text("name", name),
        "user": owner and owner.email,
    }
    async with by.transaction():
        await by.execute(SQL["create"], id=key_id, digest=digest_of(key), created_by=by.actor.name, **shown)
        await audit.record(by, "key.create", key_id, after=shown)
    return NewKey(key_id, key)


def list_keys(by: Requester) -> Listing[Key]:
    return by.listing(Key, SQL["list"], ("created_at", "id"))


async def revoke(by: Requester, id: str) -> Key:
    """By its ID, its prefix, or the key itself."""
    by.require("administer")
    reference = id.strip().lower()
    keys = [key async for key in list_keys(by)]
    matches = [key for key in keys if reference == str(key.id) or prefix_of(reference) == key.prefix]
    if len(matches) != 1:
        raise NotFound(f"that is not one key of {by.workspace.name}; copy an ID from ", Action("keys list"))
    [key] = matches
    async with by.transaction():
        if not await by.execute(SQL["revoke"], id=key.id):
            raise Conflict(f"key {key.prefix} is already revoked")
        await audit.record(by, "key.revoke", key.id, {"status": "live"}, {"status": "revoked"})
    return await anext(each async for each in list_keys(by) if each.id == key.id)


async def sign_in(conn: Connection, key: str) -> Requester:
    """The user whose key this is, in its workspace, with the roles that they have now."""
    [(name,)] = await (await conn.execute(SQL["workspace"], [digest_of(key)])).fetchall()
    if name:
        nobody = Requester(conn, await registry.find(conn, name))
        [row] = await nobody.fetch_all(rows.untyped, SQL["owner"], digest=digest_of(key))
        if row["email"] is None:
            making = Action("keys create", (Field("user", "EMAIL"),))
            raise Forbidden("this key only sends records and asks for decisions; use one from ", making)
        if (user := await users.find(nobody, row["email"])).status != "disabled":
            return Requester(conn, nobody.workspace, user.actor)
    raise NotSignedIn("that key is unknown or revoked")


async def live_keys(conn: Connection) -> dict[bytes, Caller]:
    """Those that may ingest and decide, of every workspace, by digest."""
    return {row[0]: Caller(*row) for row in await (await conn.execute(SQL["live"])).fetchall()}
