"""What a record puts in its row, in the journals that hold something other than its amount and party."""

from collections.abc import Callable
from functools import partial

from xxhash import xxh3_64_intdigest

from speculapro.features.definitions import Feature
from speculapro.features.expressions import is_absent, key_of, number_of
from speculapro.features.kernel.layout import MS_SHIFT, NEGATIVE, PARTY_BITS, UNREADABLE, ZEROS_SHIFT
from speculapro.records.lifecycle import WITHDRAWS, Adjustment
from speculapro.records.model import Record
from speculapro.records.party import Parties

Content = tuple[int, int, int] | None  # flags for its traits, its party and its amount; None leaves it out


def content_for(feature: Feature) -> Callable[[Record, Parties], Content] | None:
    if feature.agg == "recent":
        return partial(_in_order, feature)
    if feature.of is None:
        return None
    return partial(_keyed if feature.is_distinct else _measured, feature)


def _measured(feature: Feature, record: Record, parties: Parties) -> Content:
    if is_absent(value := feature.value_of(record, parties)):
        return (UNREADABLE, 0, 0) if _may_come_later(feature, record) else None
    if (number := number_of(value)) is None:
        return UNREADABLE, 0, 0
    digits, zeros = number
    return (NEGATIVE if digits < 0 else 0) | zeros << ZEROS_SHIFT, 0, abs(digits)


def _keyed(feature: Feature, record: Record, parties: Parties) -> Content:
    if not _is_wanted(feature, record):
        return None
    if key := key_of(feature.value_of(record, parties)):
        return 0, _hashed(key, PARTY_BITS), record.amount_minor
    return (UNREADABLE, 1, record.amount_minor) if key is None or _may_come_later(feature, record) else None


def _may_come_later(feature: Feature, record: Record) -> bool:
    """An update for the same amount adds no row, so an attribute that comes with it is never counted."""
    reads = feature.of.reads if feature.of and record.status == "pending" else ()
    return any(path.startswith("txn.attributes") for path in reads)


def _in_order(feature: Feature, record: Record, parties: Parties) -> Content:
    if not _is_wanted(feature, record):
        return None
    # With the ID, a withdrawal takes its own row and not a twin, which would change the order.
    party = record.occurred_ms % 1000 << MS_SHIFT | _hashed(record.external_id, MS_SHIFT)
    return 0, party, record.amount_minor


def _is_wanted(feature: Feature, record: Record) -> bool:
    """No net feature reads these journals."""
    return feature.selects(record) and not (isinstance(record, Adjustment) and record.kind != WITHDRAWS)


def _hashed(text: str, bits: int) -> int:
    return xxh3_64_intdigest(text.encode()) >> (64 - bits) or 1
