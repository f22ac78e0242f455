import itertools

import pytest
from msgspec.structs import replace

from speculapro.features.definitions import define
from speculapro.features.kernel.journal import Limits
from speculapro.features.keys import Keys
from speculapro.features.plan import Plan
from speculapro.features.store import LEASE_S, LeaseExpired
from tests.features.harness import EAGER, new_workspace, record

COUNT = define(entity="customer", agg="count", window="24h")
SUM = define(entity="customer", agg="sum", window="24h")
MAX = define(entity="customer", agg="max", window="24h")


@pytest.fixture
def plan():
    return Plan(new_workspace(), [COUNT])


def let_a_quarter_window_pass(client, plan):
    client.delete(*[prefix + b"turned" for prefix in plan.keys.prefixes])


def traffic(writer, plan):
    """Enough of other customers' records to reach every tag."""
    records = [record(customer="other") for _ in range(400)]
    writer.apply(plan, records)
    writer.release(plan, records)


def test_the_same_record_twice_in_a_batch_counts_once(writer, plan):
    twice = record()
    assert writer.values(plan, [twice, twice, record()]) == [[1], None, [2]]


def test_the_two_sides_of_a_transfer_may_share_an_id(writer, plan):
    sides = [record(external_id="t", direction=direction) for direction in ("out", "in")]
    assert writer.values(plan, sides) == [[1], [2]]


@pytest.mark.parametrize("change", [{"amount_minor": 7}, {"customer": "c-2"}, {"channel": "card"}])
def test_the_first_record_with_an_identity_wins(writer, plan, change):
    first = record()
    writer.apply(plan, [first])
    changed = replace(first, **change)
    assert writer.values(plan, [changed, record(), record(customer="c-2")]) == [None, [2], [1]]
    assert writer.run(writer.store.conflicts(plan.workspace, [first, changed, record()])) == [
        False,
        True,
        False,
    ]


def test_a_record_is_remembered_for_the_window_after_its_release_and_then_forgotten(writer, plan, client):
    kept, released = record(), record()
    writer.apply(plan, [kept, released])
    writer.release(plan, [released])

    def remembered():
        others = [replace(each, amount_minor=1) for each in (kept, released)]
        return writer.run(writer.store.conflicts(plan.workspace, others))

    for _ in range(4):
        let_a_quarter_window_pass(client, plan)
        traffic(writer, plan)
    assert remembered() == [True, True]
    let_a_quarter_window_pass(client, plan)
    traffic(writer, plan)
    assert remembered() == [True, False]


def test_a_duplicate_in_an_uncommitted_batch_outlasts_the_window(writer, plan, client):
    again = record()
    writer.apply(plan, [again])
    writer.release(plan, [again])
    writer.apply(plan, [again])
    for _ in range(6):
        let_a_quarter_window_pass(client, plan)
        traffic(writer, plan)
    assert writer.values(plan, [again, record()]) == [[1], [2]]


def test_entries_that_nobody_releases_go_at_the_second_sweep(writer, plan, client):
    forgotten = record()
    writer.apply(plan, [forgotten])
    traffic(writer, plan)
    remembered = []
    for _ in range(2):
        client.delete(*[prefix + b"swept" for prefix in plan.keys.prefixes])
        let_a_quarter_window_pass(client, plan)
        traffic(writer, plan)
        remembered += writer.run(writer.store.conflicts(plan.workspace, [replace(forgotten, amount_minor=1)]))
    assert remembered == [True, False]


def test_a_replay_under_other_rules_keeps_stored_values_and_adds_the_rest(writer):
    workspace, first = new_workspace(), record(amount=500, device="d-1")
    writer.apply(Plan(workspace, [COUNT]), [first, record(amount=900, device="d-1")])
    for features in ([COUNT, SUM], [SUM], [MAX, SUM, COUNT], [COUNT, SUM]):
        plan = Plan(workspace, features)
        [reading] = writer.apply(plan, [first])
        assert [reading.values[plan.index(each)] for each in features] == [
            1 if each == COUNT else 5.0 for each in features
        ]
        assert reading.signals.device_is_new
    assert writer.values(Plan(workspace, [COUNT]), [record()]) == [[3]]
    assert writer.store.inexact_readings == 0


def test_a_frozen_writer_is_fenced_at_every_step(new_writer, plan):
    writer = new_writer()
    send = writer.redis.run
    for step in range(3):
        lease, trips = writer.run(writer.store.lease()), itertools.count()

        async def wake_late(commands, lease=lease, trips=trips, step=step):
            late = lease - LEASE_S if next(trips) == step else lease
            return await send([tuple(late if part == lease else part for part in each) for each in commands])

        writer.redis.run = wake_late
        with pytest.raises(LeaseExpired):
            writer.run(writer.store.apply(plan, [record()], lease))
        writer.redis.run = send
    assert writer.values(plan, [record()]) == [[2]]  # only the last had appended before it froze


def test_a_row_without_a_snapshot_holds_back_folding_so_that_its_retry_is_exact(new_writer, plan):
    writer, stranded = new_writer(limits=EAGER), record(device="d-1")
    writer.apply(plan, [record()])
    writer.crash(plan, [stranded], round_trips=2)
    for _ in range(10):
        writer.apply(plan, [record(device="d-1")])
    [reading] = writer.apply(plan, [stranded])
    assert (reading.values, reading.signals.device_is_new, writer.store.inexact_readings) == ([2], True, 0)


