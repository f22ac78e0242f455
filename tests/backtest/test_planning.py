"""The figures that a team plans from."""

import csv
import json
import random
import re
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import pytest

from speculapro.backtest.activity import MONTH_DAYS, Activity
from tests.support.books import payment

HEADER = "external_id,occurred_at,customer_external_id,direction,type,amount,bad\n"
RULES = """\
id: large
params: {least: 900.0, hours: {from: 0}}
when: txn.amount >= params.least && txn.hour >= params.hours.from
---
id: small
when: txn.amount < 50.0
"""
USUAL = ("r.csv", "--rules", "r.yaml", "--currency", "GHS")
DAY_MINUTES = 24 * 60


def test_workload_sweeps_and_missed_cases_equal_a_recount(backtest):
    chance, zone = random.Random(7), ZoneInfo("Asia/Tokyo")
    start = datetime(2026, 3, 1, tzinfo=zone)
    times = sorted(start + timedelta(minutes=chance.randrange(40 * DAY_MINUTES)) for _ in range(900))
    rows = [
        (f"t{n}", at, f"c{chance.randrange(25)}", n * 37 % 1000 + 1, n % 20 == 0)
        for n, at in enumerate(times)
    ]
    lines = (
        f"{id},{at.astimezone(UTC).isoformat()},{who},in,cash_in,{sum},{bad}\n"
        for id, at, who, sum, bad in rows
    )
    backtest.write(r_yaml=RULES, r_csv=HEADER + "".join(lines))
    found = backtest.summary(
        *(
            *USUAL,
            "--timezone",
            zone.key,
            "--until",
            "2026-03-31",
            "--label",
            "bad",
            "--missed",
            "missed.csv",
        ),
        *("--sweep", "large.least=500,900", "--sweep", "large.hours.from=0,20", "--together"),
    )

    rows = [row for row in rows if row[1].date() < date(2026, 3, 31)]
    alerts = {(who, at.date()) for _, at, who, amount, _ in rows if not 50 <= amount < 900}
    subjects, total = len({who for who, _ in alerts}), found["total"]
    assert (found["transactions"], found["period"]["last"]) == (len(rows), "2026-03-30")
    assert (total["alerts"], total["per_1000"], total["workload"]) == (subjects, subjects * 40, len(alerts))
    assert total["rate"] == pytest.approx(1000 * len(alerts) / 25 / (30 / MONTH_DAYS), abs=0.01)
    assert found["workload"]["on_busiest_day"] == max(Counter(day for _, day in alerts).values())
    assert [(line["name"], line["workload"], line["is_current"]) for line in found["sweeps"][0]["lines"]] == [
        (
            f"{least}.0, {hour}",
            len({(who, at.date()) for _, at, who, amount, _ in rows if amount >= least and at.hour >= hour}),
            (least, hour) == (900, 0),
        )
        for least, hour in product((500, 900), (0, 20))
    ]
    missed = sorted(
        ((amount, id) for id, _, _, amount, bad in rows if bad and 50 <= amount < 900), reverse=True
    )
    with (backtest.directory / "missed.csv").open() as file:
        assert [(float(row["amount"]), row["external_id"]) for row in csv.DictReader(file)] == missed
    assert found["scoring"]["missed"] == len(missed) > 10


