import asyncio
import random
from collections import defaultdict
from decimal import Decimal
from uuid import uuid4

import psycopg
import pytest

from speculapro.base.errors import Conflict
from speculapro.casework import alert_actions, case_actions, case_closing
from speculapro.casework import alerts as queue
from speculapro.casework.record import Recorded, record_hits
from speculapro.records.hit import SEVERITIES
from tests.support.books import hit_on, payment
from tests.support.database import as_dba
from tests.support.plans import explaining, rows_read

CASE_FOR_EACH = """
INSERT INTO cases (workspace_id, id, subject_type, subject, subject_name, priority, sla_due_at)
SELECT workspace_id, id, subject_type, subject, subject_name, severity, now()
FROM alerts WHERE workspace_id = %s
"""
FORGET_STATISTICS = """
DELETE FROM pg_statistic WHERE starelid::regclass::text IN ('alerts', 'cases', 'hits');
UPDATE pg_class SET reltuples = -1, relpages = 0 WHERE relname ~ '^(alerts|cases|hits)'
"""


def test_hits_merge_into_one_alert_that_counts_each_transaction_once(book):
    first, second = payment("t-1", 100_10), payment("t-2", 50_00)
    assert book.record(hit_on(first, "b", "low"), hit_on(first, "a", "high")) == Recorded(hits=2, alerts=1)
    assert book.record(hit_on(first, "c"), hit_on(second, "a")) == Recorded(hits=2, alerts=0)
    book.record(hit_on(payment("t-2", 1, direction="out"), "a"))

    [alert] = book.rows("alerts", "list")
    assert (alert["hit_count"], alert["exposure"]) == (5, "150.11")
    assert (alert["severity"], alert["rules"], alert["status"]) == ("high", ["a", "b", "c"], "open")
    assert {hit["alert"] for hit in book.rows("hits", "list")} == {alert["id"]}


def test_a_replayed_hit_changes_nothing_even_after_its_alert_was_closed(book):
    hit = hit_on(payment())
    assert book.record(hit, hit) == Recorded(hits=1, alerts=1)
    [alert] = book.rows("alerts", "list")
    assert book.record(hit) == Recorded()
    assert book.rows("alerts", "list") == [alert]

    book.cli("alerts", "close", alert["id"], "--disposition", "false_positive", "--reason", "salary")
    assert book.record(hit) == Recorded()
    assert book.record(hit_on(payment(), "another")) == Recorded(hits=1, alerts=1)
    found = [(each["status"], each["exposure"]) for each in book.rows("alerts", "list")]
    assert found == [("closed", "100.00"), ("open", "100.00")]


def test_quiet_hits_are_recorded_and_raise_nothing(book):
    kinds = [{"shadow": True}, {"suppression": uuid4()}]
    kinds += [{"action": action} for action in ("tag", "score_only", "allow")]
    assert book.record(*(hit_on(payment(), f"r{n}", **kind) for n, kind in enumerate(kinds))) == Recorded(
        5, 0
    )
    assert book.rows("alerts", "list") == []
    assert [hit["alert"] for hit in book.rows("hits", "list")] == [None] * 5

    book.record(hit_on(payment(), "loud", action="review"), hit_on(payment(), "louder", action="block"))
    assert [(each["hit_count"], each["exposure"]) for each in book.rows("alerts", "list")] == [(2, "100.00")]


def test_the_subject_follows_the_scope_and_falls_back_to_the_customer(book):
    scopes = ("customer", "account", "counterparty", "transaction")
    book.deploy("\n---\n".join(f"id: {scope}\nscope: {scope}\nwhen: txn.amount > 0.0" for scope in scopes))
    shop = book.counterparty("0240000089", name="Shop")
    book.evaluate(payment("t-1", account="same", customer="same", counterparty=shop), payment("t-2"))
    found = {(a["subject_type"], a["subject_name"]): a["rules"] for a in book.rows("alerts", "list")}
    assert found == {
        ("customer", "same"): ["customer", "transaction"],
        ("account", "same"): ["account"],
        ("counterparty", "0240000089"): ["counterparty"],
        ("customer", "c-1"): sorted(scopes),
    }


def test_values_come_back_exactly_as_they_were_read(book):
    features = {"sum": 5.0, "count": 5, "huge": 1e16, "avg": 1 / 3}
    inputs = {"nul": "a\0b", "path": "\\u0000", "mixed": "\\\0", "never": None, "name": "Ɔsɛe 😀"}
    book.record(hit_on(payment(), features=features, inputs=inputs))
    [hit] = book.rows("hits", "list")
    assert repr(hit["features"]) == repr(features)
    assert hit["inputs"] == inputs | {"nul": "a\ufffdb", "mixed": "\\\ufffd"}


def test_exposure_is_exact_past_64_bits(book):
    book.record(hit_on(payment("t", 1)))
    book.run(
        book.system.execute(
            "UPDATE alerts SET exposure_minor = 1e19 + 1 WHERE workspace_id = %s", [book.workspace.id]
        )
    )
    book.record(hit_on(payment("u", 10**15)))
    assert book.rows("alerts", "list")[0]["exposure"] == "100010000000000000.01"


def test_a_batch_that_fails_leaves_nothing(book):
    async def failing():
        async with book.system.transaction():
            await record_hits(book.system, book.workspace, [hit_on(payment())])
            raise TimeoutError

    with pytest.raises(TimeoutError):
        book.run(failing())
    assert book.record(hit_on(payment())) == Recorded(hits=1, alerts=1)


