"""Reads recorded hits."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.errors import Action, NotFound
from speculapro.casework.subjects import IS_ABOUT
from speculapro.records.hit import Value
from speculapro.records.model import Workspace
from speculapro.records.money import to_major
from speculapro.records.wallets import reference_in
from speculapro.services.postgres import rows
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


class HitTransaction(msgspec.Struct):
    external_id: str
    direction: str
    occurred_at: datetime
    amount: Decimal  # in the base currency
    transaction: dict[str, Any]


class StoredHit(msgspec.Struct, kw_only=True):
    id: UUID
    external_id: str | None  # this, `direction` and `transaction` are None unless it is about just one
    direction: str | None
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
    amount: Decimal  # in the base currency, of all its transactions
    transaction: dict[str, Any] | None
    features: dict[str, Value]
    inputs: dict[str, Any]
    inexact: list[str] = []  # the features whose values may be off
    transactions: list[HitTransaction] = []  # all that it is about

    @property
    def outcome(self) -> str:
        """That it raised an alert, or why it did not."""
        if self.alert:
            return "alert"
        return "shadow" if self.shadow else "suppressed" if self.suppression else self.action


class HitFilter(msgspec.Struct, kw_only=True):
    id: UUID | None = None
    since: datetime | None = None  # it was recorded
    rule: str | None = None
    subject: str | None = None  # a reference, or a name
    external_id: str | None = None  # of any of its transactions
    alert: UUID | None = None
    shadow: bool | None = None


def shape_in(workspace: Workspace) -> Callable[..., StoredHit]:
    """What makes a hit of a row of the listing's query."""

    def with_amount(row: dict[str, Any]) -> dict[str, Any]:
        return row | {"amount": to_major(row["amount_minor"], workspace.exponent)}

    def hit(several: list[dict[str, Any]] | None, **row: Any) -> StoredHit:
        transactions = [with_amount(each) for each in ([row] if row["external_id"] else several or [])]
        return msgspec.convert(with_amount(row) | {"transactions": transactions}, StoredHit)

    return hit


def list_hits(by: Requester, wanted: HitFilter) -> Listing[StoredHit]:
    """In the order they were recorded."""
    if wanted.subject is not None:
        wanted = msgspec.structs.replace(wanted, subject=reference_in(by.workspace, wanted.subject))
    conditions = {
        "since": "evaluated_at >= %(since)s",
        "subject": IS_ABOUT,
        "external_id": SQL["has_transaction"],
    }
    key = ("evaluated_at", "position", "id")
    return by.listing(shape_in(by.workspace), SQL["list"], key, wanted, **conditions)


async def find_hit(by: Requester, id: str | UUID) -> StoredHit:
    wanted = await rows.find_id(by.conn, by.workspace.id, "hits", "hit", id)
    if found := await list_hits(by, HitFilter(id=wanted)).first():
        return found
    raise NotFound(f"{by.workspace.name} has no hit {wanted}; see ", Action("hits list"))
