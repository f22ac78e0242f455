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
from speculapro.records.model import MONEY_STATUSES, Record, Workspace
from speculapro.workspace.stored_records import StoredRecord

_DISTINCT_TOLERANCE = 0.04  # four standard errors


class Breakdown(msgspec.Struct):
    start_s: int
    end_s: int
    records: list[Record]
    recount: int | float
    # In the window but received later on another partition, so the stream may have taken them first.
    later: list[Record]


def entity_of(feature: Feature, record: Record) -> dict[str, str] | None:
    """The columns that pick the entity's records, or None if the record has no such entity."""
    columns = {part: ENTITIES[part].reference(record) for part in feature.kind.pair_of or [feature.entity]}
    return columns if all(columns.values()) else None


def break_down(
    workspace: Workspace, feature: Feature, own: StoredRecord, entity: Sequence[StoredRecord], value: float
) -> Breakdown:
    """`entity` holds the entity's records from the window's start on, `own` among them.

    An old record was read in order of time if it came among others, else on arrival. `value` shows which.
    """
    is_old = own.record.occurred_ms < own.record.received_ms - REPLAYED_AFTER_MS
    ways = [
        _break_down(workspace, feature, own, entity, slack_ms) for slack_ms in (SLACK_MS, 0)[not is_old :]
    ]
    return next((way for way in ways if reconciles(feature, value, way.recount)), ways[0])


def _break_down(
    workspace: Workspace, feature: Feature, own: StoredRecord, entity: Sequence[StoredRecord], slack_ms: int
) -> Breakdown:
    start_s, end_s = bounds(feature, workspace.timezone, own.record.occurred_ms // 1000)
    arrived = [each.record for each in entity if _came_by(each, own, slack_ms)]
    clock_ms = max((min(record.occurred_ms, record.received_ms) for record in arrived), default=0)
    start_s = min(end_s, max(start_s, first_kept_s(feature, clock_ms)))
    hour = local_time(workspace.timezone, own.record.occurred_ms // 1000).hour

    def counts(record: Record) -> bool:
        time_s = record.occurred_ms // 1000
        return (
            start_s <= time_s < end_s
            and _passes_filters(feature, record)
            and (feature.hours != "same_hour" or local_time(workspace.timezone, time_s).hour == hour)
            and not (feature.exclude_current and record == own.record)
        )

    records = list(filter(counts, arrived))
    later = [each.record for each in entity if not _came_by(each, own, slack_ms) and counts(each.record)]
    return Breakdown(start_s, end_s, records, _measure(workspace, feature, records), later)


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


def _measure(workspace: Workspace, feature: Feature, records: list[Record]) -> int | float:
    if feature.agg in DISTINCT_AGGS:
        return len({_other_party(feature, record) for record in records})
    if feature.agg == "count":
        return len(records)
    amounts = [record.amount_minor for record in records] or [0]
    minor = {
        "sum": sum(amounts),
        "max": max(amounts),
        "min": min(amounts),
        "avg": sum(amounts) / len(amounts),
        "stddev": statistics.pstdev(amounts) if feature.agg == "stddev" else 0,
    }[feature.agg]
    return float(minor / 10**workspace.exponent)
