"""Features worked out again from the raw records, sharing no arithmetic with the feature store."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from loadtest.workload import ABSENT, DAY_MS, KINDS, MINOR_UNITS, STATUSES, Column, Table
from speculapro.features.definitions import DISTINCT_AGGS, Feature

HOUR_MS = 3_600_000
EXACT_PARTIES = 100
DISTINCT_TOLERANCE = 0.05  # five standard errors, so that thousands of comparisons raise no false alarm
_BUCKETS_S = ((15 * 60, 60), (2 * 3600, 300), (48 * 3600, 3600), (math.inf, 86400))
_AGGREGATES: dict[str, Callable[[Column], Any]] = {
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
    "avg": np.mean,
    "stddev": np.std,
}


def can_recount(feature: Feature) -> bool:
    return feature.where is None and not feature.is_derived


def in_one_partition(feature: Feature) -> bool:
    """Whether its value is fixed by the order of sending. Shared entities depend on arrival order."""
    return feature.entity in ("customer", "account", "account_counterparty")


def agrees(feature: Feature, got: float, expected: float) -> bool:
    if feature.agg in DISTINCT_AGGS and expected > EXACT_PARTIES:
        return math.isclose(got, expected, rel_tol=DISTINCT_TOLERANCE)
    if feature.agg == "stddev":
        return math.isclose(got, expected, rel_tol=1e-6, abs_tol=1e-3)
    return math.isclose(got, expected, rel_tol=1e-12)


class Recount:
    """`table` starts at position 0. The workspace's time zone is UTC."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._indexes: dict[str, tuple[Column, Column, Column]] = {}
        self._filters: dict[Feature, tuple[Column, Column]] = {}
        self._rows_up_to = lru_cache(maxsize=8)(self._find_rows)  # a record's features share entities

    def value(self, feature: Feature, position: int, *, sliding: bool = False) -> int | float:
        """With `sliding`, the window is exactly its length, as in SQL, and not whole buckets."""
        table = self.table
        at_ms = int(table.at_ms[position])
        rows = self._rows_up_to(feature.entity, position)
        start_ms = at_ms - int(feature.window) * 1000 if sliding else _window_start_ms(feature, at_ms)
        rows = rows[rows.searchsorted(table.at_ms.searchsorted(start_ms)) :]
        if feature.exclude_current:
            rows = rows[:-1]
        kinds, statuses = self._filter(feature)
        rows = rows[kinds[table.kind[rows]] & statuses[table.status[rows]]]
        if feature.hours == "same_hour":
            rows = rows[table.at_ms[rows] // HOUR_MS % 24 == at_ms // HOUR_MS % 24]
        if feature.agg == "count":
            return len(rows)
        if feature.agg in DISTINCT_AGGS:
            others = {"device": table.customer, "counterparty": table.account}
            return len(set(others.get(feature.entity, table.counterparty)[rows].tolist()) - {ABSENT})
        if not len(rows):
            return 0.0
        return float(_AGGREGATES[feature.agg](table.amount_minor[rows])) / MINOR_UNITS

    def _find_rows(self, entity: str, position: int) -> Column:
        """The positions of this record's entity, up to and including the record."""
        if entity not in self._indexes:
            keys = self._keys(entity)
            order = np.argsort(keys, kind="stable")
            self._indexes[entity] = keys, order, keys[order]
        keys, order, sorted_keys = self._indexes[entity]
        key = keys[position]
        if key == ABSENT:
            return order[:0]
        rows = order[np.searchsorted(sorted_keys, key) : np.searchsorted(sorted_keys, key, "right")]
        return rows[: np.searchsorted(rows, position, "right")]

    def _keys(self, entity: str) -> Column:
        table = self.table
        if entity == "account_counterparty":
            party, within = table.counterparty, table.account
        else:
            party, within = getattr(table, entity), table.workspace
        return np.where(party == ABSENT, ABSENT, within.astype(np.int64) << 32 | party)

    def _filter(self, feature: Feature) -> tuple[Column, Column]:
        """Which of KINDS and which of STATUSES the feature reads."""
        if feature not in self._filters:
            kinds = [
                kind.direction in directions(feature)
                and (not feature.types or kind.type in feature.types)
                and (not feature.channels or kind.channel in feature.channels)
                for kind in KINDS
            ]
            self._filters[feature] = np.array(kinds), np.isin(STATUSES, statuses(feature))
        return self._filters[feature]


def directions(feature: Feature) -> tuple[str, ...]:
    if feature.direction != "any":
        return (feature.direction,)
    if feature.entity == "device" and feature.agg in DISTINCT_AGGS and not feature.status:
        return ("in", "out", "internal", "event")
    return ("in", "out", "internal")


def statuses(feature: Feature) -> tuple[str, ...]:
    return (feature.status,) if feature.status else ("completed", "pending")


def _window_start_ms(feature: Feature, at_ms: int) -> int:
    if isinstance(feature.window, str):
        day = at_ms // DAY_MS
        first_day = {
            "today": day,
            "this_week": day - (day + 3) % 7,  # day 0 was a Thursday
            "this_month": np.datetime64(day, "D").astype("datetime64[M]").astype("datetime64[D]").astype(int),
        }[feature.window]
        return int(first_day) * DAY_MS
    width_ms = 1000 * next(width_s for longest_s, width_s in _BUCKETS_S if feature.window <= longest_s)
    partial_bucket = (at_ms - feature.window * 1000) // width_ms
    return (partial_bucket + (feature.rounding == "down")) * width_ms
