"""The tuning page's figures equal a plain recount of AMLSim, and so does a backtest of its rules."""

import csv
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/how-to/tuning.md").read_text()
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def amlsim(test_data):
    with (test_data / "amlsim" / "nodes.csv").open() as file:
        bad = {row["nodeid"] for row in csv.DictReader(file) if row["isFraud"] == "1"}
    with (test_data / "amlsim" / "transactions.csv").open() as file:
        header, *rows = csv.reader(file)
    return header, rows, bad


def fan_ins(rows, days, small=float("inf")):
    """Each transfer under `small`, with the number of senders that its receiver has had in the window."""
    last_paid, found = defaultdict(dict), []
    for sender, receiver, amount, day in rows:
        if sender != receiver and float(amount) < small:
            last_paid[receiver][sender] = int(day)
            found.append((sender, receiver, sum(at > int(day) - days for at in last_paid[receiver].values())))
    return found


def recount(rows, bad):
    """The lines of the page's two runs."""
    bad = bad & {account for row in rows for account in row[:2]}

    def line(name, hits):
        flagged, caught = len(set(hits)), len(set(hits) & bad)
        shares = f"{caught / flagged:.1%} {caught / len(bad):.1%}"
        return f"{name} {len(hits)} {flagged} 0 {flagged} {caught} {shares}"

    weekly = fan_ins(rows, 7)
    busy = {least: [receiver for _, receiver, n in weekly if n >= least] for least in (2, 3, 5, 8, 15)}
    small = {limit: [row for row in fan_ins(rows, 120, limit) if row[2] >= 2] for limit in (4, 10, 110, 150)}
    collectors = {limit: [receiver for _, receiver, _ in hits] for limit, hits in small.items()}
    feeders = [sender for sender, _, _ in small[10]]
    return [
        line("custom.fan_in", busy[5]),
        *(line(f"{least}{' (now)' * (least == 5)}", hits) for least, hits in busy.items()),
        line("custom.collector", collectors[10]),
        line("custom.feeder", feeders),
        line("all that alert", collectors[10] + feeders),
        *(line(f"{limit}.0{' (now)' * (limit == 10)}", hits) for limit, hits in collectors.items()),
    ]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def figures(lines):
    """As far as recall."""
    return [" ".join(line.rpartition("%")[0].split()) + "%" for line in lines if "%" in line]


def test_the_pages_figures_equal_a_recount(amlsim):
    _, rows, bad = amlsim
    assert figures("".join(blocks("text")).splitlines()) == recount(rows, bad)


def test_the_pages_commands_equal_a_recount_on_a_tenth_of_the_receivers(amlsim, backtest, test_data):
    header, rows, bad = amlsim
    rows = [row for row in rows if row[1].endswith("9")]
    folder = backtest.directory / "amlsim"
    folder.mkdir()
    (folder / "transactions.csv").write_text("".join(",".join(row) + "\n" for row in [header, *rows]))
    (folder / "nodes.csv").symlink_to(test_data / "amlsim" / "nodes.csv")
    (backtest.directory / "config").symlink_to(ROOT / "config")
    first, second = blocks("yaml")
    backtest.write(first_yaml=first, second_yaml=second)
    printed = [line for text in blocks("sh") for line in backtest.table(*text.replace("\\", "").split()[2:])]
    assert figures(printed) == recount(rows, bad)
