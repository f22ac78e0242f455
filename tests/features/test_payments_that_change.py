"""Updates, reversals and blocks: the real store against a plain recount, and the cases that it leaves out."""

from datetime import timedelta

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from msgspec.structs import replace

from speculapro.features.definitions import NET_AGGS, define
from speculapro.features.histories import Past
from speculapro.features.kernel.rows import pack_turn
from speculapro.features.plan import Plan
from speculapro.records.lifecycle import Payments
from speculapro.records.model import Place, StoredRecord
from tests.features import recount
from tests.features.harness import EAGER, START, Alone, at_offsets, new_workspace, record
from tests.features.test_against_recount import LARGE, LIMITS, ZONES, examples, some_features, some_records
from tests.support.payments import Book

AMOUNTS = [0, 10, 499, 500, 12345, 10**13 + 1]
NEXT = {
    "pending": ["completed", "completed", "failed", "blocked"],
    "completed": ["failed", "blocked"],
    "failed": ["completed", "pending"],
    "blocked": ["completed", "failed"],
}
GROSS = define(entity="customer", agg="sum", window="24h")
NET = define(entity="customer", agg="sum", window="24h", net=True)
NET_LARGE = define(entity="customer", agg="count", window="24h", net=True, where=LARGE)


def later(first, seconds, **fields):
    at = first.occurred_at + timedelta(seconds=seconds)
    return replace(first, occurred_at=at, occurred_ms=round(at.timestamp() * 1000), **fields)


def some_changes(random, count):
    """First records, and among them what later becomes of their payments."""
    sent, lives = [], []
    for first in some_records(random, count):
        sent.append(first)
        if first.status != "reversal" and first.direction != "event":
            lives.append([first])
        while lives and random.random() < 0.5:
            life, now = random.choice(lives), {"received_ms": first.received_ms, "backfill": False}
            last, amount, way = life[-1], random.choice(AMOUNTS), random.random()
            if way < 0.15:
                blocked = {each[0].external_id for each in lives if each[-1].status == "blocked"}
                again = random.choice(sent)  # a repeat, unless it would set or lift a block
                sent += [] if again.status == "blocked" or again.external_id in blocked else [again]
            elif way < 0.45:
                named = last.external_id if way < 0.4 else f"t-{random.randrange(10**6)}x"
                own = {"external_id": f"r-{len(sent)}", "direction": random.choice(["in", "out"])}
                sent.append(
                    later(last, 60, **now, **own, status="reversal", reverses=named, amount_minor=amount)
                )
            else:
                status = random.choice(NEXT[last.status])
                amount = random.choice([amount, last.amount_minor])
                life.append(
                    later(last, random.choice([1, 4000, 86400]), **now, status=status, amount_minor=amount)
                )
                if status == "pending" and any(each.status == "completed" for each in life):
                    sent.append(life.pop())  # stale
                else:
                    sent.append(life[-1])
    return [replace(each, original_amount=each.original_amount + each.amount_minor) for each in sent]


def features_with_net(random):
    features = some_features(random)
    plain = [
        each for each in features if each.agg in NET_AGGS and not each.status and each.direction != "event"
    ]
    return [*features, NET, NET_LARGE, *(replace(each, net=True) for each in plain)]


def expected_readings(plan, sent):
    """For each record, its values by the model; None where no rule runs."""
    book, found = Book(), []
    for each in sent:
        said = each.customer, each.status, each.amount_minor, each.occurred_ms, each.reverses
        own = book.take(each, each.external_id, *said)
        if own is None or each.direction == "event" or each.backfill:
            found.append(None)
            continue
        rows = [*(row for row in book.rows if row is not own), own]
        history = [replace(row.sent, amount_minor=row.minor, status=row.status) for row in rows]
        net = {id(record): row.net_minor for record, row in zip(history, rows, strict=True)}
        found.append([recount.recount(feature, history, plan.workspace, net) for feature in plan.features])
    return found


def check(plan, reading, expected, has_pages):
    if expected is None:
        assert reading is None
        return
    for column, feature in enumerate(plan.features):
        # A page cannot give up an amount that has changed, and says so.
        if not (has_pages and feature.agg not in NET_AGGS and column in reading.inexact):
            rounded = feature.agg in ("avg", "stddev")
            value = pytest.approx(expected[column], rel=1e-9) if rounded else expected[column]
            assert reading.values[column] == value, feature


def place(offset):
    return Place("topic", 0, offset)


@pytest.fixture(scope="module")
def writers(new_writer):
    return [new_writer(limits=each) for each in LIMITS]


