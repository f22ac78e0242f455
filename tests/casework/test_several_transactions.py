import random
from decimal import Decimal

import pytest

from speculapro.casework.record import Recorded
from tests.support.books import hit_on, payment


def hit_about(records, name, **fields):
    return hit_on(payment(name), records=records, **fields)


def test_a_hit_is_listed_shown_and_found_by_each_of_its_transactions(book):
    book.deploy("id: r\nwhen: txn.amount > 0.0")
    ring = [payment("t-1", 10_00), payment("t-2", 20_00, minutes=5, direction="out", customer="c-2")]
    hits = hit_about([*ring, ring[0]], "ring"), hit_about([], "dormant"), hit_on(ring[0])
    assert book.record(*hits) == Recorded(hits=3, alerts=1)
    assert book.record(*hits) == Recorded()

    several, none, one = book.rows("hits", "list")
    assert [(hit["external_id"], hit["amount"]) for hit in (several, none, one)] == [
        *[(None, "30.00"), (None, "0.00"), ("t-1", "10.00")]
    ]
    assert [(each["direction"], each["amount"]) for each in several["transactions"]] == [
        *[("in", "10.00"), ("out", "20.00")]
    ]
    assert (none["transactions"], one["transactions"]) == ([], several["transactions"][:1])
    assert book.rows("hits", "list", "--external-id", "t-1") == [several, one]
    assert book.rows("hits", "list", "--external-id", "t-2") == [several]

    [alert] = book.rows("alerts", "list")
    assert (alert["hit_count"], alert["exposure"]) == (3, "30.00")
    shown = book.cli("alerts", "show", alert["id"]).stdout
    assert "t-2  cash_in out  20.00 GHS" in shown
    assert none["id"] in shown
    assert "t-1, in, 10.00 GHS; t-2, out" in book.cli("hits", "explain", several["id"], none["id"]).stdout


@pytest.mark.parametrize("seed", range(3))
def test_exposure_counts_each_transaction_once_however_hits_overlap(book, seed):
    rng = random.Random(seed)
    records = [
        payment(f"t-{n // 2}", rng.randrange(10**6), direction=("in", "out")[n % 2]) for n in range(40)
    ]
    counted = {"c-1": {}, "c-2": {}}
    for batch in range(12):
        hits = [
            hit_about(
                rng.sample(records, rng.randrange(4)),
                f"{batch} {n}",
                subject=rng.choice(list(counted)),
                shadow=rng.random() < 0.2,
            )
            for n in range(3)
        ]
        book.record(*hits)
        for hit in hits:
            for each in hit.records if hit.raises_alert else ():
                counted[hit.subject][each.external_id, each.direction] = each.amount_minor
    exposures = {alert["subject"]: Decimal(alert["exposure"]) * 100 for alert in book.rows("alerts", "list")}
    assert exposures == {subject: sum(amounts.values()) for subject, amounts in counted.items()}
