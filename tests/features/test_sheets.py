"""Batches that are marked and snapshotted as a whole, and the writers that meet their records."""

import asyncio
import random
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from speculapro.features.definitions import define
from speculapro.features.journals import Journals
from speculapro.features.plan import Plan
from speculapro.features.sheets import SHEET_RECORDS, VOID
from speculapro.features.snapshots import is_ticket
from speculapro.records.model import Place, StoredRecord
from tests.features.harness import EAGER, Crash, at_offsets, new_workspace, record

SUM = define(entity="customer", agg="sum", window="24h")
SHOP = define(entity="counterparty", agg="sum", window="24h")


@pytest.fixture
def plan():
    return Plan(new_workspace(exponent=0), [SUM, SHOP])


def entries(client, plan, name="open"):
    return {
        key: value
        for each in plan.keys.prefixes
        for key, value in client.hgetall(each + name.encode()).items()
    }


def marks(client, plan):
    return client.exists(*(each + name for each in plan.keys.prefixes for name in (b"batches", b"unread")))


def test_a_batch_leaves_tickets_and_sheets_and_releases_both(writer, plan, client):
    work = writer.run(
        writer.store.begin(plan, [record() for _ in range(300)], writer.run(writer.store.lease()))
    )
    writer.run(writer.store.finish(work))
    opened = entries(client, plan).values()
    assert (sum(map(is_ticket, opened)), len(opened), marks(client, plan)) == (300, 303, 0)
    writer.run(writer.store.release_finished(work))
    assert (len(entries(client, plan)), len(entries(client, plan, "done1"))) == (0, 303)


def test_a_second_writer_voids_only_the_sheets_of_its_own_records(new_writer, plan, client):
    stream, api = new_writer(), new_writer()
    records = [record(customer=f"c-{n}", other="shop", amount=1) for n in range(3 * SHEET_RECORDS)]
    work = stream.run(stream.store.begin(plan, records, stream.run(stream.store.lease())))
    [decided] = api.apply(plan, records[200:201], settle_later=True)
    readings = stream.run(stream.store.finish(work))
    shop = plan.index(SHOP)
    assert (decided.values[shop], readings[200].values[shop]) == (1, 1)
    assert sorted(each.values[shop] for each in readings) == list(range(1, len(records) + 1))
    opened = list(entries(client, plan).values())
    assert (opened.count(VOID), sum(map(is_ticket, opened)), marks(client, plan)) == (1, 2 * SHEET_RECORDS, 0)


@pytest.mark.parametrize("round_trips", range(1, 6))
def test_a_crashed_batch_that_two_writers_share_out_counts_once_and_leaves_no_mark(
    new_writer, plan, client, round_trips
):
    first, second = new_writer(limits=EAGER), new_writer(limits=EAGER)
    records = [record(customer=f"c-{n % 2}", other="shop", amount=2**n) for n in range(40)]
    first.crash(plan, records, round_trips)
    for writer, share in ((second, records[::2]), (first, records[1::2])):
        sums = [values[plan.index(SUM)] for values in writer.values(plan, share)]
        assert sums == [sum(each.amount_minor for each in share[: n + 1]) for n in range(20)]
    assert first.values(plan, [record(customer="x", other="shop", amount=1)])[0][plan.index(SHOP)] == 2**40
    assert (marks(client, plan), first.store.inexact_readings, second.store.inexact_readings) == (0, 0, 0)


def test_a_released_ticket_whose_sheet_has_gone_is_read_again_and_not_counted_again(writer, plan, client):
    writer.apply(plan, first := [record(amount=5)])
    writer.release(plan, first)
    [sheet] = [key for key, entry in entries(client, plan, "done1").items() if not is_ticket(entry)]
    client.hdel(plan.keys.prefixes[sheet[15] & 15] + b"done1", sheet)
    assert [each[plan.index(SUM)] for each in writer.values(plan, [*first, record(amount=1)])] == [5, 6]


@pytest.mark.parametrize("round_trips", range(1, 6))
def test_a_crashed_batch_that_a_sweep_has_set_aside_still_counts_once(new_writer, plan, client, round_trips):
    writer, records = new_writer(), [record(amount=5)]
    writer.crash(plan, records, round_trips)
    for prefix in plan.keys.prefixes:
        if client.exists(prefix + b"open"):
            client.rename(prefix + b"open", prefix + b"stale")
    assert [each[plan.index(SUM)] for each in writer.values(plan, [*records, record(amount=1)])] == [5, 6]
    assert marks(client, plan) == 0


