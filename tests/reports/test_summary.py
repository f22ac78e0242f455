import csv
import random
from collections import Counter
from datetime import timedelta
from decimal import Decimal

import psycopg
from lxml import html

from tests.support.books import START, hit_on, payment
from tests.workspace.party_records import store

PERIOD = ("--since", "2026-03-03", "--until", "2026-03-06")
DISPOSITIONS = ("true_positive", "false_positive", "inconclusive", "duplicate")


def figures(book, *period):
    return {
        (it["section"], it["item"], it["measure"]): it["value"]
        for it in book.rows("reports", "summary", *period)
    }


def test_volumes_are_of_payments_as_they_stand_by_the_local_day(new_book):
    book = new_book(timezone="Africa/Nairobi")
    store(book, payment("a", 100_00, minutes=419), payment("b", 30_00, minutes=420, status="pending"))
    store(
        book,
        payment("c", 7_00, direction="out", type="cash_out"),
        payment("d", 9_00),
        payment("e", minutes=9999),
    )
    store(
        book,
        payment("b", 50_00, minutes=9000, original_amount=Decimal(50)),
        payment("d", 9_00, minutes=1, status="failed"),
    )
    found = figures(book, *PERIOD)
    assert [found["totals", "all", it] for it in ("payments", "money_in", "money_out")] == [
        3,
        "150.00",
        "7.00",
    ]
    assert [found["days", f"2026-03-0{n}", "money_in"] for n in (3, 4, 5)] == ["100.00", "50.00", "0.00"]
    assert found["volumes", "in cash_in, failed", "amount"] == "9.00"


def test_alerts_dispositions_deadlines_and_workload_equal_a_recount(book):
    chance, expected = random.Random(1), Counter()
    since, until = START.replace(hour=0), START.replace(hour=0) + timedelta(3)
    with psycopg.connect(book.admin_url, autocommit=True) as conn:
        for n in range(80):
            rules, record = chance.sample("abc", chance.randint(1, 2)), payment(f"t-{n}", customer=f"c-{n}")
            book.record(*(hit_on(record, rule) for rule in rules))
            opened = since + timedelta(hours=chance.randint(-40, 90))
            closed, due = (opened + timedelta(hours=chance.randint(1, 60)) for _ in range(2))
            outcome, person = chance.choice((*DISPOSITIONS, None)), chance.choice(("ama", "kofi"))
            conn.execute(
                "UPDATE alerts SET opened_at = %s, sla_due_at = %s, closed_at = %s, disposition = %s,"
                " closed_by = %s, status = %s WHERE workspace_id = %s AND subject = %s",
                [
                    *(opened, due, outcome and closed, outcome, outcome and person),
                    *("closed" if outcome else "open", book.workspace.id, record.customer),
                ],
            )
            is_closed = bool(outcome) and since <= closed < until
            is_open = opened < until and not (outcome and closed < until)
            expected["totals", "all", "alerts_opened"] += since <= opened < until
            expected["totals", "all", "alerts_closed"] += is_closed
            expected["totals", "all", "alerts_open_at_end"] += is_open
            expected["workload", person, "alerts_closed"] += is_closed
            expected["deadlines", "alerts, medium", "missed" if due < closed else "met"] += is_closed
            expected["deadlines", "alerts, medium", "overdue_at_end"] += is_open and due < until
            for rule in rules:
                expected["rules", rule, "alerts_opened"] += since <= opened < until
                expected["rules", rule, outcome or "duplicate"] += is_closed
    found = figures(book, *PERIOD)
    assert {key: found[key] for key in expected} == expected
    decided = sum(expected["rules", "a", each] for each in DISPOSITIONS[:3])
    assert found["rules", "a", "false_positive_rate"] == round(
        expected["rules", "a", "false_positive"] / decided, 4
    )


def test_it_is_one_page_with_charts_or_csv_and_what_people_typed_stays_text(book):
    rule = book.file("rule.yaml", "{id: quiet, when: 'false'}")
    book.cli("rules", "apply", rule, "--deploy", "--reason", "=<script>x</script>")
    book.record(hit_on(payment()))
    for name in ("out.html", "out.csv"):
        book.cli("reports", "summary", "--since", "2d", "--out", book.directory / name)
    page = html.parse(book.directory / "out.html")
    assert len(page.findall(".//svg")) == 3 and page.findall(".//rect")
    assert not page.xpath("//script | //*[@src or @href]") and "=<script>" in page.getroot().text_content()
    with (book.directory / "out.csv").open() as file:
        rows = [tuple(row) for row in csv.reader(file)]
    assert {("rules", "quiet", "hits", "0"), ("rules", "r", "hits", "1")} <= set(rows)
    assert {row[3] for row in rows if row[2] == "reason"} == {"'=<script>x</script>"}
    assert "Rule changes" in book.cli("reports", "summary", "--since", "2d").stdout
