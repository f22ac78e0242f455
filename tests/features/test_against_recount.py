"""The real store against a plain recount, over random streams."""

import asyncio
import os
from contextlib import suppress
from datetime import timedelta

import msgspec
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from speculapro.features.definitions import AGGS, CALENDAR_WINDOWS, ENTITIES, FeatureError, Where, define
from speculapro.features.kernel.journal import Limits
from speculapro.features.plan import Plan
from tests.features import recount
from tests.features.harness import EAGER, START, Alone, at_offsets, new_workspace, record

DAY = 86400
ZONES = [
    "UTC",
    "Asia/Kolkata",
    "Asia/Kathmandu",
    "America/New_York",
    "Australia/Lord_Howe",
    "America/Santiago",
]
WINDOWS = ["1m", "7m", "15m", "16m", "2h", "121m", "24h", "48h", "49h", "7d", "180d", *CALENDAR_WINDOWS]
EDGES_S = [1, 59, 60, 300, 900, 1200, 1260, 3600, 7200, 7800, DAY, 48 * 3600, 50 * 3600, 51 * 3600]
LIMITS = [EAGER, Limits(tail_rows=1, raw_rows=0), Limits(tail_rows=3, raw_rows=12), Limits()]
LARGE = Where("amount>=5", lambda each: each.amount_minor >= 500)
ODD = Where("odd", lambda each: each.type == "otp_failed" or each.amount_minor % 2 == 1)

