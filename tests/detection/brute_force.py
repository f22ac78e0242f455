"""The patterns as their documentation words them, with no product code and no thought for speed."""

from fractions import Fraction
from itertools import pairwise


def _is_path(path, within, keeps) -> bool:
    return path[-1].hour - path[0].hour <= within and all(
        one.payee == then.payer
        and one.hour <= then.hour
        and (not keeps or keeps <= Fraction(then.amount, one.amount) <= 1 / keeps)
        for one, then in pairwise(path)
    )


def _paths(edges, max_hops, within, keeps):
    """Every path whose payers all differ."""
    level = [(edge,) for edge in edges]
    for _ in range(max_hops):
        yield from level
        longer = ((*path, edge) for path in level for edge in edges if edge.payer == path[-1].payee)
        level = [p for p in longer if len({e.payer for e in p}) == len(p) and _is_path(p, within, keeps)]


def cycles(edges, min_hops, max_hops, within, keeps):
    every = _paths(edges, max_hops, within, keeps)
    return [path for path in every if len(path) >= min_hops and path[-1].payee == path[0].payer]


def chains(edges, min_hops, max_hops, within, keeps):
    """No two payments have the same time."""
    every = list(_paths(edges, max_hops + 1, within, keeps))
    plain = [p for p in every if len(p) <= max_hops and p[-1].payee not in {edge.payer for edge in p}]
    ends = {path[1:] for path in plain} | {p[1:] for p in every if p[-1].payee == p[0].payer}
    longest = {}
    for path in sorted(plain, key=lambda path: (-len(path), [edge.hour for edge in path])):
        longest.setdefault(path[0], path)
    return [path for path in longest.values() if len(path) >= min_hops and path not in ends]


def _merged(found: list[set]) -> list[set]:
    merged: list[set] = []
    for each in found:
        touching = [other for other in merged if other & each]
        merged = [other for other in merged if other not in touching] + [each.union(*touching)]
    return merged


def _total(edges) -> int:
    return sum(edge.amount for edge in edges)


def gather_scatters(edges, min_in, min_out, within, keeps):
    """No two payments have the same time."""
    for party in {edge.payer for edge in edges}:
        received = sorted((edge for edge in edges if edge.payee == party), key=lambda edge: edge.hour)
        paid, found = [edge for edge in edges if edge.payer == party], []
        for last in paid:
            ins = [edge for edge in received if last.hour - within <= edge.hour <= last.hour]
            quorums = [e for n, e in enumerate(ins) if len({each.payer for each in ins[: n + 1]}) >= min_in]
            outs = [edge for edge in paid if quorums and quorums[0].hour <= edge.hour <= last.hour]
            if len({edge.payee for edge in outs}) >= min_out and _total(outs) >= keeps * _total(ins):
                found.append({*ins, *outs})
        for whole in _merged(found):
            hours = [edge.hour for edge in whole if edge.payer == party]
            yield party, whole | {edge for edge in paid if min(hours) <= edge.hour <= max(hours)}


def scatter_gathers(edges, min_middle, within, keeps):
    parties = {party for edge in edges for party in (edge.payer, edge.payee)}
    for source, collector in ((one, other) for one in parties for other in parties - {one}):
        found = []
        for last in (edge for edge in edges if edge.payee == collector):
            window = [edge for edge in edges if last.hour - within <= edge.hour <= last.hour]
            parts = {}
            for middle in parties:
                sent = [edge for edge in window if (edge.payer, edge.payee) == (source, middle)]
                passed = [edge for edge in window if (edge.payer, edge.payee) == (middle, collector)]
                passed = [edge for edge in passed if any(each.hour <= edge.hour for each in sent)]
                sent = [edge for edge in sent if any(edge.hour <= each.hour for each in passed)]
                if passed and _total(passed) >= keeps * _total(sent):
                    parts[middle] = sent + passed
            if len(parts) >= min_middle and last in parts.get(last.payer, ()):
                found.append({edge for part in parts.values() for edge in part})
        yield from ((source, whole) for whole in _merged(found))
