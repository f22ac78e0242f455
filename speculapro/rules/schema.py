"""A rule and its stories as a file spells them."""

from typing import TYPE_CHECKING, Any, Literal

import msgspec

from speculapro.base.errors import Invalid
from speculapro.records.entities import PARTY_KINDS

Status = Literal["completed", "pending", "failed", "reversal"]
Action = Literal["alert", "review", "block", "tag", "score_only", "allow"]

if TYPE_CHECKING:  # a type checker cannot read a table
    Scope = str
else:
    Scope = Literal[(*PARTY_KINDS, "transaction")]


class InvalidRule(Invalid):
    """`keys` lead to the value to change. In a condition, `up_to` is its text as far as the fault."""

    def __init__(self, keys: tuple[str, ...], reason: str, up_to: str = "") -> None:
        super().__init__(reason)
        self.keys = keys
        self.up_to = up_to


class WrittenFeature(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    entity: str = ""
    agg: str
    window: str
    direction: str = "any"
    type: str | list[str] | None = None
    channel: str | list[str] | None = None
    status: str = ""
    hours: str = ""
    rounding: str = "down"
    exclude_current: bool = False
    where: str | None = None
    net: bool = False
    by: str | list[str] | None = None
    of: str | None = None
    limit: int | None = None

    @property
    def parts(self) -> list[str]:
        return [self.by] if isinstance(self.by, str) else self.by or []


class WrittenRule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a version holds. Stories are not part of it, so adding one makes no new version."""

    id: str
    description: str = ""
    scope: Scope = "customer"
    severity: Literal["low", "medium", "high", "critical"] = "medium"
    action: Action = "alert"
    score: int = 0
    realtime: bool = False
    # Unset means skip, and is left out, so that versions saved without the key keep their text.
    on_error: Literal["skip", "fallback"] | msgspec.UnsetType = msgspec.UNSET
    statuses: tuple[Status, ...] = ("completed", "pending")
    events: str | tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    params: dict[str, Any] = {}
    set_by_law: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET  # left out if empty, as on_error is
    features: dict[str, WrittenFeature] = {}
    when: str | msgspec.UnsetType = msgspec.UNSET
    # In place of `when`:
    schedule: str | msgspec.UnsetType = msgspec.UNSET
    lookback: str | msgspec.UnsetType = msgspec.UNSET
    pattern: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET
    sql: str | msgspec.UnsetType = msgspec.UNSET


class WrittenParty(msgspec.Struct, frozen=True):
    name: str = ""
    segment: str = ""
    birth_date: str = ""
    nationality: str = ""
    risk_rating: str = ""
    kyc_level: str = ""
    designations: list[str] = []
    attributes: dict[str, Any] = {}
    age_days: float = 0.0


class WrittenCounterparty(msgspec.Struct, frozen=True, omit_defaults=True):
    identifier: str | None = None
    provider: str | None = None
    name: str | None = None
    customer_external_id: str | None = None


class WrittenLocation(msgspec.Struct, frozen=True):
    lat: float
    lon: float


class WrittenRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """None is a key that was left out."""

    at: str | None = None
    repeat: int | None = None
    every: str | None = None
    hit: bool | Literal["last"] | None = None
    features: dict[str, float | list[float]] | None = None

    external_id: str | None = None
    customer_external_id: str | None = None
    account_external_id: str | None = None
    direction: str | None = None
    type: str | None = None
    channel: str | None = None
    status: str | None = None
    reverses: str | None = None
    amount: str | None = None
    currency: str | None = None
    base_amount: str | None = None
    counterparty: str | WrittenCounterparty | None = None
    device_fingerprint: str | None = None
    ip: str | None = None
    country: str | None = None
    location: WrittenLocation | None = None
    attributes: dict[str, Any] | None = None
    backfill: bool | None = None


class WrittenStory(msgspec.Struct, frozen=True):
    name: str
    records: list[WrittenRecord]
    defaults: WrittenRecord = WrittenRecord()
    start: str = "2026-01-05T12:00:00"
    timezone: str = "UTC"
    currency: str = "USD"
    country: str = ""
    wallets: bool = False
    events_set_profile: bool = False
    params: dict[str, Any] = {}
    lists: dict[str, list[str]] = {}
    watchlists: dict[str, list[str]] = {}
    customers: dict[str, WrittenParty] = {}  # by reference, in place of what `customer` says of them all


if not TYPE_CHECKING:
    _parties = [(kind, WrittenParty | None, None) for kind in PARTY_KINDS]
    WrittenStory = msgspec.defstruct("WrittenStory", _parties, bases=(WrittenStory,), frozen=True)


class RuleInFile(WrittenRule, frozen=True, kw_only=True):
    tests: list[WrittenStory] = []
