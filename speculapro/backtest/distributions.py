"""Exact histograms of the values that features took, in constant memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from speculapro.backtest.thresholds import Threshold, find_thresholds
from speculapro.features.definitions import Feature
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.records.model import Record
from speculapro.rules.definition import RunningRule

_STEPS = (10, 15, 20, 30, 50, 70)
_COUNT_EDGES = {*range(10), *(step * 10**power for power in range(10) for step in _STEPS)}
_MONEY_EDGES = {0, 1e-300, *(float(f"{step}e{power}") for power in range(-1, 18) for step in _STEPS)}


class Histogram:
    """Bin `i` holds readings from `edges[i]` up to the next edge. No bin straddles a threshold."""

    def __init__(self, name: str, feature: Feature, thresholds: list[Threshold]) -> None:
        self.name = name
        self.feature = feature
        self.thresholds = thresholds
        cuts = {cut for threshold in thresholds for cut in threshold.cuts(feature.is_count) if cut > 0}
        self.edges = sorted(cuts | (_COUNT_EDGES if feature.is_count else _MONEY_EDGES))
        self.counts = [0] * len(self.edges)
        self.highest: float = 0

    def add(self, ascending: Sequence[float]) -> None:
        self.highest = max(self.highest, ascending[-1])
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
    """Each rule's features, over the transactions that it ran on."""

    def __init__(self, plan: Plan, rules: Sequence[RunningRule]) -> None:
        self.by_rule: list[list[Histogram]] = []
        self._by_statuses: dict[tuple[str, ...], dict[int, list[Histogram]]] = {}
        for rule in (running.rule for running in rules):
            thresholds = find_thresholds(rule)
            features = rule.features_in(plan.workspace)
            histograms = [Histogram(name, features[name], thresholds.get(name, [])) for name in features]
            self.by_rule.append(histograms)
            columns = self._by_statuses.setdefault(rule.statuses, {})
            for histogram in histograms:
                columns.setdefault(plan.index(histogram.feature), []).append(histogram)

    def add(self, records: Sequence[Record], readings: Sequence[Reading | None]) -> None:
        for statuses, columns in self._by_statuses.items():
            pairs = zip(records, readings, strict=True)
            rows = [reading.values for record, reading in pairs if reading and record.status in statuses]
            for position, histograms in columns.items() if rows else ():
                ascending = sorted([row[position] for row in rows])
                for histogram in histograms:
                    histogram.add(ascending)
