"""Which of an entity's stored records make up a feature's value, and what they add up to."""

import math
import statistics
from typing import Any, NamedTuple

import msgspec

from speculapro.casework.reason_words import EXACT_PARTIES
from speculapro.consumer.ordering import REPLAYED_AFTER_MS, SLACK_MS
from speculapro.features.definitions import Feature
from speculapro.features.expressions import PLACES, is_absent, key_of, number_of, share
from speculapro.features.windows import bounds, first_kept_s, local_time
from speculapro.records.entities import ENTITIES
from speculapro.records.hit import Value
from speculapro.records.identity import identity_of
from speculapro.records.lifecycle import Payments
from speculapro.records.model import MONEY_STATUSES, Record, StoredRecord, Workspace
from speculapro.records.party import Parties

_DISTINCT_TOLERANCE = 0.04  # four standard errors


class History(NamedTuple):
    records: list[StoredRecord]  # an entity's from the window's start on, oldest first; with `by`, others too
    changed: list[StoredRecord]  # all that is stored of those that were updated or reversed, as it arrived
    parties: Parties  # theirs, if a feature reads their details
    unread_ms: int | None  # the time of the newest one that a limit left out


class Breakdown(msgspec.Struct):
    start_s: int
    end_s: int
    records: list[tuple[Record, int]]  # each with the minor units that the feature leaves out of it
    undone: list[Record]  # that it leaves out whole
    payments: Payments  # those that had changed by then
    recount: Value
    # In the window but received later on another partition, so the stream may have taken them first.
    later: list[Record]


def break_down(
    workspace: Workspace, feature: Feature, own: StoredRecord, history: History, value: Value
) -> Breakdown:
    """An old record was read in time order if it came among others, else on arrival. `value` shows which."""
    is_old = own.record.occurred_ms < own.record.received_ms - REPLAYED_AFTER_MS
    ways = [
        _break_down(workspace, feature, own, history, slack_ms) for slack_ms in (SLACK_MS, 0)[not is_old :]
    ]
    return next((way for way in ways if reconciles(feature, value, way.recount)), ways[0])


def _break_down(
    workspace: Workspace, feature: Feature, own: StoredRecord, history: History, slack_ms: int
) -> Breakdown:
    entity, changed, parties, _ = history
    name = feature.name_of(own.record, parties)
    start_s, end_s = bounds(feature, workspace.timezone, own.record.occurred_ms // 1000)
    payments = Payments(each.record for each in changed if _came_by(each, own, slack_ms))
    as_sent = [each.record for each in entity if _came_by(each, own, slack_ms)]
    as_counted = filter(None, (_as_counted(record, payments) for record in as_sent))
    arrived = [record for record in as_counted if feature.name_of(record, parties) == name]
    clock_ms = max((min(record.occurred_ms, record.received_ms) for record in arrived), default=0)
    start_s = min(end_s, max(start_s, first_kept_s(feature, clock_ms)))
    hour = local_time(workspace.timezone, own.record.occurred_ms // 1000).hour
    itself = identity_of(own.record), own.record.update

    def counts(record: Record) -> bool:
        time_s = record.occurred_ms // 1000
        return (
            start_s <= time_s < end_s
            and _passes_filters(feature, record, parties)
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
    if feature.limit:  # among those of one time, a payment with a new amount comes where its update did
        came = {(identity_of(each.record), each.record.update): each for each in (*entity, *changed)}
        records.sort(
            key=lambda each: (each[0].occurred_ms, *arrival(came[identity_of(each[0]), each[0].update]))
        )
        records = records[-feature.limit :]
    unseen = (each.record for each in entity if not (each.record.update or _came_by(each, own, slack_ms)))
    later = [each for each in unseen if feature.name_of(each, parties) == name and counts(each)]
    recount = _measure(workspace, feature, records, parties)
    return Breakdown(start_s, end_s, records, undone, payments, recount, later)


def arrival(each: StoredRecord) -> tuple[int, int, int]:
    return each.record.received_ms, each.place.partition, each.place.offset


def _as_counted(record: Record, payments: Payments) -> Record | None:
    """Money is where it was first counted, at its latest amount. Its other updates add nothing."""
    payment = payments.by_identity.get(identity_of(record))
    if payment is None or record.status in ("failed", "reversal"):
        return record
    first_money = next((each for each in payment.versions if each.status in MONEY_STATUSES), None)
    return payment.money if first_money and first_money.update == record.update else None


def reconciles(feature: Feature, recorded: Value, recount: Value) -> bool:
    if isinstance(recorded, list) or isinstance(recount, list):
        return recorded == recount
    if feature.is_distinct and recount > EXACT_PARTIES:
        return abs(recorded - recount) <= _DISTINCT_TOLERANCE * recount
    if feature.agg == "stddev":
        return math.isclose(recorded, recount, rel_tol=1e-6, abs_tol=1e-6)
    return math.isclose(recorded, recount, rel_tol=1e-12 if feature.of else 1e-15)


def _came_by(other: StoredRecord, own: StoredRecord, slack_ms: int) -> bool:
    """A partition has one order. Between partitions it is that of receipt or, within `slack_ms`, of time."""
    if (other.place.topic_id, other.place.partition) == (own.place.topic_id, own.place.partition):
        return other.place.offset <= own.place.offset
    later_ms = other.record.received_ms - own.record.received_ms
    if abs(later_ms) > slack_ms or other.record.occurred_ms == own.record.occurred_ms:
        return later_ms <= 0
    return other.record.occurred_ms < own.record.occurred_ms


def _passes_filters(feature: Feature, record: Record, parties: Parties) -> bool:
    if not feature.selects(record) or (feature.where and not feature.where.matches(record)):
        return False
    if feature.is_distinct:
        return bool(_counted_as(feature, record, parties))
    return not (feature.of and is_absent(feature.value_of(record, parties)))


def _counted_as(feature: Feature, record: Record, parties: Parties) -> object:
    """By a distinct count."""
    if feature.of:
        return key_of(feature.value_of(record, parties))
    named = ((kind, ENTITIES[kind].reference(record)) for kind in feature.kind.distinct_of)
    return next((party for party in named if party[1]), None)


def _measure(
    workspace: Workspace, feature: Feature, records: list[tuple[Record, int]], parties: Parties
) -> Value:
    if feature.is_distinct:
        return len({_counted_as(feature, record, parties) for record, _ in records})
    if feature.agg == "count":
        return len(records)
    scale = 10 ** (PLACES if feature.of else workspace.exponent)
    measured = (_units(feature, record, undone_minor, parties) for record, undone_minor in records)
    amounts = [each for each in measured if each is not None]
    if feature.limit:
        return [each / scale for each in reversed(amounts)]
    measure: Any = {"sum": sum, "max": max, "min": min, "avg": statistics.mean, "stddev": statistics.pstdev}
    return float(measure[feature.agg](amounts or [0]) / scale)


def _units(feature: Feature, record: Record, undone_minor: int, parties: Parties) -> int | None:
    left_minor = record.amount_minor - undone_minor
    if not feature.of:
        return left_minor
    if (number := number_of(feature.value_of(record, parties))) is None:
        return None
    digits, zeros = number
    return int((-1 if digits < 0 else 1) * share(abs(digits), left_minor, record.amount_minor) * 10**zeros)
