"""API keys. Each belongs to one workspace, and only its digest is kept."""

import hashlib
import secrets
from collections.abc import AsyncIterator
from datetime import datetime
from typing import NamedTuple
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import UserError
from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Actor

SQL = load_queries(__file__)
_PREFIX_CHARS = 12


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


def digest_of(key: str) -> bytes:
    # A key is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(key.encode(errors="replace")).digest()


async def create(conn: Connection, workspace: Workspace, actor: Actor, name: str = "") -> str:
    """Returns the key, which cannot be had again."""
    key, key_id = f"spk_{secrets.token_hex(32)}", uuid4()
    shown = {"prefix": key[:_PREFIX_CHARS], "name": name}
    async with workspace_transaction(conn, workspace.id):
        await rows.execute(
            conn,
            workspace.id,
            SQL["create"],
            id=key_id,
            digest=digest_of(key),
            created_by=actor.name,
            **shown,
        )
        await audit.record(conn, workspace, actor, "key.create", key_id, after=shown)
    return key


def list_keys(conn: Connection, workspace: Workspace) -> AsyncIterator[Key]:
    return rows.stream(conn, workspace.id, Key, SQL["list"])


async def revoke(conn: Connection, workspace: Workspace, actor: Actor, reference: str) -> Key:
    """`reference` is a key's ID, its prefix, or the key itself."""
    reference = reference.strip().lower()
    keys = [key async for key in list_keys(conn, workspace)]
    matches = [key for key in keys if reference == str(key.id) or reference[:_PREFIX_CHARS] == key.prefix]
    if len(matches) != 1:
        raise UserError(f"that is not one key of {workspace.name}; copy an ID from `speculapro keys list`")
    [key] = matches
    async with workspace_transaction(conn, workspace.id):
        if not await rows.execute(conn, workspace.id, SQL["revoke"], id=key.id):
            raise UserError(f"key {key.prefix} is already revoked")
        await audit.record(
            conn, workspace, actor, "key.revoke", key.id, {"status": "live"}, {"status": "revoked"}
        )
    return key


async def live_keys(conn: Connection) -> dict[bytes, Caller]:
    """Of every workspace, by digest."""
    return {row[0]: Caller(*row) for row in await (await conn.execute(SQL["live"])).fetchall()}