def close(book, by, what):
    if what == "alert":
        [alert] = book.rows("alerts", "list")
        return alert_actions.close_alert(by, alert["id"], "false_positive")
    case = book.cli("cases", "open", "--customer", "c-1").stdout
    return case_closing.close_case(by, case, "false_positive")


@pytest.mark.parametrize("what", ["alert", "case"])
@pytest.mark.parametrize(
    ("first", "expected"), [("batch", [("closed", 2)]), ("close", [("closed", 1), ("open", 1)])]
)
def test_closing_in_the_middle_of_a_batch_loses_no_hit(book, what, first, expected):
    book.record(hit_on(payment("t-1")))
    worker, analyst = book.connect("speculapro_system"), book.by()
    steps = [
        (worker, book.commit(worker, [hit_on(payment("t-2"))])),
        (analyst.conn, close(book, analyst, what)),
    ]
    (leader, leading), (follower, following) = steps if first == "batch" else reversed(steps)

    async def overlap():
        async with leader.transaction():
            await leading
            waiting = asyncio.create_task(following)
            await book.until_blocked(follower)
        await waiting

    book.run(overlap())
    alerts = book.rows("alerts", "list")
    assert [(alert["status"], alert["hit_count"]) for alert in alerts] == expected
    assert not any(alert["case"] for alert in alerts if alert["status"] == "open")


@pytest.mark.parametrize("seed", range(3))
def test_racing_workers_and_analysts_keep_every_alert_equal_to_a_recount_of_its_hits(book, seed):
    rng = random.Random(seed)
    records = [payment(f"t-{n}", rng.randrange(10**6), customer=f"c-{n % 7}") for n in range(120)]
    hits = [
        hit_on(record, rule, rng.choice(SEVERITIES), shadow=rule == "c")
        for record in records
        for rule in "abc"
    ]
    # Each hit is sent twice, as if by a worker that wakes after losing its partitions.
    sent = rng.sample(hits * 2, len(hits) * 2)
    batches = [sent[start : start + 15] for start in range(0, len(sent), 15)]

    async def work(conn):
        return [await book.commit(conn, batches.pop()) for _ in iter(lambda: bool(batches), False)]

    async def triage(by):
        while batches:
            subject = f"c-{rng.randrange(7)}"
            wanted = queue.AlertFilter(subject=subject, status="open")
            for alert in [each async for each in queue.list_alerts(by, wanted)]:
                try:
                    if rng.random() < 0.3:
                        await alert_actions.close_alert(by, alert.id, "duplicate")
                    elif alert.case:
                        await case_closing.close_case(by, alert.case, "duplicate")
                    else:
                        await case_actions.open_case(by, alert.id, priority="low")
                except Conflict as error:
                    assert "already" in str(error)  # the other analyst got there first
        return []

    tasks = [work(book.connect("speculapro_system")) for _ in range(4)]
    tasks += [triage(book.by()) for _ in range(2)]

    async def race():
        return [recorded for results in await asyncio.gather(*tasks) for recorded in results]

    recorded, alerts, by_alert = book.run(race()), book.rows("alerts", "list"), defaultdict(list)
    for hit in book.rows("hits", "list", "--no-shadow"):
        by_alert[hit["alert"]].append(hit)
    assert sum(each.hits for each in recorded) == len(hits)
    assert sum(each.alerts for each in recorded) == len(alerts) == len(by_alert)
    assert sum(alert["hit_count"] for alert in alerts) == 240
    open_cases = {case["subject"]: case["id"] for case in book.rows("cases", "list", "--status", "open")}
    for alert in alerts:
        own = by_alert[alert["id"]]
        assert {hit["subject"] for hit in own} == {alert["subject"]}
        assert alert["hit_count"] == len(own)
        assert alert["rules"] == sorted({hit["rule"] for hit in own})
        assert alert["severity"] == max((hit["severity"] for hit in own), key=SEVERITIES.index)
        assert Decimal(alert["exposure"]) == sum(
            {hit["external_id"]: Decimal(hit["amount"]) for hit in own}.values()
        )
        if alert["status"] == "open":
            assert alert["case"] == open_cases.get(alert["subject"])


@pytest.mark.parametrize("analysed", ["never", "with a neighbour"])
def test_recording_reads_few_rows_in_a_workspace_that_is_newer_than_the_statistics(new_book, analysed):
    def hits(name, count):
        return [hit_on(payment(f"{name}-{n}", customer=f"c-{n}")) for n in range(count)]

    neighbour, book = new_book(), new_book()
    with psycopg.connect(book.admin_url, autocommit=True) as admin:
        if analysed == "never":
            as_dba(book.admin_url, FORGET_STATISTICS)
        else:
            neighbour.record(*hits("n", 1000))
            admin.execute(CASE_FOR_EACH, [neighbour.workspace.id])
            admin.execute("ANALYZE alerts, cases, hits")
        book.record(*hits("t", 1000))
        admin.execute(CASE_FOR_EACH, [book.workspace.id])
    with explaining(book.system) as plans:
        book.record(*hits("u", 200))
    assert 0 < max(map(rows_read, plans)) <= 2000, max(plans, key=rows_read)
