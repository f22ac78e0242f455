"""`by`, `of`, `distinct` and `recent`: the real store against a recount, and values as users send them."""

import random as randomness
from contextlib import suppress

import pytest
from msgspec.structs import replace

from speculapro.features.definitions import AGGS, AMOUNT_AGGS, FeatureError, define
from speculapro.features.expressions import FAILED, Expression, key_of
from speculapro.features.kernel.journal import Limits
from speculapro.features.plan import Plan
from speculapro.records.party import Party
from tests.features import recount
from tests.features.harness import EAGER, START, Alone, at_offsets, attribute, new_workspace, record
from tests.features.test_against_recount import LARGE, LIMITS, WINDOWS, ZONES, examples
from tests.features.test_payments_that_change import paid, reversal, some_changes
from tests.support.payments import Book

AGENT, FEE = attribute("agent"), attribute("fee")
CUSTOMER = Expression("customer.external_id", lambda each, _: each.customer)
AMOUNT = Expression("txn.amount", lambda each, _: each.amount_minor / 100)
AGENTS = ["5", 5, 5.0, " 5 ", "05", "x", None]
FEES = ["1.50", 1.5, 0.1, 2, 0, -7.25, "-0.000001", "1e3", 123456789012.5, -(10**14), None]
TRIMMING = Limits(tail_rows=2, raw_rows=3, newest_rows=3)


def some_features(random):
    features = []
    while len(features) < 30:
        agg = random.choice(AGGS)
        rare = {
            "direction": ["in", "out", "event"],
            "type": ["cash_in", ["cash_in", "transfer"], "otp_failed"],
            "channel": ["momo"],
            "status": ["failed", "reversal"],
            "rounding": ["up"],
            "exclude_current": [True],
            "where": [LARGE],
        }
        keys = {key: random.choice(values) for key, values in rare.items() if random.random() < 0.15}
        keys |= random.choice(
            [{"by": by} for by in ([AGENT], [AGENT], [CUSTOMER, AMOUNT], [AGENT, FEE])]
            + [{"entity": entity} for entity in ("customer", "device", "account_counterparty")]
        )
        keys["limit"] = random.choice([1, 3, 200]) if agg == "recent" else None
        keys["of"] = random.choice([FEE, FEE, AGENT, AMOUNT, None] if agg == "distinct" else [FEE, FEE, None])
        with suppress(FeatureError):
            feature = define(agg=agg, window=random.choice(WINDOWS), net=random.random() < 0.4, **keys)
            features += [feature] * feature.is_derived
    return features


def some_records(random, count):
    """An update may bring other attributes. A repeat is the same record."""
    attributes = {}
    for each in some_changes(random, count):
        drawn = {"agent": random.choice(AGENTS), "fee": random.choice(FEES)}
        drawn = {name: value for name, value in drawn.items() if value is not None}
        said = each.external_id, each.status, each.amount_minor, each.occurred_ms
        yield replace(each, attributes=attributes.setdefault(said, drawn))


def expected_readings(plan, sent):
    book, held = Book(), {}
    for each in sent:
        said = each.customer, each.status, each.amount_minor, each.occurred_ms, each.reverses
        if own := book.take(each, each.external_id, *said):
            attributes = held.pop(own).attributes | each.attributes if own in held else each.attributes
            held[own] = replace(own.sent, amount_minor=own.minor, status=own.status, attributes=attributes)
        if own is None or each.backfill or (each.direction == "event" and each.type not in plan.events):
            yield None
        else:
            history, net = list(held.values()), {id(each): row.net_minor for row, each in held.items()}
            yield [recount.recount(feature, history, plan.workspace, net) for feature in plan.features]


def check(plan, reading, expected, limits):
    """Returns how many values were compared."""
    if expected is None:
        assert reading is None
        return 0
    compared = 0
    for column, feature in enumerate(plan.features):
        # Without pages or gaps, only a late record's windows are cut short, and the recount knows how.
        if column not in reading.inexact or (limits == Limits() and not (feature.by or feature.of)):
            value, compared = expected[column], compared + 1
            if feature.agg in AMOUNT_AGGS and (feature.of or feature.agg in ("avg", "stddev")):
                value = pytest.approx(value, rel=1e-9, abs=1e-5 if feature.net else 1e-9)
            assert reading.values[column] == value, feature
    return compared


