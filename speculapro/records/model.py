"""A record in its normal form, and the workspace facts that give it meaning."""

from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

MONEY_DIRECTIONS = ("in", "out", "internal")
DIRECTIONS = (*MONEY_DIRECTIONS, "event")
MONEY_STATUSES = ("completed", "pending")
STATUSES = (*MONEY_STATUSES, "failed", "reversal")
BLOCKED = "blocked"  # the status of the API's own notice that it has refused a payment


class Workspace(msgspec.Struct, frozen=True, kw_only=True):
    id: UUID
    name: str
    currency: str
    exponent: int  # of the base currency: 2 means 100 minor units to the major unit
    timezone: str = "UTC"
    country: str = ""
    counterparty_key: str = "full"  # or "identifier", which leaves the name out of fingerprints
    four_eyes: bool = False
    generation: int = 1  # of its tallies; a rebuild fills the next one and switches
    second_person_closes: bool = False  # a case
    requires_sign_in: bool = False  # a name that is only claimed can decide nothing
    wallets: bool = False  # customers and accounts are phone numbers, each of them one party
    events_set_profile: bool = False  # an account event moves the location, and makes its device known
    keeps_first_fingerprints: bool = False  # made before masked numbers and dropped zeros were understood
    wrapped_device_key: bytes = b""  # if it was imported; of no use without this installation's SP_HASH_KEY


class Counterparty(msgspec.Struct, frozen=True, gc=False):
    fingerprint: str
    identifier: str = ""
    provider: str = ""
    name: str = ""
    customer: str = ""  # its reference, if it is one of the workspace's own customers


class Record(msgspec.Struct, kw_only=True, gc=False):
    """A checked transaction or account event. Absent text is the empty string."""

    external_id: str
    direction: str
    type: str
    occurred_at: datetime  # in UTC, from 1970 on
    occurred_ms: int  # the same instant, since the epoch
    received_ms: int
    customer: str
    account: str = ""
    channel: str = ""
    status: str = "completed"
    reverses: str = ""
    amount_minor: int = 0  # in the base currency
    original_amount: Decimal = Decimal(0)  # major units of `currency`
    currency: str = ""
    counterparty: Counterparty | None = None
    device: str = ""  # the keyed hash, never the fingerprint
    ip: str = ""
    network: str = ""  # the /24 or /48 around `ip`
    country: str = ""
    location: tuple[float, float] | None = None  # latitude, longitude
    attributes: dict[str, Any] = {}
    backfill: bool = False
    update: int = 0  # which of its payment's updates it is, counted from 1


class Place(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """Where a record was on the topic."""

    topic_id: str
    partition: int
    offset: int

    def shares_partition(self, other: "Place") -> bool:
        return (self.topic_id, self.partition) == (other.topic_id, other.partition) and self != NOWHERE


NOWHERE = Place("", -1, -1)


class StoredRecord(msgspec.Struct, gc=False):
    record: Record
    place: Place
