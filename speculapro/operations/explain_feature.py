"""Which of an entity's stored records make up a feature's value, and what they add up to."""

import math
import statistics
from collections.abc import Sequence

import msgspec

from speculapro.casework.reason_words import EXACT_PARTIES
from speculapro.consumer.ordering import REPLAYED_AFTER_MS, SLACK_MS
from speculapro.features.definitions import DISTINCT_AGGS, Feature
from speculapro.features.windows import bounds, first_kept_s, local_time
from speculapro.records.entities import ENTITIES
from speculapro.records.identity import identity_of
from speculapro.records.lifecycle import Payments
from speculapro.records.model import MONEY_STATUSES, Record, StoredRecord, Workspace

_DISTINCT_TOLERANCE = 0.04  # four standard errors


class Breakdown(msgspec.Struct):
    start_s: int
    end_s: int
    records: list[tuple[Record, int]]  # each with the minor units that the feature leaves out of it
    undone: list[Record]  # that it leaves out whole
    payments: Payments  # those that had changed by then
    recount: int | float
    # In the window but received later on another partition, so the stream may have taken them first.
    later: list[Record]


def entity_of(feature: Feature, record: Record) -> dict[str, str] | None:
    """The columns that pick the entity's records, or None if the record has no such entity."""
    columns = {part: ENTITIES[part].reference(record) for part in feature.kind.pair_of or [feature.entity]}
    return columns if all(columns.values()) else None


def break_down(
    workspace: Workspace,
    feature: Feature,
    own: StoredRecord,
    entity: Sequence[StoredRecord],
    changed: Sequence[StoredRecord],
    value: float,
) -> Breakdown:
    """`entity` holds the entity's records from the window's start on, `own` among them. `changed` has
    the first records, updates and reversals of those that have any.

    An old record was read in order of time if it came among others, else on arrival. `value` shows which.
    """
    is_old = own.record.occurred_ms < own.record.received_ms - REPLAYED_AFTER_MS
    ways = [
        _break_down(workspace, feature, own, entity, changed, slack_ms)
        for slack_ms in (SLACK_MS, 0)[not is_old :]
    ]
    return next((way for way in ways if reconciles(feature, value, way.recount)), ways[0])


def _break_down(
    workspace: Workspace,
    feature: Feature,
    own: StoredRecord,
    entity: Sequence[StoredRecord],
    changed: Sequence[StoredRecord],
    slack_ms: int,
) -> Breakdown:
    start_s, end_s = bounds(feature, workspace.timezone, own.record.occurred_ms // 1000)
    payments = Payments(each.record for each in changed if _came_by(each, own, slack_ms))
    as_sent = [each.record for each in entity if _came_by(each, own, slack_ms)]
    arrived = [counted for record in as_sent if (counted := _as_counted(record, payments))]
    clock_ms = max((min(record.occurred_ms, record.received_ms) for record in arrived), default=0)
    start_s = min(end_s, max(start_s, first_kept_s(feature, clock_ms)))
    hour = local_time(workspace.timezone, own.record.occurred_ms // 1000).hour
    itself = identity_of(own.record), own.record.update

    def counts(record: Record) -> bool:
        time_s = record.occurred_ms // 1000
        return (
            start_s <= time_s < end_s
            and _passes_filters(feature, record)
            and (feature.hours != "same_hour" or local_time(workspace.timezone, time_s).hour == hour)
            and not (feature.exclude_current and (identity_of(record), record.update) == itself)
        )

    records, undone = [], []
    for record in filter(counts, arrived):
        payment = payments.by_identity.get(identity_of(record))
        if (left_minor := payment.net_minor if payment and feature.net else record.amount_minor) is None:
            undone.append(record)
        else:
            records.append((record, record.amount_minor - left_minor))
    unseen = (each.record for each in entity if not (each.record.update or _came_by(each, own, slack_ms)))
    recount = _measure(workspace, feature, records)
    return Breakdown(start_s, end_s, records, undone, payments, recount, list(filter(counts, unseen)))


def _as_counted(record: Record, payments: Payments) -> Record | None:
    """Money is where it was first counted, at its latest amount. Its other updates add nothing."""
    payment = payments.by_identity.get(identity_of(record))
    if payment is None or record.status in ("failed", "reversal"):
        return record
    first_money = next((each for each in payment.versions if each.status in MONEY_STATUSES), None)
    return payment.money if first_money and first_money.update == record.update else None


def reconciles(feature: Feature, recorded: float, recount: float) -> bool:
    if feature.agg in DISTINCT_AGGS and recount > EXACT_PARTIES:
        return abs(recorded - recount) <= _DISTINCT_TOLERANCE * recount
    if feature.agg == "stddev":
        return math.isclose(recorded, recount, rel_tol=1e-6, abs_tol=1e-6)
    return math.isclose(recorded, recount, rel_tol=1e-15)


def _came_by(other: StoredRecord, own: StoredRecord, slack_ms: int) -> bool:
    """A partition has one order. Between partitions it is that of receipt or, within `slack_ms`, of time."""
    if (other.place.topic_id, other.place.partition) == (own.place.topic_id, own.place.partition):
        return other.place.offset <= own.place.offset
    later_ms = other.record.received_ms - own.record.received_ms
    if abs(later_ms) > slack_ms or other.record.occurred_ms == own.record.occurred_ms:
        return later_ms <= 0
    return other.record.occurred_ms < own.record.occurred_ms


def _passes_filters(feature: Feature, record: Record) -> bool:
    distinct = feature.agg in DISTINCT_AGGS
    if feature.direction == "any":
        direction_fits = record.direction != "event" or (distinct and feature.kind.distinct_with_events)
    else:
        direction_fits = record.direction == feature.direction
    return (
        direction_fits
        and record.status in ((feature.status,) if feature.status else MONEY_STATUSES)
        and (not feature.types or record.type in feature.types)
        and (not feature.channels or record.channel in feature.channels)
        and (not distinct or _other_party(feature, record) is not None)
        and (feature.where is None or feature.where.matches(record))
    )


def _other_party(feature: Feature, record: Record) -> tuple[str, str] | None:
    named = ((kind, ENTITIES[kind].reference(record)) for kind in feature.kind.distinct_of)
    return next((party for party in named if party[1]), None)


def _measure(workspace: Workspace, feature: Feature, records: list[tuple[Record, int]]) -> int | float:
    if feature.agg in DISTINCT_AGGS:
        return len({_other_party(feature, record) for record, _ in records})
    if feature.agg == "count":
        return len(records)
    amounts = [record.amount_minor - undone_minor for record, undone_minor in records] or [0]
    minor = {
        "sum": sum(amounts),
        "max": max(amounts),
        "min": min(amounts),
        "avg": sum(amounts) / len(amounts),
        "stddev": statistics.pstdev(amounts) if feature.agg == "stddev" else 0,
    }[feature.agg]
    return float(minor / 10**workspace.exponent)
