import math
from uuid import UUID

import pytest

from speculapro.features.definitions import define
from speculapro.features.kernel.journal import Limits
from speculapro.features.plan import Plan
from tests.features.harness import EAGER, new_workspace, record

DAY = 86400
PAYERS = define(entity="counterparty", agg="distinct_customers", window="30d")


def payments(parties, seconds_apart):
    return [record(n * seconds_apart, customer=f"c-{n}", other="shop") for n in range(parties)]


def counts(writer, workspace, records, size):
    plan = Plan(workspace, [PAYERS])
    batches = (records[at : at + size] for at in range(0, len(records), size))
    return [values[0] for batch in batches for values in writer.values(plan, batch)]


@pytest.mark.slow
def test_distinct_counts_are_exact_to_2048_and_within_three_standard_errors_to_100000(writer):
    found = counts(writer, new_workspace(id=UUID(int=1)), payments(100_000, 5), 10_000)
    assert found[:2048] == list(range(1, 2049))
    assert max(abs(count / true - 1) for true, count in enumerate(found, 1)) < 3 * 0.0081


def test_the_standard_error_of_large_distinct_counts_is_under_one_percent(writer):
    records = payments(3000, 0)
    last = [counts(writer, new_workspace(id=UUID(int=100 + n)), records, 3000)[-1] for n in range(8)]
    assert len(set(last)) > 1
    assert math.sqrt(sum((count / 3000 - 1) ** 2 for count in last) / len(last)) < 0.01


def test_rolling_up_changes_no_distinct_count(new_writer):
    records = payments(3500, 15) + payments(3000, 40)
    raw = counts(new_writer(limits=Limits(raw_rows=10**6)), new_workspace(id=UUID(int=2)), records, 6500)
    assert counts(new_writer(), new_workspace(id=UUID(int=2), generation=2), records, 600) == raw


def test_a_busy_entity_stops_growing_once_its_oldest_days_go(writer, client):
    plan, sizes = Plan(new_workspace(), []), []
    for season in range(3):
        for days in range(200 * season, 200 * (season + 1), 25):
            writer.apply(plan, [record((days + n / 24) * DAY, other=f"p-{n % 5}") for n in range(600)])
        books = client.keys(plan.keys.pattern + ":p" + "?" * 16)
        sizes.append(max(sum(map(len, client.hvals(key))) for key in books))
    assert 0 < sizes[2] < sizes[0] * 1.1


def test_an_evicted_page_is_reported(new_writer, client):
    plan = Plan(new_workspace(), [PAYERS])
    new_writer(limits=EAGER).apply(plan, payments(8, 1))
    client.delete(*client.keys(plan.keys.pattern + ":p" + "?" * 16))
    reader = new_writer()
    reader.apply(plan, payments(1, 1))
    assert reader.store.inexact_readings == 1


@pytest.mark.parametrize(
    ("field", "signal", "most"), [("device", "device", 128), ("other", "counterparty", 1024)]
)
def test_a_full_profile_forgets_what_went_unseen_longest(writer, field, signal, most):
    plan = Plan(new_workspace(), [])
    old = [record(0, **{field: name}) for name in ("dropped", "revisited")]
    crowd = [record(DAY, **{field: name}) for name in ["revisited", *map(str, range(most - 1))]]
    writer.apply(plan, old + crowd)
    readings = writer.apply(plan, [record(2 * DAY, **{field: name}) for name in ("revisited", "dropped")])
    assert [getattr(each.signals, f"{signal}_is_new") for each in readings] == [False, True]
    assert getattr(readings[0].signals, f"hours_since_{signal}_first_seen") == 48


def test_a_profile_keeps_the_64_latest_event_types(writer):
    events = [record(n, direction="event", type=f"événement-{n}") for n in range(70)]
    *_, reading = writer.apply(Plan(new_workspace(), []), [*events, record(3669)])
    assert set(reading.signals.hours_since) == {each.type for each in events[6:]}
    assert reading.signals.hours_since["événement-69"] == 1.0


def test_a_profile_filled_within_one_day_keeps_its_newest(writer):
    plan = Plan(new_workspace(), [])
    writer.apply(plan, [record(n, device=f"d-{n}") for n in range(130)])
    readings = writer.apply(plan, [record(200, device=name) for name in ("d-128", "d-129", "d-1")])
    assert [each.signals.device_is_new for each in readings] == [False, False, True]


def test_a_kept_base_is_not_fetched_again_until_another_writer_folds(new_writer, client):
    plan, ours, theirs = Plan(new_workspace(), [PAYERS]), new_writer(), new_writer()
    records = payments(200, 1)
    ours.apply(plan, records[:100])
    ours.apply(plan, records[100:101])
    sent = client.info("stats")["total_net_output_bytes"]
    about_info = client.info("stats")["total_net_output_bytes"] - sent
    assert ours.values(plan, records[101:102]) == [[102]]
    assert client.info("stats")["total_net_output_bytes"] - sent - 2 * about_info < 100 * 24
    theirs.apply(plan, records[102:199])
    assert ours.values(plan, records[199:]) == [[200]]
