"""What a feature measures, and which combinations make sense."""

import re
from collections.abc import Callable, Iterable

import msgspec

from speculapro.base.errors import Invalid
from speculapro.records.entities import ENTITIES, EntityKind
from speculapro.records.model import Record

DISTINCT_AGGS = ("distinct_counterparties", "distinct_customers")
AGGS = ("count", "sum", "max", "avg", "min", "stddev", *DISTINCT_AGGS)
NET_AGGS = ("count", "sum", "avg")
CALENDAR_WINDOWS = ("today", "this_week", "this_month")
CHOICES = {
    "entity": tuple(ENTITIES),
    "agg": AGGS,
    "direction": ("any", "in", "out", "internal", "event"),
    "status": ("", "failed", "reversal"),
    "hours": ("", "same_hour", "all_hours"),
    "rounding": ("down", "up"),
}
MAX_FILTER_VALUES = 32
_UNIT_S = {"m": 60, "h": 3600, "d": 86400}
_MAX_WINDOW_S = 180 * 86400


class FeatureError(Invalid):
    """A definition that makes no sense. `key` is the one to change."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(reason)
        self.key = key


class Where(msgspec.Struct, frozen=True):
    """A condition on a record's own fields."""

    text: str  # canonical, with parameters resolved: equal texts share their tallies
    matches: Callable[[Record], bool]  # never raises


class Feature(msgspec.Struct, frozen=True, kw_only=True):
    """Build one with `define`."""

    entity: str
    agg: str
    window: int | str  # seconds, or one of CALENDAR_WINDOWS
    direction: str
    types: tuple[str, ...]
    channels: tuple[str, ...]
    status: str
    hours: str
    rounding: str
    exclude_current: bool
    where: Where | None
    net: bool = False

    @property
    def key(self) -> str:
        """Names the definition in snapshots, whatever rules call it."""
        *plain, where, net = msgspec.structs.astuple(self)
        return msgspec.json.encode([*plain, where.text if where else "", *["net"] * net]).decode()

    @property
    def kind(self) -> EntityKind:
        return ENTITIES[self.entity]

    @property
    def is_count(self) -> bool:
        """Counts are ints; everything else is a double in major units."""
        return self.agg == "count" or self.agg in DISTINCT_AGGS

    @property
    def needs_warm_up(self) -> bool:
        """Tallied only while a running rule declares it."""
        return self.where is not None or self.kind.on_demand


def define(
    *,
    entity: str,
    agg: str,
    window: str,
    direction: str = "any",
    type: str | Iterable[str] | None = None,
    channel: str | Iterable[str] | None = None,
    status: str = "",
    hours: str = "",
    rounding: str = "down",
    exclude_current: bool = False,
    where: Where | None = None,
    net: bool = False,
) -> Feature:
    """Check a feature as a rule file spells it. Raises FeatureError."""
    feature = Feature(
        entity=entity,
        agg=agg,
        window=_parse_window(window),
        direction=direction,
        types=_parse_filter("type", type),
        channels=_parse_filter("channel", channel),
        status=status,
        hours=hours,
        rounding=rounding,
        exclude_current=exclude_current,
        where=where,
        net=net,
    )
    for key, choices in CHOICES.items():
        if (value := getattr(feature, key)) not in choices:
            raise FeatureError(key, f"{key} {value!r} is not one of {', '.join(filter(None, choices))}")
    _refuse_nonsense(feature)
    return feature


def _parse_window(text: str) -> int | str:
    if text in CALENDAR_WINDOWS:
        return text
    match = re.fullmatch(r"([0-9]{1,9})([mhd])", text)
    if not match:
        raise FeatureError(
            "window", f"window {text!r} is not like 15m, 24h or 7d, nor one of {', '.join(CALENDAR_WINDOWS)}"
        )
    seconds = int(match[1]) * _UNIT_S[match[2]]
    if not 60 <= seconds <= _MAX_WINDOW_S:
        raise FeatureError("window", f"window {text} is outside 1m to 4320h (180d)")
    return seconds


def _parse_filter(key: str, given: str | Iterable[str] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    values = {value.strip().lower() for value in ([given] if isinstance(given, str) else given)}
    if not values or "" in values:
        raise FeatureError(key, f"{key} is empty, so nothing would match; give a value or leave the key out")
    if len(values) > MAX_FILTER_VALUES:
        raise FeatureError(key, f"{key} lists {len(values)} values; the limit is {MAX_FILTER_VALUES}")
    return tuple(sorted(values))


def _refuse_nonsense(feature: Feature) -> None:
    kind, agg, window = feature.kind, feature.agg, feature.window
    distinct = agg in DISTINCT_AGGS
    events = feature.direction == "event"
    refusals = (
        (
            agg == "distinct_customers" and "customer" not in kind.distinct_of and not kind.pair_of,
            "agg",
            "distinct_customers is for a device or a counterparty; use distinct_counterparties here",
        ),
        (
            distinct and kind.pair_of,
            "agg",
            "a pair has one account and one counterparty, so there is nothing distinct to count; use count",
        ),
        (
            distinct and (feature.types or feature.channels),
            "type" if feature.types else "channel",
            "a distinct count cannot be narrowed by type or channel; use direction or where",
        ),
        (
            events and not kind.on_events,
            "direction",
            "account events have no counterparty; count them on a customer, an account or a device",
        ),
        (events and agg != "count", "agg", "account events can only be counted; use agg: count"),
        (events and feature.status, "status", "account events have no status; leave it out"),
        (
            feature.hours and (agg != "count" or not kind.has_profile),
            "hours",
            "hours needs entity: customer and agg: count",
        ),
        (
            feature.hours and (isinstance(window, str) or window <= 48 * 3600),
            "hours",
            "hours needs a window longer than 48h, such as 90d",
        ),
        (
            feature.rounding == "up" and isinstance(window, str),
            "rounding",
            f"{window} starts at a local midnight, so there is nothing to round; leave rounding out",
        ),
        (
            feature.net and agg not in NET_AGGS,
            "net",
            f"nothing can be taken out of a {agg}; net is for {', '.join(NET_AGGS)}",
        ),
        (
            feature.net and (events or feature.status),
            "net",
            "only money can be undone, and this counts other records; leave net out",
        ),
    )
    for applies, key, reason in refusals:
        if applies:
            raise FeatureError(key, reason)
