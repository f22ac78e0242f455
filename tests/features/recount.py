"""What every feature and signal should read, worked out from a plain list of records."""

import ipaddress
import math
import statistics
from datetime import timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

from speculapro.features.readings import Signals

DAY = 86400
# longest window, bucket width, retention
BUCKETS = [(900, 60, 1200), (7200, 300, 7800), (48 * 3600, 3600, 50 * 3600), (180 * DAY, DAY, 182 * DAY)]


def entity_of(record, entity):
    other = record.counterparty and record.counterparty.fingerprint
    if entity == "account_counterparty":
        return record.account and other and (record.account, other)
    return other if entity == "counterparty" else getattr(record, entity)


def plain(value):
    """A value of `by` or `of` as a key, or None."""
    if isinstance(value, str):
        return value.strip() or None
    return value if value is None else str(int(value) if value == int(value) else value)


def name_of(feature, record):
    parts = [plain(part.value(record, {})) for part in feature.by]
    return (all(parts) and parts) if parts else entity_of(record, feature.entity)


def measured(feature, record, left_minor):
    """What is left of the record's `of`, in millionths, or None."""
    try:
        number = Fraction(str(feature.of.value(record, {})))
    except ValueError:
        return None
    left = Fraction(left_minor, record.amount_minor) if record.amount_minor else 1
    return number * left * 10**6 if abs(number) <= 10**14 else None


def other_party(record, entity):
    if entity == "counterparty":
        return ("account", record.account) if record.account else ("customer", record.customer)
    return record.customer if entity == "device" else entity_of(record, "counterparty")


def clock_s(records):
    return max(min(each.occurred_ms, each.received_ms) for each in records) / 1000


def recount(feature, history, workspace, net=None):
    """The feature's value for the last record of `history`. `net` has what is left of each, by its `id`."""
    record, zone = history[-1], ZoneInfo(workspace.timezone)
    name = name_of(feature, record)
    if not name:
        return [] if feature.agg == "recent" else 0
    own = [each for each in history if name_of(feature, each) == name]
    clock, now = clock_s(own), record.occurred_at.astimezone(zone)
    span = 180 * DAY if isinstance(feature.window, str) else feature.window
    width, kept = next((width, kept) for longest, width, kept in BUCKETS if span <= longest)
    days_back = {"today": 0, "this_week": now.weekday(), "this_month": now.day - 1}.get(feature.window)
    directions = {"in", "out", "internal"} if feature.direction == "any" else {feature.direction}
    if feature.direction == "any" and feature.entity == "device" and feature.agg.startswith("distinct_"):
        directions.add("event")

    def counts(each):
        bucket, local, t = (
            each.occurred_ms // 1000 // width,
            each.occurred_at.astimezone(zone),
            now.timestamp(),
        )
        if days_back is None:
            inside = (t - span) // width + (feature.rounding == "down") <= bucket <= t // width
        else:
            inside = now.date() - timedelta(days=days_back) <= local.date() <= now.date()
        return (
            inside
            and clock <= (bucket + 1) * width + kept
            and each.direction in directions
            and each.status in ([feature.status] if feature.status else ["completed", "pending"])
            and (not feature.types or each.type in feature.types)
            and (not feature.channels or each.channel in feature.channels)
            and (feature.hours != "same_hour" or local.hour == now.hour)
            and (not feature.where or feature.where.matches(each))
        )

    counted = list(filter(counts, own[:-1] if feature.exclude_current else own))
    if feature.agg == "recent":
        newest = sorted(counted, key=lambda each: each.occurred_ms)[::-1][: feature.limit]
        return [each.amount_minor / 10**workspace.exponent for each in newest]
    if feature.agg == "distinct":
        return len({plain(feature.of.value(each, {})) for each in counted} - {None})
    if feature.agg.startswith("distinct"):
        whose = {"distinct_customers": "device", "distinct_counterparties": "customer"}[feature.agg]
        return len({other_party(each, feature.entity or whose) for each in counted} - {None})
    amounts = [net[id(each)] if feature.net else each.amount_minor for each in counted]
    if feature.of:
        pairs = zip(counted, amounts, strict=True)
        amounts = [measured(feature, each, left) for each, left in pairs if left is not None]
    amounts = [each for each in amounts if each is not None]
    if feature.agg == "count" or not amounts:
        return len(amounts)
    measure = {"sum": sum, "max": max, "min": min, "avg": statistics.mean, "stddev": statistics.pstdev}
    return float(measure[feature.agg](amounts) / 10 ** (6 if feature.of else workspace.exponent))


def signals(history):
    """The signals of the last record of `history`."""
    record = history[-1]
    own = [each for each in history if each.customer == record.customer]
    gaps = [
        n
        for n in range(1, len(own))
        if math.ceil(clock_s(own[: n + 1])) - math.ceil(clock_s(own[:n])) > 180 * DAY
    ]
    before = own[max(gaps, default=0) : -1]
    money = [each for each in before if each.direction != "event" and each.status in ("completed", "pending")]

    def hours(ms):
        return max(0, record.occurred_ms - ms) / 3_600_000

    found = {}
    for field, of in {
        "device": lambda each: each.device,
        "counterparty": lambda each: entity_of(each, "counterparty"),
        "country": lambda each: each.country,
        "ip": lambda each: each.network and ipaddress.ip_network(each.network),
    }.items():
        seen = [each.occurred_ms for each in money if of(record) and of(each) == of(record)]
        found[f"{field}_is_new"] = bool(of(record)) and not seen
        found[f"hours_since_{field}_first_seen"] = hours(min(seen)) if seen else 0.0
    if record.location and (located := [each for each in money if each.location]):
        last = max(reversed(located), key=lambda each: each.occurred_ms)
        minutes = hours(last.occurred_ms) * 60
        km = 2 * 6371.0088 * math.asin(math.dist(_on_sphere(last), _on_sphere(record)) / 2)
        found |= {"km_from_last": km, "minutes_since_last_location": minutes}
        found["kmh_from_last"] = km * 60 / max(1, minutes)
    events = sorted((each.occurred_ms, each.type) for each in before if each.direction == "event")
    return Signals(
        has_previous_txn=bool(money),
        hours_since_last_txn=hours(max(each.occurred_ms for each in money)) if money else 0.0,
        hours_since={name: hours(ms) for ms, name in events},
        **found,
    )


def _on_sphere(record):
    north, east = map(math.radians, record.location)
    return math.cos(north) * math.cos(east), math.cos(north) * math.sin(east), math.sin(north)