def test_the_terminal_and_the_report_lead_with_findings(backtest):
    backtest.write(
        r_yaml="id: r\nfeatures: {mean: {entity: customer, agg: avg, window: 7d}}\n"
        "when: features.mean > 30.0 && customer.age_days > 0.5",
        r_csv=HEADER
        + "t1,2026-03-02T09:00,ama,out,transfer,50,0\nt1,2026-03-02T09:00,esi,in,transfer,50,0\n"
        + "t2,2026-03-03T17:00,ama,in,cash_in,25,0\nt3,2026-03-04T09:00,ama,in,cash_in,25,0\n"
        + "t4,2026-03-04T09:00,<kofi>,in,cash_in,7,1\n",
        p_csv="customer_external_id,name\nama,Test Trader\n",
    )
    arguments = (*USUAL, "--parties", "p.csv", "--label", "bad")
    printed = " ".join(backtest.lines(*arguments, "--report", "out.html"))
    assert (
        "RECALL PER_1000 WORKLOAD RATE r 2 1 0 2 0 0.0% 0.0% 333 2 6,764 Payments: 4. Customers: 3."
        in printed
    )
    assert "Missed 1 of the 1 labelled transactions" in printed and "<kofi> t4" in printed
    page = (backtest.directory / "out.html").read_text()
    assert re.findall('<section id="(rules|subjects|missed|features)"', page) == [
        "rules",
        "subjects",
        "missed",
        "features",
    ]
    for expected in ("<b>4</b>payments", "age_days = <b>1.33</b>", "ama Test Trader", "&lt;kofi&gt;"):
        assert expected in page
    assert {hit["party_name"] for hit in backtest.hits(*arguments)} == {"Test Trader"}


def test_wallets_lists_and_labels_match_in_any_spelling(backtest):
    backtest.write(
        r_yaml="id: r\nwhen: customer.external_id in lists.watched",
        r_csv=HEADER + "t1,2026-03-02,0240000056,in,cash_in,5,\nt2,2026-03-02,233240000056,in,cash_in,5,\n",
        w_txt="024 000 0056\n",
        l_csv="wallet,bad\n0240000056,1\n",
    )
    options = (
        "--wallets",
        "--country",
        "GH",
        "--list",
        "watched=w.txt",
        "--labels",
        "l.csv",
        "--label",
        "bad",
    )
    total = backtest.summary(*USUAL, *options)["total"]
    assert (total["hits"], total["alerts"], total["recall"]) == (2, 1, 1)
    assert "--wallets" in backtest.run(*USUAL, "--country", "GH").stderr


def test_an_update_is_work_on_its_own_day_and_records_that_fit_nothing_are_counted(backtest):
    backtest.write(
        r_yaml=RULES,
        r_csv=HEADER.replace("bad", "status,reverses")
        + "a,2026-03-01,ama,out,card,1,pending,\n"
        + "a,2026-03-03,ama,out,card,950,completed,\n"
        + "b,2026-03-03,ama,out,card,990,completed,\n"
        + "c,2026-03-04,ama,in,card,70,reversal,nobodys\n"
        + "b,2026-03-06,ama,out,card,990,failed,\n"
        + "b,2026-03-05,ama,out,card,80,completed,\n",
    )
    result = backtest.attempt(*USUAL, "--summary", "s.json", "--report", "r.html", "--alert-budget", "5")
    found = json.loads((backtest.directory / "s.json").read_text())
    assert (found["payments"], found["unknown_reversals"], found["conflicts"]) == (3, 1, 1)
    assert (found["lines"][0]["hits"], found["lines"][0]["workload"]) == (2, 1)
    assert result.exception.exit_code == 1 and "Reversals that undid nothing" in result.stderr
    assert "exposure 1,940.00" in (backtest.directory / "r.html").read_text()


def test_a_payment_counts_once_with_its_other_side_and_its_updates():
    activity = Activity(ZoneInfo("UTC"))
    activity.add([payment("a", direction="out"), payment("b"), payment("b", update=1)])
    activity.add([payment("a", customer="c-2"), payment("c", direction="internal")])
    assert (activity.transactions, activity.payments) == (4, 3)


def test_customers_count_only_in_the_months_when_they_are_active():
    activity = Activity(ZoneInfo("UTC"))
    months = [range(10), range(100), range(90, 100)]
    for month, customers in enumerate(months):
        days = (30 * month, 30 * month + 29)
        activity.add(
            [payment(customer=f"c{n}", minutes=day * DAY_MINUTES) for n in customers for day in days]
        )
    period = activity.period()
    assert (period.days, period.customers) == (90, 100)
    assert period.customer_months == pytest.approx(120 * 30 / MONTH_DAYS)
    assert activity.period(period.first + timedelta(60)).customers == 10
