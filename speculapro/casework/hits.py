"""Reads recorded hits."""

from collections.abc import AsyncIterator
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.errors import UserError
from speculapro.records.model import Workspace
from speculapro.records.money import to_major
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)
_FILTERS = dict.fromkeys(("id", "since", "rule", "subject", "external_id", "alert", "shadow", "limit"))


class StoredHit(msgspec.Struct, kw_only=True):
    id: UUID
    external_id: str
    direction: str
    occurred_at: datetime
    evaluated_at: datetime
    rule: str
    version: int
    subject_type: str
    subject: str
    subject_name: str
    shadow: bool
    suppression: UUID | None
    alert: UUID | None
    severity: str
    action: str
    score: int
    amount: Decimal  # in the base currency
    transaction: dict[str, Any]
    features: dict[str, int | float]
    inputs: dict[str, Any]
    inexact: list[str] = []  # the features whose values may be too low

    @property
    def outcome(self) -> str:
        """That it raised an alert, or why it did not."""
        if self.alert:
            return "alert"
        return "shadow" if self.shadow else "suppressed" if self.suppression else self.action


def list_hits(conn: Connection, workspace: Workspace, **filters: object) -> AsyncIterator[StoredHit]:
    """In the order they were recorded, which `since` is about too; `limit` keeps the newest."""

    def hit(amount_minor: int, position: int, **fields: Any) -> StoredHit:
        return StoredHit(amount=to_major(amount_minor, workspace.exponent), **fields)

    return rows.stream(conn, workspace.id, hit, SQL["list"], **_FILTERS | filters)


async def find_hit(conn: Connection, workspace: Workspace, id_text: str | UUID) -> StoredHit:
    wanted = rows.parse_id(id_text, "hit")
    if found := [hit async for hit in list_hits(conn, workspace, id=wanted)]:
        return found[0]
    raise UserError(f"{workspace.name} has no hit {wanted}; see `speculapro hits list`")
