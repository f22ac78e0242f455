"""What a later record under a known identity is, to the engine and to the reader of a file."""

from contextlib import closing
from decimal import Decimal

import pytest

from speculapro.files.seen_ids import SeenIds
from speculapro.records.lifecycle import MAX_UPDATES, Payments
from speculapro.records.wire import Unreadable
from tests.features.harness import record


def said(status, minute=0, amount=100, **fields):
    usual = {"external_id": "p", "original_amount": Decimal(amount), "currency": "GHS"}
    return record(60 * minute, amount=amount, status=status, **usual | fields)


LAST_IS = {
    "UPDATE": [
        [said("pending"), said("completed", 5, 900, type="card", device="d")],
        [said("pending", 5), said("completed", 0)],
        [said("failed"), said("pending", 1), said("failed", 2)],
        [said("completed"), said("failed", 1), said("completed", 2)],
        [said("completed"), said("reversal", 1, reverses="p")],
        [said("pending"), said("failed", 5), said("completed")],
        [said("completed", 0.01), said("failed")],
    ],
    "DUPLICATE": [
        [said("completed"), said("pending", 1)],
        [said("failed", 5), said("pending", 0)],
        [said("failed"), said("completed", 1), said("failed")],
        [said("completed"), said("failed", 1), said("pending", 2)],
    ],
    "CONFLICT": [
        [said("completed"), said("completed", 1)],
        [said("pending"), said("pending", 0, 7)],
        [said("pending"), said("completed", customer="c-2")],
        [said("pending"), said("completed", other="p-1")],
        [said("pending"), said("completed", 1), said("completed", 1, 7)],
        [said("completed"), said("reversal", reverses="q")],
        [said("reversal", reverses="q"), said("completed")],
        [said("completed"), said("reversal", 1), said("reversal", 2)],
    ],
}


@pytest.mark.parametrize(("verdict", "sent"), [(name, each) for name in LAST_IS for each in LAST_IS[name]])
def test_the_engine_and_a_files_reader_agree_on_what_conflicts(verdict, sent):
    assert Payments(sent[:-1]).judge(sent[-1]).name == verdict
    with closing(SeenIds()) as seen:
        for line, each in enumerate(sent[:-1]):
            seen.overlaps([each], "file", line)
        try:
            seen.overlaps(sent[-1:], "file", len(sent))
        except Unreadable:
            assert verdict == "CONFLICT"
        else:
            assert verdict != "CONFLICT"


def test_a_back_dated_outcome_is_a_conflict():
    assert Payments([said("completed", 5)]).judge(said("failed", 0)).name == "CONFLICT"


def test_a_payment_takes_only_so_many_updates():
    sent = [said(("failed", "pending")[n % 2], n) for n in range(MAX_UPDATES + 2)]
    assert [Payments(sent[:n]).judge(sent[n]).name for n in (-2, -1)] == ["UPDATE", "CONFLICT"]


def test_a_reversal_in_the_payments_currency_is_at_the_payments_rate():
    dollars = {"currency": "USD", "original_amount": Decimal(10)}
    back = said("reversal", 1, 11_900, external_id="r", reverses="p", **dollars)
    payments = Payments([said("completed", 0, 12_000, **dollars), back])
    assert payments.by_identity["p", "in"].net_minor is None


def test_each_side_of_a_transfer_between_own_accounts_is_undone_by_its_own_reversal():
    sides = [said("completed", direction="out", account="a"), said("completed", direction="in", account="b")]
    back = said("reversal", 1, external_id="r", reverses="p", direction="out", account="b")
    payments = Payments([*sides, back])
    assert [payments.by_identity["p", way].net_minor for way in ("out", "in")] == [100, None]
