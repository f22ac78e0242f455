"""Exact histograms of the values that features took, in constant memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

from speculapro.backtest.thresholds import Threshold, find_thresholds
from speculapro.features.definitions import Feature
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.records.model import Record
from speculapro.rules.definition import RunningRule
from speculapro.rules.triggers import trigger_of

_STEPS = (10, 15, 20, 30, 50, 70)
_COUNT_EDGES = {*range(10), *(step * 10**power for power in range(10) for step in _STEPS)}
_MONEY_EDGES = {0, 1e-300, *(float(f"{step}e{power}") for power in range(-1, 18) for step in _STEPS)}
_SIGNED_EDGES = _MONEY_EDGES | {-edge for edge in _MONEY_EDGES if edge >= 1} | {-1e30}


class Histogram:
    """Bin `i` holds readings from `edges[i]` up to the next edge. No bin straddles a threshold."""

    def __init__(self, name: str, feature: Feature, thresholds: list[Threshold]) -> None:
        self.name = name
        self.feature = feature
        self.thresholds = thresholds
        edges = _COUNT_EDGES if feature.is_count else _SIGNED_EDGES if feature.of else _MONEY_EDGES
        cuts = {cut for threshold in thresholds for cut in threshold.cuts(feature.is_count)}
        self.edges = sorted(edges | {cut for cut in cuts if cut > min(edges)})
        self.counts = [0] * len(self.edges)
        self.highest: float = 0

    def add(self, ascending: Sequence[float]) -> None:
        self.highest = max(self.highest, ascending[-1]) if any(self.counts) else ascending[-1]
        end = len(ascending)
        for index in reversed(range(bisect_right(self.edges, ascending[-1]))):
            start = bisect_left(ascending, self.edges[index], 0, end)
            self.counts[index] += end - start
            end = start

    def meeting(self, threshold: Threshold) -> int:
        return sum(
            count for edge, count in zip(self.edges, self.counts, strict=True) if threshold.holds(edge)
        )


class Distributions:
    """Each rule's features, over the records that it ran on. A list has no histogram."""

    def __init__(self, plan: Plan, rules: Sequence[RunningRule]) -> None:
        self.by_rule: list[list[Histogram]] = []
        self._by_triggers: dict[frozenset[str], dict[int, list[Histogram]]] = {}
        for rule in (running.rule for running in rules):
            thresholds = find_thresholds(rule)
            features = rule.features_in(plan.workspace)
            histograms = [
                Histogram(name, each, thresholds.get(name, []))
                for name, each in features.items()
                if not each.limit
            ]
            self.by_rule.append(histograms)
            columns = self._by_triggers.setdefault(rule.triggers, {})
            for histogram in histograms:
                columns.setdefault(plan.index(histogram.feature), []).append(histogram)

    def add(self, records: Sequence[Record], readings: Sequence[Reading | None]) -> None:
        for triggers, columns in self._by_triggers.items():
            pairs = zip(records, readings, strict=True)
            rows: list[Any] = [
                reading.values for record, reading in pairs if reading and trigger_of(record) in triggers
            ]
            for position, histograms in columns.items() if rows else ():
                ascending = sorted([row[position] for row in rows])
                for histogram in histograms:
                    histogram.add(ascending)