@pytest.fixture(scope="module")
def writers(new_writer):
    return {limits: new_writer(limits=limits) for limits in (*LIMITS, TRIMMING)}


@pytest.mark.parametrize("seed", range(examples.max_examples // 2))
def test_they_match_a_recount_through_crashes_roll_ups_and_changing_payments(writers, seed):
    random = randomness.Random(seed)
    plan = Plan(new_workspace(timezone=random.choice(ZONES)), some_features(random), ["sim_swap"])
    sent, limits = list(some_records(random, random.randint(10, 30))), random.choice(list(writers))
    expected, writer = list(expected_readings(plan, sent)), writers[limits]
    alone, done, compared = Alone(plan, limits, random.choice([1, 3])), 0, 0
    while batch := sent[done : done + random.choice([1, 2, 5, 30])]:
        past = at_offsets(range(done, len(sent)))
        for _ in range(random.choice([0, 1, 2])):
            writer.crash(plan, sent[done : random.randint(done, len(sent))], random.randint(1, 7), past=past)
        shared, private = writer.apply(plan, batch, past=past), alone.apply(batch)
        for offset, (reading, own) in enumerate(zip(shared, private, strict=True), done):
            compared += check(plan, own, expected[offset], limits)
            if expected[offset] is not None or sent[offset] not in sent[:offset]:
                check(plan, reading, expected[offset], limits)
        done += len(batch)
    assert compared > len(sent)


def readings_of(writer, feature, records, **options):
    readings = writer.apply(Plan(new_workspace(), [feature]), records, **options)
    return [(each.values[0], bool(each.inexact)) for each in readings if each]


@pytest.mark.parametrize(
    ("same", "other"),
    [
        ([5, 5.0, "5", " 5\t"], ["5.0", "05", 5.5, True]),
        ([10**23, 1e23, "1" + "0" * 23], [1e22]),
        ([0, -0.0, "0"], [False]),
        ([True, "true"], [1]),
        ([["a", 1], ["a", "1"]], ["a", ["a,1"], [1, "a"], {"a": 1}]),
        ([{"a": 1, "b": 2}, {"b": 2.0, "a": "1"}], [{"a": 2, "b": 1}]),
        ([None, " ", [], {}, ["a", ""]], ["null"]),
        ([FAILED, float("nan"), ["a", FAILED]], ["nan"]),
    ],
)
def test_values_that_name_one_entity(same, other):
    assert len({*map(key_of, same)}) == 1
    assert len({*map(key_of, [same[0], *other])}) == 1 + len(other)


@pytest.mark.parametrize("limits", [EAGER, Limits()])
@pytest.mark.parametrize("fee", ["N/A", "1,50", "NaN", "1_0", True, [1], 10**14 + 1, float("inf"), FAILED])
def test_what_cannot_be_measured_is_left_out_and_marks_its_windows(writers, limits, fee):
    fees = [0.1, fee, *[0.1] * 9]
    marked = Expression("fee", lambda each, _: fees[each.amount_minor])
    records = [record(n, amount=n) for n in range(11)] + [record(3600, amount=0)]
    plan = Plan(new_workspace(), [define(entity="customer", agg="sum", window="15m", of=marked)])
    read = [writers[limits].apply(plan, [each])[0] for each in records]
    assert [(each.values, bool(each.inexact)) for each in (read[0], read[10], read[11])] == [
        ([0.1], False),
        ([1.0], True),
        ([0.1], False),
    ]


@pytest.mark.parametrize("limits", [EAGER, Limits()])
def test_a_value_that_fails_marks_a_distinct_count_and_its_own_entity(writers, limits):
    failing = Expression("odd", lambda each, _: FAILED if each.amount_minor == 1 else each.amount_minor)
    distinct = define(entity="customer", agg="distinct", window="24h", of=failing)
    count = define(by=[failing], agg="count", window="24h")
    plan = Plan(new_workspace(), [distinct, count])
    read = [writers[limits].apply(plan, [record(n, amount=n)])[0] for n in range(10)]
    assert [bool(plan.index(distinct) in each.inexact) for each in read] == [False] + [True] * 9
    assert [bool(plan.index(count) in each.inexact) for each in read] == [False, True] + [False] * 8
    assert read[-1].values[plan.index(distinct)] == 9


def test_a_partial_reversal_takes_the_same_share_of_what_is_measured(writer):
    first = paid(0, 1000, attributes={"fee": "-2"})
    net = define(entity="customer", agg="sum", window="24h", of=FEE, net=True)
    assert readings_of(writer, net, [first, reversal(first, 250)]) == [(-2.0, False), (-1.5, False)]


def test_a_busy_entity_keeps_its_newest_amounts_and_marks_a_record_too_late_for_them(writer):
    plan = Plan(new_workspace(), [define(entity="customer", agg="recent", window="15m", limit=200)])
    for start in range(0, 1200, 100):
        last = writer.apply(plan, [record(n / 4, amount=100 * n) for n in range(start, start + 100)])[-1]
    assert (last.values, last.inexact) == ([list(range(1199, 999, -1))], ())
    [late] = writer.apply(plan, [record(1, amount=7)])
    assert late.inexact


def test_a_reversal_finds_the_details_of_its_payments_parties(writer):
    """It need not name the payment's account."""

    async def look_up(records):
        return {"account": {each.account: Party(known_since=START, name="kofi") for each in records}}

    owner = Expression("owner", lambda each, parties: parties["account"][each.account].name, {"account"})
    first = paid(0, 1000, account="a-1")
    sent = [first, reversal(first, 400, account="a-2")]
    plan = Plan(new_workspace(), [define(by=[owner], agg="sum", window="24h", net=True)])
    assert [writer.apply(plan, [each], look_up=look_up)[0].values for each in sent] == [[10.0], [6.0]]


@pytest.mark.parametrize("sets_profile", [False, True])
def test_an_event_that_rules_run_on_has_the_signals_of_a_payment(writer, sets_profile):
    plan = Plan(new_workspace(events_set_profile=sets_profile), [], ["sim_swap"])
    seen = {"device": "d-1", "country": "GH", "location": (5.6, -0.19)}
    history = [record(0, **seen), record(60, direction="event", type="login")]
    swap = record(3600, direction="event", type="sim_swap", device="d-2", country="GH", location=(6.7, -1.6))
    _, login, reading = writer.apply(plan, [*history, swap])
    expected = recount.signals([*history, swap])
    assert login is None
    assert reading.signals.km_from_last == pytest.approx(expected.km_from_last)
    assert replace(reading.signals, km_from_last=0, kmh_from_last=0) == replace(
        expected, km_from_last=0, kmh_from_last=0
    )


@pytest.mark.parametrize("limits", [EAGER, Limits()])
@pytest.mark.parametrize(
    ("agg", "first_fee", "amount", "expected"),
    [
        ("sum", None, 100, (2.0, True)),
        ("sum", None, 90, (3.5, False)),
        ("sum", 1.5, 100, (3.5, False)),
        ("distinct", None, 100, (1, True)),
        ("distinct", 1.5, 100, (2, False)),
    ],
)
def test_a_value_that_comes_only_on_completion_is_counted_or_marked(
    writers, limits, agg, first_fee, amount, expected
):
    fee = replace(FEE, reads=(FEE.text,))
    pending = paid(0, 100, status="pending", attributes={"fee": first_fee})
    completed = paid(5, amount, external_id=pending.external_id, attributes={"fee": 1.5})
    records = [pending, completed, paid(9, 100, attributes={"fee": 2})]
    feature = define(entity="customer", agg=agg, window="24h", of=fee)
    assert readings_of(writers[limits], feature, records)[-1] == expected
