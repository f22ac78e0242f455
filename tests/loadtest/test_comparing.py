import pytest

from loadtest.ceiling import highest_rate
from loadtest.report import print_comparison
from loadtest.results import Check, Result, middle_of
from speculapro.base.errors import UserError


def result(per_second, cpu_us=100.0, p99_ms=None, wrong=0):
    return Result(
        setup={},
        records=1,
        seconds=1,
        per_second=per_second,
        cpu_us={"total": cpu_us},
        checks=[Check("recount", 1, wrong)],
        latency_ms={"alert": {"p99": p99_ms}} if p99_ms else {},
    )


def test_rounds_give_medians_ranges_and_ratios(capsys):
    ours = middle_of([result(30, 50.0), result(10, 90.0), result(20, 60.0)])
    theirs = middle_of([result(5, 120.0), result(8, 100.0), result(9, 240.0)])
    print_comparison({"drain": ours, "drain@abc1234": theirs, "flink": result(10)})
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert ours.per_second == 20
    assert {
        "drain 20 (10 to 30) 60 (50 to 90)",
        "drain drain@abc1234 2.50x 0.50x",
        "drain flink 2.00x 0.60x",
    } <= {*lines}


def test_a_round_that_failed_a_check_is_not_hidden_by_the_median():
    assert not middle_of([result(1, 1.0, wrong=1), result(1, 2.0), result(1, 3.0)]).correct


@pytest.mark.parametrize("most", [90, 2999, 3000, 11_000, 200_000])
def test_the_ceiling_is_found_from_above_or_below(most):
    found = highest_rate(lambda rate: result(rate, p99_ms=200 if rate <= most else 900), 3000, 250)
    assert most / 1.15 <= found.per_second <= most


def test_a_ceiling_stops_at_a_failed_check_and_says_if_no_rate_holds():
    assert not highest_rate(lambda rate: result(rate, p99_ms=1, wrong=rate > 3000), 3000, 250).correct
    with pytest.raises(UserError, match="no rate holds"):
        highest_rate(lambda rate: result(rate, p99_ms=900), 3000, 250)
