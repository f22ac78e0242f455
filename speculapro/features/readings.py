"""What the store tells about one record."""

import msgspec

from speculapro.records.hit import Value
from speculapro.records.model import Record


class Signals(msgspec.Struct, gc=False, array_like=True):
    """The customer's profile just before a transaction. Whatever the record lacks reads false or 0.

    Snapshots store the fields by position, so a new one goes last.
    """

    device_is_new: bool = False
    hours_since_device_first_seen: float = 0.0
    counterparty_is_new: bool = False
    hours_since_counterparty_first_seen: float = 0.0
    country_is_new: bool = False
    hours_since_country_first_seen: float = 0.0
    ip_is_new: bool = False
    hours_since_ip_first_seen: float = 0.0
    km_from_last: float = 0.0
    kmh_from_last: float = 0.0
    minutes_since_last_location: float = 0.0
    has_previous_txn: bool = False
    hours_since_last_txn: float = 0.0
    hours_since: dict[str, float] = {}


class Reading(msgspec.Struct, gc=False):
    values: list[Value]  # in the order of the plan's features
    signals: Signals
    seen_before: bool = False  # the values are those of an earlier evaluation
    inexact: tuple[int, ...] = ()  # the places in `values` that may be off
    updated: Record | None = None  # for an update: the payment as it now counts, which the values are as of
