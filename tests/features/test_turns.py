"""Writers that append ahead and read in the order of their turns, and readings that say they are inexact."""

import random
import time

import pytest
import redis

from speculapro.features.definitions import define
from speculapro.features.kernel.journal import Limits
from speculapro.features.kernel.rows import pack_turn
from speculapro.features.plan import Plan
from speculapro.services.redis import ServerChanged
from tests.features.harness import EAGER, new_workspace, record
from tests.features.recount import recount

FEATURES = [
    define(entity="counterparty", agg="distinct_customers", window="10m"),
    define(entity="counterparty", agg="sum", window="2h"),
    define(entity="device", agg="count", window="24h", exclude_current=True),
    define(entity="customer", agg="count", window="10m"),
]
FOR_EVER = 2**62


def begin(writer, plan, records, arrived_ms=0, open_ms=FOR_EVER):
    turns = [pack_turn(each.occurred_ms, arrived_ms, open_ms) for each in records]
    work = writer.run(writer.store.begin(plan, records, writer.run(writer.store.lease()), turns))
    writer.run(writer.redis.ping())  # as a worker's next post does, this waits for the append
    return work


@pytest.mark.parametrize("seed", range(12))
def test_writers_that_read_only_what_all_have_appended_match_a_recount(new_writer, seed):
    rng, plan = random.Random(seed), Plan(new_workspace(), FEATURES)
    limits = rng.choice([EAGER, Limits(tail_rows=8, raw_rows=40)])
    writers = [new_writer(limits=limits) for _ in range(3)]
    records = [
        record(
            at,
            customer=f"c-{rng.randrange(30)}",
            other=f"shop-{rng.randrange(2)}",
            device=f"d-{rng.randrange(3)}",
            amount=rng.randrange(1000),
        )
        for at in sorted(rng.sample(range(4 * 3600), 240))
    ]
    waiting = [[each for each in records if int(each.customer[2:]) % 3 == n] for n in range(3)]
    begun, found = [[], [], []], {}
    while any(waiting) or any(begun):
        n = rng.randrange(3)
        appended_to = min((each[0].occurred_ms for each in waiting if each), default=FOR_EVER)
        if begun[n] and begun[n][0].records[-1].occurred_ms <= appended_to and rng.random() < 0.7:
            work = begun[n].pop(0)
            readings = writers[n].run(writers[n].store.finish(work))
            found |= {each.external_id: read for each, read in zip(work.records, readings, strict=True)}
        elif waiting[n] and len(begun[n]) < 3:
            size = rng.randrange(1, 25)
            begun[n].append(begin(writers[n], plan, waiting[n][:size]))
            del waiting[n][:size]
    for upto, each in enumerate(records, 1):
        expected = [recount(feature, records[:upto], plan.workspace) for feature in plan.features]
        assert (found[each.external_id].values, found[each.external_id].inexact) == (
            pytest.approx(expected),
            (),
        )


def test_a_record_that_came_after_another_was_closed_is_read_after_it(writer):
    plan = Plan(new_workspace(), [FEATURES[1]])
    writer.run(writer.store.finish(begin(writer, plan, [record(60, other="shop")], open_ms=1000)))
    late = begin(writer, plan, [record(30, other="shop", customer="c-2")], arrived_ms=1001)
    assert writer.run(writer.store.finish(late))[0].values == [2.0]


def test_a_late_record_names_the_values_whose_buckets_are_gone_also_when_it_is_read_again(writer):
    plan = Plan(new_workspace(), FEATURES)
    late = record(0, other="shop", customer="c-2")
    first, second = writer.apply(plan, [record(15 * 60, other="shop"), late])
    assert (first.inexact, second.inexact) == ((), (plan.index(FEATURES[0]),))
    assert writer.apply(plan, [late])[0].inexact == second.inexact
    other = Plan(plan.workspace, [FEATURES[0], define(entity="account", agg="count", window="1h")])
    assert writer.apply(other, [late])[0].inexact == (other.index(FEATURES[0]),)


