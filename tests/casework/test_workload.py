"""The counts and the queue's orders equal a recount, whatever was done."""

import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from zoneinfo import ZoneInfo

import psycopg
import pytest

from speculapro.base.errors import Conflict
from speculapro.casework import alert_actions, alerts, case_actions, case_closing, cases, workload
from speculapro.casework.queue import DISPOSITIONS
from speculapro.records.hit import SEVERITIES
from speculapro.workspace import counts
from tests.support.books import hit_on, payment
from tests.support.team import person

AGE = """
UPDATE {table} SET opened_at = opened_at - back, sla_due_at = sla_due_at - back, closed_at = closed_at - back
FROM (SELECT make_interval(mins => %s) AS back) shift WHERE id = %s
"""


async def everything(listing):
    return [each async for each in listing]


def work_at_random(book, chance, by):
    def listed():
        both = alerts.list_alerts(by, alerts.AlertFilter()), cases.list_cases(by, cases.CaseFilter())
        return [book.run(everything(each)) for each in both]

    with psycopg.connect(book.admin_url, autocommit=True) as admin:
        for turn in range(40):
            made = [(f"t-{turn}-{n}", f"c-{chance.randrange(25)}") for n in range(3)]
            book.record(
                *(
                    hit_on(
                        payment(id, chance.randrange(999), customer=who),
                        chance.choice("abc"),
                        chance.choice(SEVERITIES),
                    )
                    for id, who in made
                )
            )
            all_alerts, all_cases = listed()
            alert, finding = chance.choice(all_alerts), chance.choice(DISPOSITIONS)
            deeds = [
                (alert_actions.assign_alert, alert.id, chance.choice(["me", "none"])),
                (alert_actions.close_alert, alert.id, finding, alert.revision),
                (alert_actions.reopen_alert, alert.id),
                (case_actions.open_case, str(alert.id)),
            ]
            for case in chance.sample(all_cases, min(1, len(all_cases))):
                deeds += [
                    (case_closing.close_case, case.id, finding, case.revision),
                    (case_closing.reopen_case, case.id),
                    (case_actions.set_priority, case.id, chance.choice(SEVERITIES)),
                ]
            for deed, *inputs in chance.sample(deeds, 3):
                with suppress(Conflict):
                    book.run(deed(by, *inputs))
            # The first ages put a deadline just behind now, in the present quarter of an hour.
            admin.execute(
                AGE.format(table="alerts"), [chance.choice([240, 241, chance.randrange(60_000)]), alert.id]
            )
            for case in all_cases[turn % 7 :][:1]:
                admin.execute(AGE.format(table="cases"), [chance.choice([0, 0, 3000]), case.id])
            if turn % 9 == 0:
                book.run(counts.fold(book.system))
    return listed()


@pytest.mark.parametrize(("seed", "zone"), [(1, "Asia/Kathmandu"), (2, "America/New_York")])
def test_the_overview_and_the_orders_equal_a_recount(new_book, monkeypatch, seed, zone):
    book = new_book(timezone=zone)
    by = person(book, "esi", "officer")
    all_alerts, all_cases = work_at_random(book, random.Random(seed), by)
    found, today = book.run(workload.workload(by)), datetime.now(UTC).astimezone(ZoneInfo(zone)).date()

    def day(moment):
        return moment and moment.astimezone(ZoneInfo(zone)).date()

    for items, level, counted in (
        (all_alerts, "severity", found.alerts),
        (all_cases, "priority", found.cases),
    ):
        live = [each for each in items if each.status == "open"]
        assert 0 < len(live) < len(items)
        assert (counted.open, counted.overdue) == (len(live), sum(each.overdue for each in live))
        held = Counter((each.assignee or "none", getattr(each, level)) for each in live)
        assert {(who, name): n for who, own in counted.by_assignee.items() for name, n in own.items()} == held
        ages = [(today - day(each.opened_at)).days for each in live]
        assert +Counter(counted.by_age) == Counter(
            next(n for n, most in workload.AGES.items() if age <= most) for age in ages
        )
        for each in counted.days:
            assert each.opened == sum(day(item.opened_at) == each.date for item in items)
            assert each.closed == sum(day(item.closed_at) == each.date for item in items)
    outcomes = Counter(
        f"{each.disposition} {rule}" for each in all_alerts if each.disposition for rule in each.rules
    )
    assert {each.key: each.amount for each in book.run(counts.read(by, "outcomes"))} == outcomes

    for few, rule, status in product((0, 1000), "abz", (None, "open", "closed")):
        monkeypatch.setattr("speculapro.services.postgres.listing.FEW_CANDIDATES", few)
        hit = [each for each in all_alerts if rule in each.rules]
        wanted = {"rule": rule, "status": status}
        assert book.run(everything(alerts.list_alerts(by, alerts.AlertFilter(**wanted)))) == [
            each for each in hit if status in (None, each.status)
        ]
        assert [
            each.id for each in book.run(everything(cases.list_cases(by, cases.CaseFilter(**wanted))))
        ] == [
            each.id
            for each in all_cases
            if status in (None, each.status) and each.id in {one.case for one in hit}
        ]

    for sort, key in {
        "severity": lambda each: (-SEVERITIES.index(each.severity), each.sla_due_at),
        "deadline": lambda each: each.sla_due_at,
        "exposure": lambda each: -each.exposure,
        "newest": lambda each: -each.opened_at.timestamp(),
    }.items():
        listing, pages = alerts.list_alerts(by, alerts.AlertFilter(), sort), []
        while not pages or pages[-1].next:
            pages.append(book.run(listing.page(4, pages[-1].next if pages else None)))
        paged = [each for page in pages for each in page.items]
        assert list(map(key, paged)) == sorted(map(key, all_alerts))
        assert [each["id"] for each in book.rows("alerts", "list", "--sort", sort, "--limit", 3)] == [
            str(each.id) for each in paged[:3]
        ]
    assert f"Alerts: {found.alerts.open} open" in book.cli("overview").stdout
