"""API keys. Each belongs to one workspace, and only its digest is kept."""

import hashlib
import secrets
from datetime import datetime
from typing import NamedTuple
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import Action, Conflict, NotFound
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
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


async def create(by: Requester, name: str = "") -> str:
    """Returns the key, which cannot be had again."""
    key, key_id = f"spk_{secrets.token_hex(32)}", uuid4()
    shown = {"prefix": prefix_of(key), "name": name}
    async with by.transaction():
        await by.execute(SQL["create"], id=key_id, digest=digest_of(key), created_by=by.actor.name, **shown)
        await audit.record(by, "key.create", key_id, after=shown)
    return key


def list_keys(by: Requester) -> Listing[Key]:
    return by.listing(Key, SQL["list"], ("created_at", "id"))


async def revoke(by: Requester, reference: str) -> Key:
    """`reference` is a key's ID, its prefix, or the key itself."""
    reference = reference.strip().lower()
    keys = [key async for key in list_keys(by)]
    matches = [key for key in keys if reference == str(key.id) or prefix_of(reference) == key.prefix]
    if len(matches) != 1:
        raise NotFound(f"that is not one key of {by.workspace.name}; copy an ID from ", Action("keys list"))
    [key] = matches
    async with by.transaction():
        if not await by.execute(SQL["revoke"], id=key.id):
            raise Conflict(f"key {key.prefix} is already revoked")
        await audit.record(by, "key.revoke", key.id, {"status": "live"}, {"status": "revoked"})
    return key


async def live_keys(conn: Connection) -> dict[bytes, Caller]:
    """Of every workspace, by digest."""
    return {row[0]: Caller(*row) for row in await (await conn.execute(SQL["live"])).fetchall()}
