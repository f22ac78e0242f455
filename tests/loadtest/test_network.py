"""The scheduled rules' benchmarks, small and for correctness only."""

import pytest
from click.testing import CliRunner

from loadtest import network
from loadtest.benchmarks import patterns, recall

pytestmark = pytest.mark.slow


def test_every_amlworld_cycle_that_closes_in_time_order_is_a_hit(test_data):
    arguments = [str(test_data / "amlworld" / "patterns.csv"), "--payments", "50000"]
    result = CliRunner().invoke(recall.main, arguments, catch_exceptions=False)
    assert "wide.cycle: 49 of the 49 cycles in time order, whole" in result.output


def test_the_timed_run_searches_every_payment_and_finds_something(tmp_path):
    with network.private_database(tmp_path) as database:
        payments = network.ordinary(5_000, patterns.WEEK, median=15)
        timed = database.run(database.store("small", payments), patterns.rules(0))
    records = (payments.payer < payments.customers).sum() + (payments.payee < payments.customers).sum()
    assert [(run.records, run.error) for run in timed.runs] == [(records, None)] * 4
    assert sum(run.hits for run in timed.runs) > 0 and timed.peak_mb > 0
