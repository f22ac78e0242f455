import random
from collections import Counter
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from speculapro.records.entities import ENTITIES
from speculapro.records.model import DIRECTIONS, STATUSES
from speculapro.workspace.parties import activity
from speculapro.workspace.parties.activity import party_activity
from tests.support.books import START, payment
from tests.workspace.party_records import load, refs, store


def minor(total):
    return int(total.amount * 100), total.count


def recount(records):
    return sum(each.amount_minor for each in records), len(records)


def check_side(total, by_day, flows, records, zone, other):
    assert minor(total) == recount(records)
    for day, of_day in by_day.items():
        assert minor(of_day) == recount([r for r in records if r.occurred_at.astimezone(zone).date() == day])
    assert sum(each.count for each in by_day.values()) == len(records)
    sums = Counter()
    for record in filter(other, records):
        sums[other(record)] += record.amount_minor
    largest = sorted(sums, key=lambda ref: (-sums[ref], ref))[:8]
    assert [(each.ref, minor(each)) for each in flows.largest] == [
        (ref, recount([r for r in records if other(r) == ref])) for ref in largest
    ]
    assert minor(flows.rest) == recount([r for r in records if other(r) not in ("", *largest)])
    assert flows.rest_parties == len(sums) - len(largest)
    assert minor(flows.unnamed) == recount([r for r in records if not other(r)])


@pytest.mark.parametrize("seed", range(6))
def test_the_activity_equals_a_recount(new_book, monkeypatch, seed):
    chance = random.Random(seed)
    zone = ZoneInfo(["America/New_York", "Asia/Kathmandu", "UTC"][seed % 3])
    book, most = new_book(timezone=zone.key), [2000, 40][seed % 2]
    monkeypatch.setattr(activity, "MAX_RECORDS", most)
    shops = [None, *(book.counterparty(f"shop-{n}") for n in range(14))]
    records = [
        payment(
            f"t-{n}",
            chance.randrange(1, 10**6),
            minutes=chance.randrange(-120, 120) * 180,
            customer=f"c-{chance.randrange(3)}",
            account=chance.choice(["", "a-0", "a-1"]),
            direction=chance.choice([*DIRECTIONS, "in", "out"]),
            status=chance.choice([*STATUSES, "completed"]),
            counterparty=chance.choice(shops),
            device=chance.choice(["", "d-0", "d-1", f"d-{chance.randrange(60)}"]),
        )
        for n in range(900)
    ]
    store(book, *records)

    for kind, ref in [("customer", "c-0"), ("account", "a-1"), ("counterparty", shops[1].fingerprint)]:
        days = chance.choice([1, 14, 90])
        found = book.run(party_activity(book.by(), kind, ref, days))
        own = [r for r in records if ENTITIES[kind].reference(r) == ref]
        last_day = max(r.occurred_at for r in own).astimezone(zone).date()
        asked = [r for r in own if (last_day - r.occurred_at.astimezone(zone).date()).days < days]
        counted = [r for r in own if r.occurred_at >= found.since]
        assert found.is_cut_short == (len(asked) > most)
        assert found.records == len(counted) <= most
        assert found.is_cut_short or (counted == asked and len(found.days) == days)

        def money(direction, counted=counted):
            return [r for r in counted if r.direction == direction and r.status in ("completed", "pending")]

        inward, outward, other = (
            ("out", "in", "customer") if kind == "counterparty" else ("in", "out", "counterparty")
        )
        of_other = ENTITIES[other].reference
        days_in, days_out = (
            {d.day: getattr(d, side) for d in found.days} for side in ("money_in", "money_out")
        )
        check_side(found.money_in, days_in, found.payers, money(inward), zone, of_other)
        check_side(found.money_out, days_out, found.payees, money(outward), zone, of_other)
        assert minor(found.internal) == recount(money("internal"))
        assert minor(found.failed) == recount(
            [r for r in counted if r.status == "failed" and r.direction != "event"]
        )

        used = set() if kind == "counterparty" else {r.device for r in counted} - {""}
        assert (found.device_count, len(found.devices)) == (len(used), min(len(used), 10))
        for device in found.devices:
            times = [r.occurred_at for r in counted if r.device == device.device]
            assert (device.first_seen_at, device.last_seen_at, device.uses) == (
                min(times),
                max(times),
                len(times),
            )
            users = {r.customer for r in records if r.device == device.device}
            own_users = {r.customer for r in counted if r.device == device.device}
            assert refs(device.some_customers) == sorted(users - own_users)
            assert device.other_customers == len(users - own_users)


def test_a_hub_says_from_when_it_is_complete(book):
    biller = book.counterparty("biller")
    store(
        book, *(payment(f"t-{n}", 100, minutes=n, direction="out", counterparty=biller) for n in range(2500))
    )
    found = book.run(party_activity(book.by(), "counterparty", "biller"))
    assert (found.is_cut_short, minor(found.money_in), minor(found.money_out)) == (
        True,
        (2000_00, 2000),
        (0, 0),
    )
    assert START + timedelta(minutes=499) < found.since <= START + timedelta(minutes=500)
    assert [day.is_partial for day in found.days] == [True, False, False]


def test_a_device_of_very_many_customers_says_that_there_are_more(book):
    store(book, *(payment(f"t-{n}", customer=f"c-{n}", device="agent") for n in range(60)))
    [device] = book.run(party_activity(book.by(), "customer", "c-1")).devices
    assert (device.other_customers, device.has_more_customers, len(device.some_customers)) == (50, True, 5)


def test_a_party_without_records_has_no_period(book):
    load(book, "external_id\nc-1")
    found = book.run(party_activity(book.by(), "customer", "c-1"))
    assert (found.since, found.days, minor(found.money_in)) == (None, [], (0, 0))
