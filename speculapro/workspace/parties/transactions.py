"""A party's stored transactions and account events, and payments by their ID."""

from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from speculapro.base.errors import Field, UsageError, require_filter_in
from speculapro.base.text import checked_text
from speculapro.records.model import DIRECTIONS, Workspace
from speculapro.records.money import to_major
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.names import resolve

SQL = load_queries(__file__)
_LIST = SQL["list"].replace("{latest}", SQL["latest"])
_AMOUNTS = {"amount": "amount_minor", "first_amount": "first_minor", "reversed": "reversed_minor"}
_ORDER = ("occurred_at", "external_id", "direction")


class Transaction(msgspec.Struct):
    """A stored record with its updates, as people see it. Absent text is the empty string."""

    occurred_at: datetime
    external_id: str
    direction: str  # as the customer sees it
    type: str
    channel: str
    status: str
    amount: Decimal  # in the base currency
    original_amount: Decimal
    currency: str
    customer: str
    account: str
    counterparty_identifier: str
    counterparty_provider: str
    counterparty_name: str
    device: str
    received_at: datetime
    counterparty_fingerprint: str
    reverses: str
    first_status: str = ""  # if it has been updated
    first_amount: Decimal | None = None  # if an update has changed it
    undone: Decimal | None = None  # what a net feature leaves out; `amount` is then the rest
    reversed: Decimal | None = None  # by a reversal under its own ID, which has no row of its own


class TransactionFilter(msgspec.Struct, kw_only=True):
    since: datetime | None = None
    until: datetime | None = None  # not included
    direction: str | None = None
    type: str | None = None


class _OfParty(TransactionFilter):
    party: str


async def list_transactions(
    by: Requester, kind: str, ref: str, wanted: TransactionFilter
) -> Listing[Transaction]:
    require_filter_in(DIRECTIONS, direction=wanted.direction)
    if wanted.since and wanted.until and wanted.until <= wanted.since:
        raise UsageError(Field("until"), " must be later than ", Field("since"))
    filters = msgspec.structs.asdict(wanted)
    if wanted.type is not None:
        filters["type"] = checked_text("type", wanted.type).lower()
    party = await resolve(by, kind, ref)
    return by.listing(
        partial(_transaction, by.workspace),
        _LIST,
        _ORDER,
        _OfParty(**filters, party=party.ref),
        party=f"{'counterparty_fingerprint' if party.kind == 'counterparty' else party.kind} = %(party)s",
        since="occurred_at >= %(since)s",
        until="occurred_at < %(until)s",
    )


async def find_payments(by: Requester, external_id: str) -> list[Transaction]:
    """One for each direction in which the ID was sent, such as both sides of a transfer."""
    query = f"{_LIST.removesuffix(';')} AND external_id = %(id)s ORDER BY {', '.join(_ORDER)}"
    return await by.fetch_all(
        partial(_transaction, by.workspace), query, id=checked_text("external_id", external_id)
    )


def _transaction(workspace: Workspace, **columns: Any) -> Transaction:
    amounts: dict[str, Any] = {
        name: None if (minor := columns.pop(column)) is None else to_major(minor, workspace.exponent)
        for name, column in _AMOUNTS.items()
    }
    present: dict[str, Any] = {name: "" if value is None else value for name, value in columns.items()}
    return Transaction(**present | amounts)
