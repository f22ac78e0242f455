import os
import random
import subprocess

import psutil
import pytest

from speculapro.backtest import sources, tallier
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


def test_the_result_is_the_same_on_any_number_of_cores(backtest, monkeypatch):
    backtest.write(r_yaml=RULE, r_csv=HEADER + "".join(rows(1440)))
    monkeypatch.setattr(sources, "BATCH_RECORDS", 100)
    tables = []
    for shares in (1, 5):
        monkeypatch.setattr(tallier, "usual_shares", lambda shares=shares: shares)
        tables.append(backtest.table("r.csv", *USUAL))
    assert tables[0] == tables[1]
    assert int(tables[0][-1].split()[1]) > 100


def test_a_file_name_need_not_be_utf8(backtest):
    backtest.write(r_yaml=RULE, r_csv=HEADER + "".join(rows(100)))
    expected = backtest.table("r.csv", *USUAL)
    renamed = (backtest.directory / "r.csv").rename(backtest.directory / os.fsdecode(b"caf\xe9.csv"))
    assert backtest.table(renamed.name, *USUAL, "--report", "r.html") == expected


@pytest.fixture
def waiting(backtest):
    """A backtest that waits for its input, and its processes: the reader, then the talliers."""
    backtest.write(r_yaml=RULE)
    scratch = backtest.directory / "tmp"
    scratch.mkdir()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        [SPECULAPRO, "backtest", "-", *USUAL], text=True, env=environment, **pipes
    ) as process:
        parent = psutil.Process(process.pid)
        eventually(lambda: len(parent.children()) == 1 + tallier.usual_shares())
        family = sorted(parent.children(), key=lambda each: (each.create_time(), each.pid))
        yield process, family, scratch
        process.kill()
    eventually(lambda: not any(is_running(member.pid) for member in family))


def test_a_killed_backtest_leaves_no_process_or_file(waiting):
    process, family, scratch = waiting
    process.kill()
    eventually(lambda: not any(is_running(member.pid) for member in family))
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("victim", [0, 1], ids=["reader", "tallier"])
def test_losing_a_process_is_one_line_and_no_result(waiting, victim):
    process, family, _ = waiting
    family[victim].kill()
    output, errors = process.communicate(HEADER + "".join(rows(1440)), timeout=60)
    assert (process.returncode, output) == (1, "")
    assert errors.startswith("error: ")
    assert len(errors.splitlines()) == 1
