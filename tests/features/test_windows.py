from datetime import UTC, datetime, timedelta

import pytest

from speculapro.features.definitions import FeatureError, Where, define
from speculapro.features.plan import Plan
from speculapro.features.windows import bounds, first_kept_s, local_time
from tests.features.harness import EAGER, START, new_workspace, record


@pytest.fixture(params=[None, EAGER], ids=["raw", "rolled-up"])
def read(request, new_writer):
    """The feature's value for each record, applied one at a time."""
    writer = new_writer(limits=request.param)

    def values(records, workspace=None, **feature):
        plan = Plan(
            workspace or new_workspace(), [define(**{"entity": "customer", "agg": "count"} | feature)]
        )
        return [values and values[0] for each in records for values in writer.values(plan, [each])]

    return values


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def test_24_hours_on_tuesday_at_1435_start_on_monday_at_1500(read):
    times = [utc("2026-03-02 14:50"), utc("2026-03-02 15:05"), START]
    records = [record(at, amount=amount) for at, amount in zip(times, (10000, 2000, 300), strict=True)]
    assert read(records, agg="sum", type="cash_in", window="24h")[-1] == 23.0
    assert read(records, agg="sum", type="cash_in", window="24h", rounding="up")[-1] == 123.0


def test_7_days_on_a_tuesday_start_on_the_wednesday_before(read):
    per_day = [5, 2, 0, 3, 1, 0, 4, 2]
    times = [
        START + timedelta(days=day - 7, hours=day == 0) for day, n in enumerate(per_day) for _ in range(n)
    ]
    records = [record(at, direction="out", type="transfer", account="a-1") for at in times]
    assert read(records, entity="account", direction="out", type="transfer", window="168h")[-1] == 12


def test_ten_payments_of_a_tenth_sum_to_exactly_one(read):
    assert read([record(amount=10) for _ in range(10)], agg="sum", window="1h")[-1] == 1.0


def test_a_small_spread_around_large_amounts_survives(read):
    records = [record(amount=10**13 + n % 2 * 200) for n in range(8)]
    assert read(records, agg="stddev", window="7d")[-1] == pytest.approx(1.0, rel=1e-3)


def test_a_bucket_goes_one_millisecond_after_its_retention(read):
    minute_end = 60
    assert read([record(minute_end + 1200), record(0)], window="15m") == [1, 1]
    assert read([record(minute_end + 1200.001), record(0)], window="15m") == [1, 0]
    assert read([record(minute_end + 1200.001), record(0)], window="16m") == [1, 1]


def test_a_mistyped_year_neither_wipes_history_nor_ages_it(read):
    typos = [record(START.replace(year=year), received=START) for year in (2062, 2006)]
    records = [record(-60), record(-30), *typos, *[record(n) for n in range(4)]]
    assert read(records, window="15m")[-1] == read(records, window="180d")[-1] == 6


def test_windows_reach_back_past_the_start_of_1970(read):
    records = [record(utc("1970-01-01 00:00") + timedelta(minutes=n)) for n in range(6)]
    lima = new_workspace(timezone="America/Lima")
    assert read(records, window="7d")[-1] == read(records, lima, window="this_month")[-1] == 6


@pytest.mark.parametrize(
    ("zone", "midnight", "next_midnight"),
    [
        ("Asia/Kolkata", "2026-03-02 18:30", "2026-03-03 18:30"),
        ("America/New_York", "2026-03-08 05:00", "2026-03-09 04:00"),
        ("America/New_York", "2026-11-01 04:00", "2026-11-02 05:00"),
        ("America/Santiago", "2026-09-06 04:00", "2026-09-07 03:00"),  # the clock skips midnight itself
    ],
)
def test_today_runs_from_one_local_midnight_to_the_next(read, zone, midnight, next_midnight):
    second = timedelta(seconds=1)
    start, end = utc(midnight), utc(next_midnight)
    records = [record(at) for at in [start - second] * 2 + [start] * 2 + [end - second] * 3 + [end]]
    assert read(records, new_workspace(timezone=zone), window="today") == [1, 2, 1, 2, 3, 4, 5, 1]


def test_events_are_apart_from_money_except_among_a_devices_customers(read):
    login = record(direction="event", type="login", customer="c-2", device="d-1")
    records = [login, record(device="d-1")]
    assert read(records, entity="device", window="1h") == [None, 1]
    assert read(records, entity="device", direction="event", type="login", window="1h") == [None, 1]
    assert read(records, entity="device", agg="distinct_customers", window="1h") == [None, 2]


def test_bounds_name_the_stretch_that_the_store_reads():
    now = int(START.timestamp())
    day = define(entity="customer", agg="count", window="24h")
    week = define(entity="customer", agg="count", window="this_week")
    assert bounds(day, "UTC", now) == (
        utc("2026-03-02 15:00").timestamp(),
        utc("2026-03-03 15:00").timestamp(),
    )
    assert bounds(week, "Africa/Lagos", now)[0] == utc("2026-03-01 23:00").timestamp()
    assert first_kept_s(day, now * 1000) == utc("2026-03-01 12:00").timestamp()
    assert (local_time("Asia/Kolkata", now).hour, local_time("Asia/Kolkata", now).weekday) == (20, 2)


@pytest.mark.parametrize(
    ("keys", "blamed"),
    [
        ({"window": "181d"}, "window"),
        ({"window": "30s"}, "window"),
        ({"entity": "merchant"}, "entity"),
        ({"agg": "distinct_customers"}, "agg"),
        ({"agg": "distinct_counterparties", "channel": "momo"}, "channel"),
        ({"agg": "distinct_counterparties", "entity": "account_counterparty"}, "agg"),
        ({"agg": "sum", "direction": "event"}, "agg"),
        ({"entity": "counterparty", "direction": "event"}, "direction"),
        ({"direction": "event", "status": "failed"}, "status"),
        ({"hours": "same_hour", "window": "48h"}, "hours"),
        ({"hours": "same_hour", "agg": "sum"}, "hours"),
        ({"window": "today", "rounding": "up"}, "rounding"),
        ({"type": []}, "type"),
    ],
)
def test_a_senseless_feature_is_refused_naming_the_key_to_change(keys, blamed):
    with pytest.raises(FeatureError) as refusal:
        define(**{"entity": "customer", "agg": "count", "window": "7d"} | keys)
    assert refusal.value.key == blamed


def test_a_later_rule_finds_history_but_a_new_condition_starts_empty(writer):
    workspace = new_workspace()
    writer.apply(Plan(workspace, []), [record(n, backfill=n < 2) for n in range(4)])
    plain = define(entity="customer", agg="count", window="5m")
    narrowed = define(entity="customer", agg="count", window="5m", where=Where("true", lambda _: True))
    plan = Plan(workspace, [plain, narrowed])
    [values] = writer.values(plan, [record(5)])
    assert (values[plan.index(plain)], values[plan.index(narrowed)]) == (5, 1)
