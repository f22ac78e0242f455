"""What is known about the customer, account and counterparty of a record."""

from datetime import datetime
from typing import Any

import msgspec


class Party(msgspec.Struct, kw_only=True, gc=False):
    known_since: datetime  # its imported opening date, else when it was first seen
    is_placeholder: bool = True
    risk_rating: str = ""
    kyc_level: str = ""
    designations: list[str] = []  # those in force
    attributes: dict[str, Any] = {}


# The parties of some records, by kind and then by reference.
Parties = dict[str, dict[str, Party]]