@seed(20261230)
@examples
@given(st.randoms(use_true_random=True), st.sampled_from(ZONES), st.integers(1, 30))
def test_net_and_gross_match_a_recount_through_crashes_and_roll_ups(writers, random, zone, count):
    plan = Plan(new_workspace(timezone=zone), features_with_net(random))
    sent, writer = some_changes(random, count), random.choice(writers)
    expected, payments = expected_readings(plan, sent), Payments()
    stored = []
    for offset, each in enumerate(sent):
        if payments.take(each).verdict.is_new:
            number = len(payments.by_identity[each.external_id, each.direction].versions) - 1
            stored.append(StoredRecord(replace(each, update=number), place(offset)))
    done = 0
    while done < len(sent):
        stop = min(len(sent), done + random.choice([1, 2, 5, 30]))

        def past(start=done):  # the persister may be anywhere, behind or ahead
            return at_offsets(range(start, len(sent)), stored[: random.randint(0, len(stored))])

        for _ in range(random.choice([0, 1, 1, 2])):
            writer.crash(
                plan, sent[done : random.randint(done, len(sent))], random.randint(1, 7), past=past()
            )
        readings = writer.apply(plan, sent[done:stop], past=past())
        for offset, reading in enumerate(readings, done):
            if expected[offset] is not None or sent[offset] not in sent[:offset]:
                check(plan, reading, expected[offset], writer is not writers[-1])
        done = stop


@seed(20261231)
@examples
@given(st.randoms(use_true_random=True), st.sampled_from(ZONES), st.integers(1, 30))
def test_a_sole_writer_matches_the_same_recount(writers, random, zone, count):
    plan, limits = Plan(new_workspace(timezone=zone), features_with_net(random)), random.choice(LIMITS)
    alone, sent, readings = Alone(plan, limits, random.choice([1, 3])), some_changes(random, count), []
    while batch := sent[len(readings) : len(readings) + random.choice([1, 2, 5, 30])]:
        readings += alone.apply(batch)
    for reading, expected in zip(readings, expected_readings(plan, sent), strict=True):
        check(plan, reading, expected, limits is not LIMITS[-1])


def paid(seconds, amount, **fields):
    made = record(seconds, amount=amount, **fields)
    return replace(made, original_amount=made.original_amount + amount)


def reversal(of, amount=None, **fields):
    return paid(600, amount or of.amount_minor, status="reversal", reverses=of.external_id, **fields)


@pytest.mark.parametrize("limits", [EAGER, None])
def test_a_journal_that_began_after_a_payment_is_not_lowered_by_its_reversal(new_writer, limits):
    writer, workspace = new_writer(limits=limits), new_workspace(exponent=0)
    early, pending = paid(0, 900), paid(1, 800, status="pending")
    writer.apply(Plan(workspace, [NET]), [early, pending])
    plan = Plan(workspace, [NET, NET_LARGE])
    for number in range(8):
        writer.apply(plan, [paid(60 + number, 600)])
    writer.apply(plan, [reversal(early), replace(paid(1, 5), external_id=pending.external_id)])
    for total in (4806, 4807, 4808):  # before and after the adjustments are folded
        [values] = writer.values(plan, [paid(700, 1)])
        assert (values[plan.index(NET)], values[plan.index(NET_LARGE)]) == (total, 8)


def test_a_payment_that_redis_has_forgotten_is_found_in_what_is_stored(writer, client):
    plan = Plan(new_workspace(exponent=0), [GROSS, NET])
    first = paid(0, 1, status="pending")
    settled = replace(paid(60, 900), external_id=first.external_id)
    sent = [first, settled, reversal(settled, 300), reversal(settled, 800), first]
    stored = [
        StoredRecord(replace(each, update=int(each is settled)), place(n)) for n, each in enumerate(sent)
    ]
    found = []
    for offset, each in enumerate(sent):
        [reading] = writer.apply(plan, [each], past=at_offsets([offset], stored[:4]))
        found.append(reading and (reading.values[plan.index(GROSS)], reading.values[plan.index(NET)]))
        client.delete(*(prefix + b"open" for prefix in plan.keys.prefixes))
    assert found == [(1, 1), (900, 900), (900, 600), (900, 0), None]


def test_a_backlog_finds_a_payment_that_is_counted_and_not_yet_read(writer):
    plan, first = Plan(new_workspace(exponent=0), [NET]), paid(0, 900)
    lease = writer.run(writer.store.lease())
    begun = [
        writer.run(writer.store.begin(plan, [each], lease, [pack_turn(n, n, n)], past=Past()))
        for n, each in enumerate([first, reversal(first, 100)])
    ]
    assert [writer.run(writer.store.finish(each))[0].values for each in begun] == [[900], [800]]


def test_a_reversal_that_a_decision_has_counted_still_undoes_its_payment(writer):
    plan, first = Plan(new_workspace(exponent=0), [NET]), paid(0, 900)
    back = reversal(first, 100)
    writer.apply(plan, [first])
    writer.run(
        writer.store.finish(writer.run(writer.store.begin(plan, [back], writer.run(writer.store.lease()))))
    )
    assert writer.values(plan, [back, back, paid(700, 1)])[-1] == [801]


