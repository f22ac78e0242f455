import random

import pytest

from speculapro.features.definitions import define
from speculapro.features.kernel.journal import Limits
from speculapro.features.plan import Plan
from tests.features.harness import new_workspace, record

FEATURES = [
    *(define(entity="customer", agg=agg, window="180d") for agg in ("sum", "min", "distinct_counterparties")),
    define(entity="customer", agg="count", window="90d", hours="same_hour"),
    define(entity="account", agg="max", window="7d", type="t-1", direction="in"),
    define(entity="counterparty", agg="sum", window="2h"),
]


def bases(client, plan):
    return client.keys(plan.keys.pattern + ":b" + "?" * 16)


@pytest.mark.parametrize("seed", range(10))
def test_packing_changes_no_reading(new_writer, seed):
    rng, at, records = random.Random(seed), 0, []
    step, parties, types = rng.choice([1, 900, 60_000]), rng.choice([1, 20, 900]), rng.choice([1, 4, 300])
    for _ in range(300):
        at += rng.randrange(step + 1)
        amount = rng.randrange(2 ** rng.choice([1, 16, 16, 16, 22, 30, 40]))
        traits = {"type": f"t-{rng.randrange(types)}", "direction": rng.choice(["in", "out"]), "account": "a"}
        late = rng.choice([0, 0, 0, 9 * step])
        records.append(record(at - late, amount=amount, other=f"p-{rng.randrange(parties)}", **traits))
    found = []
    for limits in Limits(tail_rows=1), Limits(tail_rows=999):
        writer, plan = new_writer(limits=limits), Plan(new_workspace(), FEATURES)
        found.append([writer.apply(plan, records[start : start + 10]) for start in range(0, 300, 10)])
    assert found[0] == found[1]


def test_packing_halves_a_usual_base(writer, client):
    plan = Plan(new_workspace(), [])
    writer.apply(
        plan, [record(86400 * n, account="a", other=f"p-{n % 40}", amount=999 * n) for n in range(180)]
    )
    assert len(bases(client, plan)) == 2
    assert max(map(client.strlen, bases(client, plan))) < 180 * 24 * 0.6


def test_packing_that_is_damaged_is_an_error_and_not_a_number(writer, client):
    plan = Plan(new_workspace(), FEATURES[:1])
    writer.apply(plan, [record(n) for n in range(40)])
    client.setrange(*bases(client, plan), 8 * 5, b"\xff" * 8)
    with pytest.raises(ValueError, match="rebuild"):
        writer.apply(plan, [record()])
