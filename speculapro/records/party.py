"""What is known about the customer, account and counterparty of a record."""

import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Any

import msgspec

from speculapro.records.model import Counterparty, Record


class Party(msgspec.Struct, kw_only=True, gc=False):
    known_since: datetime  # its imported opening date, else when it was first seen
    is_placeholder: bool = True
    name: str = ""
    segment: str = ""
    birth_date: str = ""  # such as 1990-03-04
    nationality: str = ""
    risk_rating: str = ""
    kyc_level: str = ""
    designations: list[str] = []  # those in force
    attributes: dict[str, Any] = {}
    customer_since: datetime | None = None  # of a counterparty whose number is one of our wallets


# The parties of some records, by kind and then by reference. A counterparty is under its `counterparty_key`.
Parties = dict[str, dict[str, Party]]
LookUp = Callable[[Sequence[Record]], Awaitable[Parties]]


# What stands for an erased customer in the rows that others still need.
is_alias = re.compile("erased-[0-9a-f]{16}").fullmatch


def new_alias() -> str:
    return f"erased-{secrets.token_hex(8)}"


def counterparty_key(other: Counterparty) -> str:
    """Two records with one fingerprint need not name the same customer, or any."""
    return f"{other.fingerprint}\0{other.customer}" if other.customer else other.fingerprint


def customer_behind(record: Record, parties: Parties) -> str:
    """The reference of the customer that the record's counterparty is, if it is one."""
    if (other := record.counterparty) is None:
        return ""
    if other.customer:
        return other.customer
    since = parties["counterparty"][other.fingerprint].customer_since
    # Strictly before: the two records of one transfer have one time, and may be read in either order.
    return other.identifier if since and since < record.occurred_at else ""