@pytest.mark.parametrize("raw_rows", [3, 512])
def test_an_abandoned_row_is_folded_past_and_still_counts_once(new_writer, plan, raw_rows):
    writer = new_writer(limits=Limits(tail_rows=2, raw_rows=raw_rows, blocked_rows=5, abandoned_s=0))
    stranded = record(amount=7, device="d-1")
    writer.crash(plan, [stranded], round_trips=2)
    for _ in range(10):
        writer.apply(plan, [record()])
    [reading] = writer.apply(plan, [stranded])
    assert reading.signals.device_is_new
    assert writer.store.inexact_readings == 1
    assert writer.values(plan, [record()]) == [[12]]


def test_generations_and_workspaces_share_nothing(writer, plan, client):
    first = record()
    writer.apply(plan, [record(), first])
    following = Plan(replace(plan.workspace, generation=2), [COUNT])
    assert (
        writer.values(following, [first]) == writer.values(Plan(new_workspace(), [COUNT]), [first]) == [[1]]
    )
    writer.run(writer.store.drop(plan.workspace))
    assert client.keys(Keys(plan.workspace).pattern) == []
    assert writer.values(following, [record()]) == [[2]]


def test_every_key_expires_and_a_write_keeps_a_whole_journal_for_192_days(new_writer, plan, client):
    writer = new_writer(limits=EAGER)
    records = [record(account="a", other="p", device="d") for _ in range(9)]
    writer.run(writer.store.mark_present(plan.workspace))
    writer.crash(plan, records, round_trips=2)
    writer.apply(plan, records)
    writer.release(plan, records[:5])
    writer.crash(plan, [record()], round_trips=2)
    keys = client.keys(plan.keys.pattern)
    assert min(map(client.ttl, keys)) > 0
    journals = [key for key in keys if len(key) == len(plan.keys.prefixes[0]) + 17]
    assert len(journals) == 12
    for key in journals:
        client.expire(key, 100)
    writer.apply(plan, [record(account="a", other="p", device="d")])
    assert min(map(client.ttl, journals)) >= 192 * 86400


def test_a_damaged_journal_is_an_error_and_not_a_number(writer, plan, client):
    writer.apply(plan, [record()])
    [tail] = client.keys(plan.keys.pattern + ":t" + "?" * 16)
    client.append(tail, "junk")
    with pytest.raises(ValueError, match="rebuild"):
        writer.apply(plan, [record()])


@pytest.mark.parametrize("round_trips", [1, 2, 9])
def test_the_record_that_won_is_read_even_behind_its_loser_in_a_batch(writer, plan, round_trips):
    winner = record()
    writer.crash(plan, [winner], round_trips)
    assert writer.values(plan, [replace(winner, status="pending"), winner, record()]) == [None, [1], [2]]


@pytest.mark.parametrize("winner_is_committed", [False, True])
def test_committing_a_loser_starts_the_window_only_for_a_committed_winner(
    writer, plan, client, winner_is_committed
):
    winner = record()
    loser = replace(winner, status="pending")
    writer.apply(plan, [winner])
    writer.release(plan, [winner] * winner_is_committed)
    writer.apply(plan, [loser])
    writer.release(plan, [loser])
    for _ in range(6):
        let_a_quarter_window_pass(client, plan)
        traffic(writer, plan)
    assert writer.run(writer.store.conflicts(plan.workspace, [loser])) == [not winner_is_committed]


@pytest.mark.parametrize("settler", ["the same writer", "the next to apply them"])
def test_rows_left_to_settle_later_are_folded_only_once_they_are_settled(new_writer, plan, client, settler):
    def folded_journals():
        return client.keys(f"{plan.keys.pattern}}}:b*")

    first, second = (new_writer(limits=Limits(tail_rows=3)) for _ in range(2))
    waiting = [record(), record()]
    first.apply(plan, waiting, settle_later=True)
    assert second.values(plan, [record()]) == [[3]]
    assert not folded_journals()
    if settler == "the same writer":
        first.run(first.store.settle())
    else:
        assert second.values(plan, waiting) == [[1], [2]]
    assert second.values(plan, [record()]) == [[4]]
    assert folded_journals()


def test_a_fold_that_is_put_off_loses_no_row_that_came_meanwhile(new_writer, plan, client):
    api, stream = new_writer(limits=EAGER), new_writer()
    stream.apply(plan, [record()])
    for count in range(2, 5):
        assert api.apply(plan, [record()], settle_later=True)[0].values == [count]
    assert stream.values(plan, [record()]) == [[5]]
    assert not client.keys(f"{plan.keys.pattern}}}:b" + "?" * 16)
    api.run(api.store.settle())
    assert client.keys(f"{plan.keys.pattern}}}:b" + "?" * 16)
    assert stream.values(plan, [record()]) == [[6]]


def test_a_workspace_is_absent_once_any_tag_has_lost_its_key(writer, plan, client):
    writer.run(writer.store.mark_present(plan.workspace))
    assert writer.run(writer.store.is_present(plan.workspace))
    client.delete(plan.keys.prefixes[-1] + b"present")
    assert not writer.run(writer.store.is_present(plan.workspace))
