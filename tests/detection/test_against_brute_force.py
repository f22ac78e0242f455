"""Each seed is many small networks side by side, so that one snapshot serves them all."""

import random
from datetime import timedelta
from fractions import Fraction

import pytest

from speculapro.detection.findings import new_hits
from speculapro.detection.timetable import Stretch
from speculapro.engine.setup import Setup
from speculapro.rules.definition import RunningRule
from tests.detection import brute_force
from tests.detection.graphs import EVERYTHING, HOUR, START, Edge, paths, rule, search_of, side
from tests.records.samples import workspace

NETWORKS, HOURS = 25, 60


def networks(rng, *, ties: bool) -> list[list[Edge]]:
    found = []
    for network in range(NETWORKS):
        parties, count = [f"{network}-{n}" for n in range(rng.randint(4, 8))], rng.randint(8, 30)
        hours = rng.choices(range(0, HOURS, 10), k=count) if ties else rng.sample(range(HOURS), count)
        amounts = rng.choices((64, 80, 90, 100, 125), k=count)
        edges = [Edge(f"{network}/{n}", *rng.sample(parties, 2), hours[n], amounts[n]) for n in range(count)]
        found.append(list({edge[1:]: edge for edge in edges}.values()))  # twins could be one transfer's sides
    return found


def records_of(rng, every):
    """A transfer comes as the payer's record, the payee's, or both."""
    ways = (("out",), ("in",), ("out", "in"))
    records = [side(edge, way) for edges in every for edge in edges for way in rng.choice(ways)]
    rng.shuffle(records)
    return records


def terms(rng, shape):
    least = rng.randint(2, 4)
    counts = {
        "gather_scatter": {"min_in": rng.randint(1, 3), "min_out": rng.randint(1, 3)},
        "scatter_gather": {"min_middle": rng.randint(2, 3)},
    }.get(shape, {"min_hops": least, "max_hops": least + rng.randint(0, 3)})
    within, keeps = rng.choice((10, 20, 40)), rng.choice((0, Fraction(4, 5), Fraction(4, 5), 1))
    pattern = {"shape": shape, "within": f"{within}h", **counts, **({"keeps": float(keeps)} if keeps else {})}
    return pattern, counts | {"within": within, "keeps": keeps}


def trials(seed, shape, *, ties):
    rng = random.Random(seed)
    every = networks(rng, ties=ties)
    with search_of(records_of(rng, every)) as search:
        for _ in range(6):
            pattern, plain = terms(rng, shape)
            [part] = search.run(rule(pattern=pattern), [EVERYTHING])
            assert not part.cut_short
            yield every, paths(part), plain


def ids(edges):
    return tuple(edge.id for edge in edges)


@pytest.mark.parametrize(("seed", "ties"), [(1, False), (2, True), (3, True)])
def test_cycles(seed, ties):
    total = 0
    for every, found, plain in trials(seed, "cycle", ties=ties):
        cycles = [cycle for edges in every for cycle in brute_force.cycles(edges, **plain)]
        assert set(found) <= {(cycle[0].payer, *ids(cycle)) for cycle in cycles}
        # A cycle of a single instant is shown for just one of its payers.
        assert sorted(sorted(path[1:]) for path in found) == sorted(
            map(sorted, {frozenset(ids(c)) for c in cycles})
        )
        total += len(found)
    assert total > 50


@pytest.mark.parametrize("seed", [1, 2])
def test_chains(seed):
    total = 0
    for every, found, plain in trials(seed, "chain", ties=False):
        chains = [chain for edges in every for chain in brute_force.chains(edges, **plain)]
        assert sorted(found) == sorted((chain[0].payer, *ids(chain)) for chain in chains)
        total += len(found)
    assert total > 50


@pytest.mark.parametrize(
    ("shape", "model", "seed", "ties"),
    [
        ("gather_scatter", brute_force.gather_scatters, 1, False),
        ("gather_scatter", brute_force.gather_scatters, 2, False),
        ("scatter_gather", brute_force.scatter_gathers, 1, False),
        ("scatter_gather", brute_force.scatter_gathers, 2, True),
    ],
)
def test_fans(shape, model, seed, ties):
    total = 0
    for every, found, plain in trials(seed, shape, ties=ties):
        expected = [(party, sorted(ids(whole))) for edges in every for party, whole in model(edges, **plain)]
        assert sorted((subject, sorted(path)) for subject, *path in found) == sorted(expected)
        total += len(found)
    assert total > 20


@pytest.mark.parametrize("shape", ["cycle", "chain", "gather_scatter", "scatter_gather"])
def test_overlapping_lookbacks_add_no_hit_and_miss_no_subject(shape):
    rng, setup = random.Random(shape), Setup(workspace())
    with search_of(records_of(rng, networks(rng, ties=True))) as search:
        for _ in range(3):
            pattern, plain = terms(rng, shape)
            running, step = RunningRule(rule(pattern=pattern), 1), timedelta(hours=7)

            def hits(stretches, known, running=running):
                parts = search.run(running.rule, stretches)
                return [hit for part in parts for hit in new_hits(setup, running, part.findings, known)]

            whole = hits([EVERYTHING], known := set())
            assert hits([Stretch(START + n * step, EVERYTHING.moments) for n in range(9)], known) == []
            lookback = plain["within"] * HOUR + step
            live = hits([Stretch(at - lookback, [at]) for at in (START + n * step for n in range(10))], set())
            assert {hit.subject for hit in whole} <= {hit.subject for hit in live}