examples = settings(
    max_examples=int(os.environ.get("SP_TEST_EXAMPLES", 40)),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def some_features(random):
    features = []
    while len(features) < 30:
        rare = {
            "direction": ["in", "out", "internal", "event"],
            "type": ["cash_in", ["cash_in", "transfer"], "otp_failed"],
            "channel": ["momo", ["momo", "card"]],
            "status": ["failed", "reversal"],
            "hours": ["same_hour", "all_hours"],
            "rounding": ["up"],
            "exclude_current": [True],
            "where": [LARGE, ODD],
        }
        chosen = {key: random.choice(values) for key, values in rare.items() if random.random() < 0.2}
        usual = {"entity": random.choice(list(ENTITIES)), "agg": random.choice(AGGS)}
        if "hours" in chosen:
            usual = {"entity": "customer", "agg": "count"}
        with suppress(FeatureError):
            features.append(define(window=random.choice(WINDOWS), **usual, **chosen))
    return features


def some_records(random, count):
    pick = random.choice
    steps = [0, 0, 0.001, 7, 40, *pick([EDGES_S[:6], EDGES_S, [*EDGES_S, 9 * DAY, 60 * DAY, 181 * DAY]])]
    now, records = START.replace(month=pick([3, 4, 10]), hour=pick([3, 18, 23]), minute=pick([0, 29, 59])), []
    for _ in range(count):
        now += timedelta(seconds=pick(steps))
        late = pick([*EDGES_S, 182 * DAY, 200 * DAY, -3600, -DAY]) if random.random() < 0.25 else 0
        direction = pick(["in", "in", "out", "out", "internal", "event"])
        event = direction == "event"
        records.append(
            record(
                now - timedelta(seconds=late),
                received=now,
                direction=direction,
                type=pick(["otp_failed", "sim_swap"] if event else ["cash_in", "transfer", "fee"]),
                channel=pick(["momo", "card", ""]),
                status="completed" if event else pick(["completed"] * 5 + ["pending", "failed", "reversal"]),
                amount=pick([0, 10, 499, 500, 12345, 10**13 + 1]),
                customer=pick(["c-1", "c-1", "c-1", "x"]),
                account=pick(["a-1", "a-1", "x", ""]),
                other=pick(["p-1", "p-1", "p-2", "x", ""]),
                device=pick(["d-1", "d-1", "x", ""]),
                country=pick(["GH", "NG", ""]),
                network=pick(["203.0.113.0/24", "2001:db8::/48", ""]),
                location=pick([(5.6, -0.19), (6.7, -1.6), (-33.9, 151.2), None]),
                backfill=random.random() < 0.1,
            )
        )
    return records


def check(plan, history, reading):
    if history[-1].direction == "event" or history[-1].backfill:
        assert reading is None
        return
    for feature in plan.features:
        expected, found = (
            recount.recount(feature, history, plan.workspace),
            reading.values[plan.index(feature)],
        )
        rounded = feature.agg in ("avg", "stddev")
        assert found == (pytest.approx(expected, rel=1e-9) if rounded else expected), feature
        assert type(found) is (int if feature.is_count else float)
    for name, expected in msgspec.structs.asdict(recount.signals(history)).items():
        assert getattr(reading.signals, name) == pytest.approx(expected, abs=1e-6), name


@pytest.fixture(scope="module")
def writers(new_writer):
    return [new_writer(limits=each) for each in LIMITS]


@seed(20260303)
@examples
@given(st.randoms(use_true_random=True), st.sampled_from(ZONES), st.integers(1, 70))
def test_writers_taking_turns_crashing_and_repeating_match_a_recount(writers, random, zone, count):
    plan = Plan(new_workspace(timezone=zone, exponent=random.choice([0, 2, 3])), some_features(random))
    records, pair, first_readings = some_records(random, count), random.sample(writers, 2), {}
    done = 0
    while done < count:
        stop = min(count, done + random.choice([1, 2, 5, 30]))
        if random.random() < 0.4:
            cut_short, past = records[done : random.randint(done, stop)], at_offsets(range(done, stop))
            random.choice(pair).crash(plan, cut_short, random.randint(1, 6), past=past)
        numbers = list(range(done, stop))
        for _ in range(random.choice([0, 0, 3])):
            again = random.randrange(stop)
            numbers.insert(
                random.randint(numbers.index(again) + 1 if again >= done else 0, len(numbers)), again
            )
        batch, writer = [records[n] for n in numbers], random.choice(pair)
        readings = writer.apply(plan, batch, past=at_offsets(numbers), settle_later=random.random() < 0.3)
        for at, (n, reading) in enumerate(zip(numbers, readings, strict=True)):
            if n in numbers[:at]:
                assert reading is None
            elif n in first_readings and reading:
                assert (reading.values, reading.signals) == first_readings[n]
                assert reading.seen_before
            else:
                check(plan, records[: n + 1], reading)
                first_readings[n] = reading and (reading.values, reading.signals)
        if random.random() < 0.7:
            writer.release(plan, batch)
        done = stop
    assert [each.store.inexact_readings for each in pair] == [0, 0]


@seed(20260304)
@examples
@given(st.randoms(use_true_random=True))
def test_writers_racing_on_one_entity_are_serialised(writers, random):
    """Their round trips interleave at random, and some records go to both."""
    count = define(entity="customer", agg="count", window="24h")
    total = define(entity="customer", agg="sum", window="10m")
    plan = Plan(new_workspace(exponent=0), [count, total])
    records = [record(amount=2**n) for n in range(40)]
    shares = [[each for each in records if random.random() < 0.6] for _ in range(2)]
    shares[0] += [each for each in records if each not in shares[0] + shares[1]]
    readings = {}

    async def dawdle():
        await asyncio.sleep(random.choice([0, 0, 0.001, 0.003]))

    async def work(writer, share):
        while share:
            batch, share = share[: (size := random.randint(1, 6))], share[size:]
            for each, reading in zip(batch, await writer.stepping(plan, batch, dawdle), strict=True):
                assert readings.setdefault(each.amount_minor, reading.values) == reading.values
            await writer.store.release(plan.workspace, batch)

    async def race():
        await asyncio.gather(*map(work, random.sample(writers[:3], 2), shares))

    writers[0].run(race())
    running = 0
    in_order = sorted(readings, key=lambda amount: readings[amount][plan.index(count)])
    for position, amount in enumerate(in_order, 1):
        running += amount
        assert (readings[amount][plan.index(count)], readings[amount][plan.index(total)]) == (
            position,
            running,
        )
    assert running == 2**40 - 1


@seed(20260305)
@examples
@given(st.randoms(use_true_random=True), st.sampled_from(ZONES), st.integers(1, 70))
def test_a_sole_writer_matches_a_recount(writers, random, zone, count):
    plan = Plan(new_workspace(timezone=zone, exponent=random.choice([0, 2, 3])), some_features(random))
    alone = Alone(plan, random.choice(LIMITS), random.choice([1, 3]))
    records, done = some_records(random, count), 0
    while batch := records[done : done + random.choice([1, 2, 5, 30])]:
        for reading in alone.apply(batch):
            done += 1
            check(plan, records[:done], reading)
    assert done == count
