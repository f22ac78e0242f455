"""Seeks one rule's pattern in the graph, within bounds."""

import time
from collections.abc import Iterator

import numpy as np

from speculapro.detection.findings import MAX_TRANSACTIONS, Searched
from speculapro.detection.graph import Columns, Graph
from speculapro.detection.kernel.edges import Edges
from speculapro.detection.kernel.fans import Fans
from speculapro.detection.kernel.paths import Paths
from speculapro.detection.matches import Match, findings_of
from speculapro.detection.snapshot import MILLISECOND, Snapshot, ms_of
from speculapro.detection.timetable import Stretch
from speculapro.records.entities import label_of
from speculapro.rules.definition import Rule
from speculapro.rules.query import Limits, out_of_time
from speculapro.rules.schedule import Pattern

MAX_STEPS = 20_000  # payments looked at, from one first payment
MAX_FAN_STEPS = 5_000_000  # the same, for what one party scatters
MAX_PAYMENTS = 200_000  # in all of a search's findings
_AT_ONCE = 100  # first payments, between looks at the clock
_BLOCKS = 4
_HUBS_NAMED = 5


def seek(snapshot: Snapshot, graph: Graph, rule: Rule, stretch: Stretch, limits: Limits) -> Searched:
    """Raises RuleFailed."""
    assert rule.schedule and rule.schedule.pattern
    pattern, deadline = rule.schedule.pattern, time.monotonic() + limits.time_s
    since_ms, within_ms = ms_of(stretch.since), pattern.within // MILLISECOND
    arrays = graph.edges_for(pattern, rule.statuses, since_ms - within_ms, ms_of(stretch.until))
    edges = Edges(arrays, within_ms, pattern.keeps)
    paths = Paths(edges, pattern.min_hops, pattern.max_hops, MAX_STEPS)
    fans = Fans(edges, since_ms, MAX_FAN_STEPS)
    searched, matches, payments = Searched(), [], 0
    for some in _matches(pattern, arrays, paths, fans, since_ms):
        matches += some
        payments += sum(min(len(found), MAX_TRANSACTIONS) for _, found in some)
        if payments > MAX_PAYMENTS:
            searched.cut_short.append(f"it stopped at {len(matches):,} findings; narrow the pattern")
            break
        if time.monotonic() > deadline:
            raise out_of_time(limits)
    if edges.hubs_met:
        searched.cut_short.append(_about_hubs(snapshot, graph, pattern, arrays, edges.hubs_met))
    if paths.cut_short:
        searched.cut_short.append(
            f"from {paths.cut_short:,} of the payments it did not follow every path;"
            " raise keeps or min_amount, or lower max_hops"
        )
    if fans.cut_short:
        searched.cut_short.append(
            f"for {fans.cut_short:,} of the parties it did not follow every payment; raise min_amount"
        )
    if any(len(found) > MAX_TRANSACTIONS for _, found in matches):
        searched.cut_short.append(f"a hit lists only the latest {MAX_TRANSACTIONS:,} of its payments")
    searched.findings = findings_of(snapshot, graph, pattern.shape, arrays, matches)
    return searched


def _matches(
    pattern: Pattern, arrays: Columns, paths: Paths, fans: Fans, since_ms: int
) -> Iterator[list[Match]]:
    if pattern.shape in ("cycle", "chain"):
        follow = paths.cycles if pattern.shape == "cycle" else paths.chains
        # The newest go first, since a search that is cut short has reported the oldest before.
        # Within a block they go by payer, which is how they lie in memory.
        firsts = arrays["by_time"][np.count_nonzero(arrays["ms"] < since_ms) :]
        firsts = np.concatenate([np.sort(block) for block in reversed(np.array_split(firsts, _BLOCKS))])
        for start in range(0, len(firsts), _AT_ONCE):
            found = follow(firsts[start : start + _AT_ONCE].tolist())
            yield [(int(arrays["payer"][path[0]]), path) for path in found]
        return
    paid, received = np.diff(arrays["paid"]), np.diff(arrays["received"])
    if pattern.shape == "gather_scatter":
        for party in np.flatnonzero((received >= pattern.min_in) & (paid >= pattern.min_out)).tolist():
            yield [(party, each) for each in fans.gather_scatters(party, pattern.min_in, pattern.min_out)]
    else:
        for party in np.flatnonzero(paid >= pattern.min_middle).tolist():
            yield [(party, each) for each in fans.scatter_gathers(party, pattern.min_middle)]


def _about_hubs(snapshot: Snapshot, graph: Graph, pattern: Pattern, arrays: Columns, hubs: set[int]) -> str:
    paid, parties = np.diff(arrays["paid"]), graph.parties_called(hubs)
    busiest = sorted(hubs, key=lambda hub: (-paid[hub], parties[hub]))[:_HUBS_NAMED]
    # An outsider is named as in one of the records of its payments.
    rows = [
        edge.row_for(edge.payer) for edge in graph.edges_numbered(arrays["number"][arrays["paid"][busiest]])
    ]
    stored = snapshot.records_at(rows)
    names = [
        parties[hub][1] if parties[hub][0] == "customer" else label_of("counterparty", stored[row])
        for hub, row in zip(busiest, rows, strict=True)
    ]
    others = f" and {len(hubs) - len(names):,} more" if len(hubs) > len(names) else ""
    return (
        f"it did not follow money through {', '.join(names)}{others}, who made over"
        f" {pattern.hub_payments:,} payments in the pattern's time; raise hub_payments, or use skip_segments"
    )
