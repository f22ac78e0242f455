"""Each example mapping reads its public file, with the totals of a plain recount."""

import csv
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from speculapro.files.mapping import load_mapping
from speculapro.files.reader import Accepted, read_records
from tests.records.samples import workspace

MAPPINGS = Path(__file__).parents[2] / "config" / "mappings"


def berka(row):
    yield row["account_id"], "in" if row["type"] == "PRIJEM" else "out", row["amount"]


def amlsim(row):
    if row["sourceNodeId"] == row["targetNodeId"]:
        yield row["sourceNodeId"], "internal", row["value"]
    else:
        yield row["sourceNodeId"], "out", row["value"]
        yield row["targetNodeId"], "in", row["value"]


def paysim(row):
    yield row["nameOrig"], "in" if row["type"] == "CASH_IN" else "out", row["amount"]
    yield row["nameDest"], "out" if row["type"] == "CASH_IN" else "in", row["amount"]


def records_of(path, mapping, currency):
    for row in read_records(path, workspace(currency=currency), load_mapping(MAPPINGS / f"{mapping}.yaml")):
        assert isinstance(row, Accepted), row
        yield row.record


@pytest.mark.parametrize(
    ("file", "separator", "recount", "count"),
    [
        ("berka/trans.asc", ";", berka, 49_102),
        ("paysim/paysim_step1_head.csv", ",", paysim, 2 * 2_688),
        pytest.param("amlsim/transactions.csv", ",", amlsim, 2 * 118_250 - 14, marks=pytest.mark.slow),
    ],
)
def test_every_customers_totals_match_the_file(test_data, file, separator, recount, count):
    expected, found, identities = Counter(), Counter(), set()
    with (test_data / file).open(newline="") as text:
        for row in csv.DictReader(text, delimiter=separator):
            for customer, direction, amount in recount(row):
                expected[customer, direction] += Decimal(amount) * 100
    for record in records_of(test_data / file, recount.__name__, "CZK"):
        found[record.customer, record.direction] += record.amount_minor
        identities.add((record.external_id, record.direction))
    assert found == expected
    assert len(identities) == count


@pytest.mark.parametrize(
    ("file", "mapping", "currency", "expected"),
    [
        ("gls.csv", "gls", "EUR", ["2017-10-09 22 out 9876"]),
        (
            "schwab-checking.csv",
            "schwab",
            "USD",
            [
                "2022-08-17 04 in 2000",
                "2022-08-14 04 out 10300",
                "2022-08-09 04 out 7500",
                "2022-08-04 04 out 5727",
            ],
        ),
        (
            "ubs-ch-fr_trimmed.csv",
            "ubs",
            "CHF",
            ["2019-03-30 23 out 1000", "2019-02-27 23 in 24000", "2019-04-26 22 out 20000"],
        ),
    ],
)
def test_bank_statements_give_their_dates_and_amounts(test_data, file, mapping, currency, expected):
    records = records_of(test_data / "statements" / file, mapping, currency)
    assert [f"{r.occurred_at:%Y-%m-%d %H} {r.direction} {r.amount_minor}" for r in records] == expected