def test_a_batch_releases_the_void_that_a_decision_left(new_writer, plan, client):
    stream, api, records = new_writer(), new_writer(), [record(), record()]
    work = stream.run(stream.store.begin(plan, records, stream.run(stream.store.lease())))
    api.apply(plan, records[:1], settle_later=True)
    stream.run(stream.store.finish(work))
    stream.run(stream.store.release_finished(work))
    assert not entries(client, plan)


def test_a_retry_that_brings_an_update_clears_the_crashed_batchs_marks(new_writer, plan, client):
    writer, payment = new_writer(), record(amount=5, status="pending")
    work = writer.run(writer.store.begin(plan, [payment], writer.run(writer.store.lease())))
    with patch.object(Journals, "settle", side_effect=Crash), pytest.raises(Crash):
        writer.run(writer.store.finish(work))
    past = at_offsets([0, 1], [StoredRecord(payment, Place("topic", 0, 0))])
    writer.apply(plan, [payment, replace(payment, status="completed")], past=past)
    assert (writer.values(plan, [record(amount=1)])[0][plan.index(SUM)], marks(client, plan)) == (6, 0)


def test_an_update_renews_a_ticket_whose_sheet_has_gone(writer, plan, client):
    writer.apply(plan, [payment := record(amount=5, status="pending")])
    writer.release(plan, [payment])
    [sheet] = [key for key, entry in entries(client, plan, "done1").items() if not is_ticket(entry)]
    client.hdel(plan.keys.prefixes[sheet[15] & 15] + b"done1", sheet)
    past = at_offsets([1], [StoredRecord(payment, Place("topic", 0, 0))])
    writer.apply(plan, [replace(payment, status="completed")], past=past)
    client.delete(*(each + b"done1" for each in plan.keys.prefixes))
    writer.apply(plan, [payment], past=at_offsets([2]))
    assert writer.values(plan, [record(amount=1)])[0][plan.index(SUM)] == 6


def test_releasing_some_of_a_sheets_records_keeps_it_for_the_others(writer, plan, client):
    writer.apply(plan, records := [record(), record()])
    writer.release(plan, records[:1])
    assert sorted(map(is_ticket, entries(client, plan).values())) == [False, True]


def test_a_ticket_is_not_released_while_its_writer_is_at_work(new_writer, plan, client):
    writer, records = new_writer(), [record()]
    writer.crash(plan, records, round_trips=1)
    writer.release(plan, records)
    assert writer.values(plan, [*records, record()])[1][plan.index(SUM)] == 200


@pytest.mark.parametrize("seed", range(8))
def test_whole_batches_and_single_decisions_that_race_agree_on_one_order(new_writer, plan, client, seed):
    rng, readings = random.Random(seed), {}
    records = [record(amount=2**n, customer=f"c-{n % 5}", other="shop") for n in range(48)]

    async def dawdle():
        await asyncio.sleep(rng.choice([0, 0, 0.001, 0.002]))

    async def work(writer, share, size):
        for batch in (share[at : at + size] for at in range(0, len(share), size)):
            found = await writer.stepping(plan, batch, dawdle, settle_later=size == 1)
            for each, reading in zip(batch, found, strict=True):
                assert readings.setdefault(each.amount_minor, reading.values) == reading.values
        await writer.store.settle()

    async def race(writers):
        await asyncio.gather(*map(work, writers, [records, records, records[::4]], [rng.randint(2, 9), 5, 1]))

    writers = [new_writer(limits=EAGER) for _ in range(3)]
    writers[0].run(race(writers))
    totals = sorted((values[plan.index(SHOP)], amount) for amount, values in readings.items())
    assert [total - amount for total, amount in totals] == [0] + [total for total, _ in totals[:-1]]
    assert (totals[-1][0], marks(client, plan)) == (2**48 - 1, 0)


@pytest.mark.parametrize("waiting", [3, 3000])
def test_no_fold_passes_a_decisions_row_however_many_others_are_unread(new_writer, plan, waiting):
    api, stream = new_writer(limits=EAGER), new_writer(limits=EAGER)
    stranded = [record(customer=f"c-{n}", amount=7) for n in range(waiting)]
    api.crash(plan, stranded, round_trips=2, settle_later=True)
    stream.apply(plan, [record(customer=f"c-{n % 3}") for n in range(30)])
    assert [each[plan.index(SUM)] for each in stream.values(plan, stranded[:3])] == [7, 7, 7]
    assert stream.store.inexact_readings == 0
