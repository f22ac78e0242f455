import os
import random
import subprocess

import psutil
import pytest

from speculapro.backtest import sources
from speculapro.services import redis
from tests.support.stack import SPECULAPRO, eventually, is_running

RULE = """
id: r
features: {n: {entity: customer, agg: count, window: 2h}}
when: features.n == 3 || customer.age_days > 0.5
"""
HEADER = "external_id,occurred_at,customer_external_id,direction,type,amount\n"
USUAL = ("--rules", "r.yaml", "--currency", "GHS")


def rows(count):
    chance = random.Random(1)
    return [
        f"t{n},2026-03-02T{n // 60 % 24:02}:{n % 60:02},c{chance.randrange(40)},in,cash_in,1\n"
        for n in range(count)
    ]


@pytest.mark.parametrize("moved_to", [0, 100, 750, 999], ids=["sorted", "batch edge", "middle", "last"])
def test_the_result_is_the_same_wherever_the_time_order_breaks(backtest, monkeypatch, moved_to):
    lines = rows(1000)
    backtest.write(r_yaml=RULE, r_csv=HEADER + "".join(lines))
    expected = backtest.table("r.csv", *USUAL, "--keep-order")
    lines.insert(moved_to, lines.pop(0))
    backtest.write(r_csv=HEADER + "".join(lines))
    monkeypatch.setattr(sources, "BATCH_RECORDS", 100)
    assert backtest.table("r.csv", *USUAL) == expected
    assert int(expected[-1].split()[1]) > 100


def test_however_long_a_batch_takes_the_private_redis_is_waited_for(backtest, monkeypatch):
    backtest.write(r_yaml=RULE, r_csv=HEADER + "".join(rows(1440)))
    expected = backtest.table("r.csv", *USUAL)
    monkeypatch.setattr(redis, "_TIMEOUT_S", 1e-9)
    assert backtest.table("r.csv", *USUAL) == expected


def test_a_file_name_need_not_be_utf8(backtest):
    backtest.write(r_yaml=RULE, r_csv=HEADER + "".join(rows(100)))
    expected = backtest.table("r.csv", *USUAL)
    renamed = (backtest.directory / "r.csv").rename(backtest.directory / os.fsdecode(b"caf\xe9.csv"))
    assert backtest.table(renamed.name, *USUAL, "--report", "r.html") == expected


@pytest.fixture
def waiting(backtest):
    """A backtest that waits for its input, and its processes: the tallier, then Redis."""
    backtest.write(r_yaml=RULE)
    scratch = backtest.directory / "tmp"
    scratch.mkdir()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        [SPECULAPRO, "backtest", "-", *USUAL], text=True, env=environment, **pipes
    ) as process:
        eventually(lambda: any("Ready" in log.read_text() for log in scratch.rglob("redis.log")))
        family = psutil.Process(process.pid).children(recursive=True)
        yield process, family, scratch
        process.kill()
    eventually(lambda: not any(is_running(member.pid) for member in family))


def test_a_killed_backtest_leaves_no_process_or_file(waiting):
    process, family, scratch = waiting
    process.kill()
    eventually(lambda: not any(is_running(member.pid) for member in family))
    assert len(family) == 2
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("victim", [0, 1], ids=["tallier", "redis"])
def test_losing_the_tallies_is_one_line_and_no_result(waiting, victim):
    process, family, _ = waiting
    family[victim].kill()
    output, errors = process.communicate(HEADER + "".join(rows(1440)), timeout=60)  # enough to fold
    assert (process.returncode, output) == (1, "")
    assert errors.startswith("error: ")
    assert len(errors.splitlines()) == 1