def test_a_preview_reads_as_if_counted_and_writes_nothing(writer, client):
    plan = Plan(new_workspace(), FEATURES)
    known, *new = [record(n, other="shop", customer=f"c-{n}") for n in range(3)]
    writer.apply(plan, [known])
    stored = {key: client.dump(key) for key in client.keys(plan.keys.pattern)}
    previewed = writer.run(writer.store.preview(plan, [known, *new]))
    assert {key: client.dump(key) for key in client.keys(plan.keys.pattern)} == stored
    assert previewed == writer.apply(plan, [known, *new])
    assert [each.values[plan.index(FEATURES[0])] for each in previewed] == [1, 2, 3]


@pytest.mark.parametrize("arrived_s_ago", [0, 60])
def test_a_live_row_amid_a_backlog_hides_no_earlier_row(new_writer, arrived_s_ago):
    plan, (first, second, api) = Plan(new_workspace(), [FEATURES[0]]), [new_writer() for _ in range(3)]
    arrived_ms = int((time.time() - arrived_s_ago) * 1000)
    last = begin(first, plan, [record(100, other="shop", customer="c-100")], arrived_ms)
    api.apply(plan, [record(7200, other="shop")])
    earlier = begin(second, plan, [record(n, other="shop", customer=f"c-{n}") for n in range(13)], arrived_ms)
    assert [each.values for each in second.run(second.store.finish(earlier))] == [[n] for n in range(1, 14)]
    assert first.run(first.store.finish(last))[0].values == [14]


def test_a_backlog_is_read_before_a_live_row_that_overtook_it_until_the_tail_is_long(new_writer, client):
    plan, writer = (
        Plan(new_workspace(), [FEATURES[0]]),
        new_writer(limits=Limits(tail_rows=4, blocked_rows=20)),
    )
    writer.apply(plan, [record(7200, other="shop")])
    arrived_ms, readings = int((time.time() - 60) * 1000), []
    for n in range(40):
        work = begin(writer, plan, [record(n, other="shop", customer=f"c-{n}")], arrived_ms)
        readings += writer.run(writer.store.finish(work))
    assert [(each.values, each.inexact) for each in readings[:19]] == [([n], ()) for n in range(1, 20)]
    assert all(each.inexact for each in readings[19:])
    assert max(map(client.strlen, client.keys(plan.keys.pattern + ":t" + "?" * 16))) < 400


def test_an_append_that_fails_while_the_writer_goes_on_ends_its_work(new_writer, client):
    plan, writer = Plan(new_workspace(), FEATURES), new_writer()
    writer.apply(plan, [record()])
    [tail] = client.keys(plan.keys.pattern + ":t" + "?" * 16)
    client.delete(tail)
    client.hset(tail, "not", "a string")
    work = writer.run(
        writer.store.begin(plan, [record()], writer.run(writer.store.lease()), [pack_turn(0, 0, 0)])
    )
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        writer.run(writer.redis.ping())
    with pytest.raises(ServerChanged):
        writer.run(writer.store.finish(work))


def test_two_files_of_one_period_that_are_appended_partition_by_partition_each_keep_their_order(writer):
    rng, plan = random.Random(1), Plan(new_workspace(), [FEATURES[1]])
    files = [[record(n, other="shop", customer=f"c-{rng.randrange(4)}") for n in range(60)] for _ in range(2)]
    arrived_ms = {each.external_id: 60_000 * number for number, file in enumerate(files) for each in file}
    records = sorted(files[0] + files[1], key=lambda each: each.customer)
    turns = [
        pack_turn(e.occurred_ms, arrived_ms[e.external_id], arrived_ms[e.external_id] + 10_000)
        for e in records
    ]
    work = writer.run(writer.store.begin(plan, records, writer.run(writer.store.lease()), turns))
    found = dict(zip(map(id, records), writer.run(writer.store.finish(work)), strict=True))
    assert [found[id(each)].values for each in files[0] + files[1]] == [[n] for n in range(1, 121)]


def test_of_two_rows_with_one_place_the_one_appended_later_sees_the_other(writer):
    plan = Plan(new_workspace(), [FEATURES[1]])
    works = (begin(writer, plan, [record(other="shop")], arrived_ms) for arrived_ms in (2000, 1000))
    assert [writer.run(writer.store.finish(work))[0].values for work in works] == [[1.0], [2.0]]
