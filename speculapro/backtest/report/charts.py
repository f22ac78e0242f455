"""The report's charts as plain numbers: positions and sizes are percentages, which the page draws."""

import math
from collections.abc import Sequence
from datetime import date, timedelta

import msgspec

from speculapro.backtest.distributions import Histogram
from speculapro.backtest.findings import Findings
from speculapro.backtest.summary import name_of
from speculapro.rules.definition import RunningRule

MAX_OVERLAP_RULES = 20


class Day(msgspec.Struct):
    day: date
    index: int
    opened: int
    extended: int


class Calendar(msgspec.Struct):
    days: list[Day]  # those with an alert
    length: int
    top: int  # of the axis
    ticks: list[tuple[float, date]]


class Bin(msgspec.Struct):
    start: str
    range: str
    count: int
    height: float
    meets: bool  # one of the thresholds
    is_cut: bool  # a threshold lies at its left edge
    is_labelled: bool


class Overlap(msgspec.Struct):
    name: str
    customers: int
    alone: int  # that no other rule hit
    shared: list[int]  # with each of the rules shown


def number(value: float) -> str:
    if value == int(value):
        return f"{value:,.0f}"
    return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"


def short(value: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{round(value, 6):.3g}"


def calendar(findings: Findings, first: date, last: date) -> Calendar:
    opened, extended = findings.opened_on, findings.extended_on
    days = [Day(day, (day - first).days, opened[day], extended[day]) for day in sorted(opened + extended)]
    length = (last - first).days + 1
    highest = max((day.opened + day.extended for day in days), default=1)
    step = max(2, 10 ** int(math.log10(highest)) // 5)  # even, so that the middle of the axis is whole
    indexes = sorted({int(length * (part + 0.5) / 6) for part in range(6)})
    ticks = [(100 * (index + 0.5) / length, first + timedelta(days=index)) for index in indexes]
    return Calendar(days, length, math.ceil(highest / step) * step, ticks)


def bins(histogram: Histogram) -> list[Bin]:
    """From the lowest reading or threshold to the highest. Heights are logarithmic, so that a tail shows."""
    edges, counts, is_count = histogram.edges, histogram.counts, histogram.feature.is_count
    if not any(counts):
        return []
    cuts = {cut for threshold in histogram.thresholds for cut in threshold.cuts(is_count)}
    zero = edges.index(0)
    wanted = [index for index, edge in enumerate(edges) if index != zero and (counts[index] or edge in cuts)]
    # Zero has a bin of its own, however far from the other readings it lies.
    shown = sorted({*[zero] * bool(counts[zero]), *range(min(wanted, default=1), max(wanted, default=0) + 1)})
    tallest, label_every = math.log(max(counts) + 1), math.ceil(len(shown) / 7)
    return [
        Bin(
            start=short(edges[index]),
            range=_range(histogram, index),
            count=counts[index],
            height=100 * math.log(counts[index] + 1) / tallest,
            meets=any(threshold.holds(edges[index]) for threshold in histogram.thresholds),
            is_cut=edges[index] in cuts,
            is_labelled=position % label_every == 0,
        )
        for position, index in enumerate(shown)
    ]


def _range(histogram: Histogram, index: int) -> str:
    low = round(histogram.edges[index], 6)
    if index + 1 == len(histogram.edges):
        return f"{number(low)} and over"
    high = round(histogram.edges[index + 1], 6) - histogram.feature.is_count
    return number(low) if low == high else f"{number(low)} to {number(high)}"


def overlaps(findings: Findings, rules: Sequence[RunningRule]) -> list[Overlap]:
    hit = [(name_of(each), found) for each in rules if (found := findings.of(each).customers)]
    shown = sorted(hit, key=lambda pair: -len(pair[1]))[:MAX_OVERLAP_RULES]
    return [
        Overlap(
            name=name,
            customers=len(customers),
            alone=len(customers.difference(*(other for _, other in hit if other is not customers))),
            shared=[len(customers & other) for _, other in shown],
        )
        for name, customers in shown
    ]
