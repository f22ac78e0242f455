"""Who is asking. Every use case in a workspace takes a Requester first."""

import getpass
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

import msgspec

from speculapro.base.errors import Field, Forbidden, UsageError
from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection, workspace_transaction
from speculapro.services.postgres.listing import Either, Listing
from speculapro.workspace.access.permissions import GRANTS, Permission

Row = TypeVar("Row")


def os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


class Actor(msgspec.Struct, frozen=True):
    """Who is making a change, and why. The database adds its own login."""

    name: str = msgspec.field(default_factory=os_user)
    reason: str = ""
    is_verified: bool = False  # they proved the name by signing in; otherwise it is only their claim
    roles: frozenset[str] | None = None  # None for whoever has a database login and has not signed in


SYSTEM = Actor("system")


class Requester(msgspec.Struct, frozen=True):
    """Its statements see only its workspace, which they name as %(workspace)s."""

    conn: Connection
    workspace: Workspace
    actor: Actor = SYSTEM

    def may(self, permission: Permission) -> bool:
        grant = GRANTS[permission]
        if self.actor.roles is None:
            return not (grant.is_judgement and self.workspace.requires_sign_in)
        return not self.actor.roles.isdisjoint(grant.roles)

    def require(self, permission: Permission) -> None:
        if self.may(permission):
            return
        grant = GRANTS[permission]
        if self.actor.roles is None:
            raise Forbidden(f"to {grant.deed} in {self.workspace.name}, sign in: set SP_USER_KEY to your key")
        raise Forbidden(f"you need the role {' or '.join(grant.roles)} to {grant.deed}")

    def require_reason(self) -> None:
        if not self.actor.reason.strip():
            raise UsageError("say why, with ", Field("reason"))

    def transaction(self) -> AbstractAsyncContextManager[None]:
        return workspace_transaction(self.conn, self.workspace.id)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        """Reads in it are as of one instant, though workers go on writing."""
        async with self.conn.transaction():
            await self.conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield

    async def execute(self, query: str, /, **params: Any) -> int:
        return await rows.execute(self.conn, self.workspace.id, query, **params)

    async def fetch_all(self, shape: Callable[..., Row], query: str, /, **params: Any) -> list[Row]:
        return await rows.fetch_all(self.conn, self.workspace.id, shape, query, **params)

    def listing(
        self,
        shape: Callable[..., Row],
        query: str,
        key: tuple[str, ...],
        filters: msgspec.Struct | None = None,
        **conditions: str | Either,
    ) -> Listing[Row]:
        return Listing(self.conn, self.workspace.id, shape, query, key, filters, conditions)
