"""The packs, untuned, on whole books: an operator's generated export, and the public data."""

import json
from collections import Counter
from pathlib import Path

import pytest

from tests.support.commands import run_command
from tests.support.operator_export import ordinary_trade, write
from tests.support.operator_schemes import plant_schemes

MAPPINGS = Path(__file__).parents[2] / "config/mappings"
WALLETS = ("--currency", "GHS", "--country", "GH", "--wallets")

pytestmark = pytest.mark.slow


def hits(file, mapping, *options):
    options = ("--mapping", MAPPINGS / mapping, "--pack", "all", "--format", "jsonl", *options)
    result = run_command(*map(str, ("backtest", file, *options)))
    assert result.exit_code == 0, f"{result.stderr}{result.exception!r}"
    return [json.loads(line) for line in result.stdout.splitlines()]


def flagged(found):
    return {(hit["rule"], hit["subject_name"]) for hit in found}


def businesses_of(operator):
    return {each.number for each in operator.wallets if each.segment != "person"} | {
        *operator.outside_billers
    }


@pytest.mark.parametrize("seed", [1, 4])
def test_they_catch_what_is_planted_and_flag_no_business_for_its_trade(tmp_path, seed):
    operator = ordinary_trade(seed, 160)
    businesses = businesses_of(operator)
    planted = plant_schemes(operator)
    export, parties = write(operator, tmp_path)
    found = flagged(hits(export, "mobile-money.yaml", *WALLETS, "--parties", parties))

    assert [each for each in planted if ((each.rule, each.subject) in found) != each.hits] == []
    assert [(rule, subject) for rule, subject in found if subject in businesses] == []
    assert len({subject for _, subject in found} - {each.subject for each in planted}) < 160 / 8


def test_the_same_trade_is_flagged_if_the_segments_are_not_imported(tmp_path):
    operator = ordinary_trade(1, 160)
    found = flagged(hits(write(operator, tmp_path)[0], "mobile-money.yaml", *WALLETS))
    assert businesses_of(operator) <= {subject for _, subject in found}


def test_on_a_banks_book_they_flag_under_one_customer_in_ten(test_data):
    found = flagged(hits(test_data / "berka/trans.asc", "berka.yaml", "--currency", "CZK"))
    assert 0 < len({subject for _, subject in found}) < 1229 / 10
    assert Counter(rule for rule, _ in found)["behaviour.surge"] < 25


def test_drained_balances_are_most_of_paysims_frauds_and_nothing_else(test_data):
    file = test_data / "paysim/paysim_step1_head.csv"
    frauds = {row[3] for row in (line.split(",") for line in file.read_text().splitlines()) if row[9] == "1"}
    found = flagged(hits(file, "paysim.yaml", "--currency", "USD"))
    drained = {subject for rule, subject in found if rule == "takeover.drained_balance"}
    assert (len(frauds), len(drained & frauds), drained - frauds) == (16, 14, set())
