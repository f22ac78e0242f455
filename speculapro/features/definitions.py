"""What a feature measures, and which combinations make sense."""

import re
from collections.abc import Callable, Iterable, Sequence

import msgspec

from speculapro.base.errors import Invalid
from speculapro.features.expressions import Expression, joined_key
from speculapro.records.entities import ENTITIES, EntityKind
from speculapro.records.model import DIRECTIONS, MONEY_DIRECTIONS, MONEY_STATUSES, Record
from speculapro.records.party import Parties

_COUNTED_KINDS = {"distinct_counterparties": "counterparty", "distinct_customers": "customer"}
DISTINCT_AGGS = (*_COUNTED_KINDS, "distinct")
AMOUNT_AGGS = ("sum", "max", "avg", "min", "stddev")
AGGS = ("count", *AMOUNT_AGGS, *DISTINCT_AGGS, "recent")
NET_AGGS = ("count", "sum", "avg")
CALENDAR_WINDOWS = ("today", "this_week", "this_month")
CHOICES = {
    "entity": ("", *ENTITIES),
    "agg": AGGS,
    "direction": ("any", "in", "out", "internal", "event"),
    "status": ("", "failed", "reversal"),
    "hours": ("", "same_hour", "all_hours"),
    "rounding": ("down", "up"),
}
MAX_FILTER_VALUES = 32
MAX_PARTS = 8
MAX_LIMIT = 200
# Whatever `by` names. Any customer's record may have the same key.
BY = EntityKind("by", lambda record: "", (), on_demand=True, is_shared=True)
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

    entity: str  # empty with `by`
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
    by: tuple[Expression, ...] = ()
    of: Expression | None = None
    limit: int | None = None

    @property
    def key(self) -> str:
        """Names the definition in snapshots, whatever rules call it."""
        *plain, where, net, by, of, limit = msgspec.structs.astuple(self)
        derived = [[part.text for part in by], of and of.text, limit] if self.is_derived else []
        return msgspec.json.encode([*plain, where.text if where else "", *["net"] * net, *derived]).decode()

    @property
    def journal(self) -> tuple[str, str]:
        """Features with the same one read the same rows. Redis keys are made from it."""
        condition = self.where.text if self.where else ""
        if self.is_derived:
            filters = (self.directions, self.types, self.channels, self.status) if self.filters_rows else None
            texts = (condition, [part.text for part in self.by], self.of and self.of.text, filters)
            condition = f"\0{msgspec.json.encode(texts).decode()}"
        return self.kind.name, condition

    @property
    def is_derived(self) -> bool:
        """Its journal is not one of an entity's amounts and parties."""
        return bool(self.by or self.of or self.limit)

    @property
    def filters_rows(self) -> bool:
        """Its journal holds only the records that it selects, as it could not tell them apart later."""
        return self.agg == "recent" or (self.is_distinct and self.of is not None)

    @property
    def kind(self) -> EntityKind:
        return ENTITIES[self.entity] if self.entity else BY

    @property
    def ordered_as(self) -> str:
        """The kind of entity whose records are spread over partitions as its own are."""
        is_one_customers = any(part.text == "customer.external_id" for part in self.by)
        return "customer" if is_one_customers else self.kind.name

    @property
    def party_kinds(self) -> frozenset[str]:
        """Whose details it reads."""
        return frozenset().union(*(each.party_kinds for each in (*self.by, self.of) if each))

    @property
    def directions(self) -> tuple[str, ...]:
        if self.direction != "any":
            return (self.direction,)
        takes_events = self.agg in _COUNTED_KINDS and self.kind.distinct_with_events
        return DIRECTIONS if takes_events else MONEY_DIRECTIONS

    @property
    def is_distinct(self) -> bool:
        return self.agg in DISTINCT_AGGS

    @property
    def is_count(self) -> bool:
        """Counts are ints, `recent` is a list of doubles, and everything else is a double."""
        return self.agg == "count" or self.is_distinct

    @property
    def needs_warm_up(self) -> bool:
        """Tallied only while a running rule declares it."""
        return self.where is not None or self.kind.on_demand or self.is_derived

    def selects(self, record: Record) -> bool:
        """By its direction, status, type and channel."""
        return (
            record.direction in self.directions
            and record.status in ((self.status,) if self.status else MONEY_STATUSES)
            and (not self.types or record.type in self.types)
            and (not self.channels or record.channel in self.channels)
        )

    def name_of(self, record: Record, parties: Parties) -> str | None:
        """Which entity the record has. Empty for none, and None if `by` failed on it."""
        if self.by:
            return joined_key([part.value(record, parties) for part in self.by])
        return self.kind.reference(record)

    def value_of(self, record: Record, parties: Parties) -> object:
        return self.of.value(record, parties) if self.of else None


def define(
    *,
    entity: str = "",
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
    by: Sequence[Expression] | None = None,
    of: Expression | None = None,
    limit: int | None = None,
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
        by=tuple(by or ()),
        of=of,
        limit=limit,
    )
    for key, choices in CHOICES.items():
        if (value := getattr(feature, key)) not in choices:
            raise FeatureError(key, f"{key} {value!r} is not one of {', '.join(filter(None, choices))}")
    if by and not of and agg in _COUNTED_KINDS:
        reference = ENTITIES[_COUNTED_KINDS[agg]].reference
        feature = msgspec.structs.replace(feature, of=Expression(agg, lambda record, _: reference(record)))
    for applies, key, reason in (*_derived_refusals(feature, of), *_refusals(feature)):
        if applies:
            raise FeatureError(key, reason)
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


def _derived_refusals(feature: Feature, of: Expression | None) -> Iterable[tuple[object, str, str]]:
    agg, limit = feature.agg, feature.limit
    return (
        (
            not feature.entity and not feature.by,
            "entity",
            f"say whose records to cover: give entity ({', '.join(ENTITIES)}) or by",
        ),
        (feature.entity and feature.by, "by", "by takes the place of entity; leave one of them out"),
        (len(feature.by) > MAX_PARTS, "by", f"by has {len(feature.by)} parts; the limit is {MAX_PARTS}"),
        (
            agg == "distinct" and not of,
            "agg",
            "distinct needs of, to say what to count, as in of: txn.country",
        ),
        (
            of and agg not in (*AMOUNT_AGGS, "distinct"),
            "of",
            f"{agg} takes no of; it is for {', '.join(AMOUNT_AGGS)} and distinct",
        ),
        (
            of and of.party_kinds and agg != "distinct",
            "of",
            f"a party's details can change, so {agg} cannot measure them; use the record's own fields",
        ),
        (agg == "recent" and limit is None, "agg", "recent needs limit, to say how many amounts to list"),
        (agg != "recent" and limit is not None, "limit", "limit is for agg: recent; leave it out"),
        (limit is not None and not 1 <= limit <= MAX_LIMIT, "limit", f"limit must be from 1 to {MAX_LIMIT}"),
    )


def _refusals(feature: Feature) -> Iterable[tuple[object, str, str]]:
    """Whether each applies, the key to change, and why."""
    kind, agg, window = feature.kind, feature.agg, feature.window
    distinct = feature.is_distinct and not feature.of
    events = feature.direction == "event"
    return (
        (
            distinct
            and agg == "distinct_customers"
            and "customer" not in kind.distinct_of
            and not kind.pair_of,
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
        (
            events and agg != "count" and not feature.of,
            "agg",
            "account events have no amount, so they can only be counted; use agg: count, or give of",
        ),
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