def test_a_settled_amount_is_judged_as_new_as_its_pending_one_was(writer):
    plan, first = Plan(new_workspace(), []), paid(0, 1, status="pending", other="p-1", device="d-1")
    settled = later(paid(0, 900, other="p-1"), 86400, external_id=first.external_id, received_ms=2**41)
    _, reading = writer.apply(plan, [first, settled])
    assert (reading.signals.counterparty_is_new, reading.signals.device_is_new) == (True, True)
    assert (reading.updated.occurred_at, reading.updated.amount_minor) == (START, 900)


def test_a_largest_amount_that_a_page_cannot_give_up_is_marked(new_writer):
    largest = define(entity="customer", agg="max", window="24h")
    writer, plan = new_writer(limits=EAGER), Plan(new_workspace(exponent=0), [largest, GROSS])
    high, low = paid(0, 900, status="pending"), paid(1, 1, status="pending")
    for each in [high, low, *(paid(2, 5) for _ in range(6))]:
        writer.apply(plan, [each])
    raised, lowered = (replace(paid(9, 50), external_id=each.external_id) for each in (low, high))
    assert [each.inexact for each in writer.apply(plan, [raised, lowered])] == [(), (plan.index(largest),)]


@pytest.mark.parametrize("is_set", [False, True])
@pytest.mark.parametrize("limits", [EAGER, None])
def test_events_set_the_profile_only_where_the_workspace_says_so(new_writer, limits, is_set):
    logins = define(entity="customer", agg="count", direction="event", window="1h")
    writer, plan = new_writer(limits=limits), Plan(new_workspace(events_set_profile=is_set), [logins])
    writer.apply(plan, [record(0, direction="event", type="login", device="d-1", location=(5.6, -0.19))])
    for _ in range(4):
        writer.apply(plan, [record(60, direction="event", type="pin_reset")])
    [reading] = writer.apply(plan, [record(3000, device="d-1", location=(6.6, -0.19))])
    signals = reading.signals
    assert (signals.device_is_new, round(signals.km_from_last)) == ((False, 111) if is_set else (True, 0))
    assert (reading.values, set(signals.hours_since), signals.has_previous_txn) == (
        [5],
        {"login", "pin_reset"},
        False,
    )


def test_of_two_like_payments_the_right_one_is_withdrawn(writer):
    payees = define(entity="customer", agg="distinct_counterparties", window="24h")
    plan, batch = Plan(new_workspace(), [payees]), [paid(0, 5, status="pending", other=each) for each in "ab"]
    settled = replace(paid(9, 7, other="a"), external_id=batch[0].external_id)
    assert writer.values(plan, [*batch, settled])[-1] == [2]


def test_no_rule_runs_again_on_a_pending_record_that_comes_back_after_its_completion(writer):
    plan, first = Plan(new_workspace(), [NET]), paid(0, 5, status="pending")
    found = [
        writer.values(plan, [each]) for each in (first, first, replace(first, status="completed"), first)
    ]
    assert found == [[[0.05]], [[0.05]], [None], [None]]


def test_an_old_payment_that_fails_is_known_before_its_failure_is_stored(writer, client):
    plan, first = Plan(new_workspace(exponent=0), [GROSS, NET]), paid(0, 900)
    writer.apply(plan, [first])
    client.delete(*(prefix + b"open" for prefix in plan.keys.prefixes))
    writer.apply(
        plan, [later(first, 60, status="failed")], past=at_offsets([1], [StoredRecord(first, place(0))])
    )
    # PostgreSQL has only a completed record under this ID, so it says nothing of another.
    [reading] = writer.apply(plan, [later(first, 120)], past=at_offsets([2]))
    assert reading.values == [900, 900]


@pytest.mark.parametrize("sizes", [[2], [1, 1]])
def test_a_reversal_sent_again_with_another_payments_id_undoes_nothing(writer, sizes):
    plan, first = Plan(new_workspace(exponent=0), [NET]), paid(0, 900)
    writer.apply(plan, [first])
    right = reversal(first)
    sent = iter([replace(right, reverses="typo"), right])
    for size in sizes:
        writer.apply(plan, [next(sent) for _ in range(size)])
    assert writer.values(plan, [paid(700, 1)]) == [[901]]


def test_reversals_of_no_payment_leave_a_bounded_history(writer, client):
    plan, sizes = Plan(new_workspace(), []), []
    for _ in range(2):
        writer.apply(plan, [paid(0, 1, status="reversal", reverses="0") for _ in range(150)])
        sizes.append(max(len(each) for key in plan.keys.prefixes for each in client.hvals(key + b"open")))
    assert sizes[1] < 1.1 * sizes[0]
