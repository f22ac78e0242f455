import http.server
import threading
from datetime import timedelta

import pytest

from speculapro.base.errors import Invalid
from speculapro.detection.findings import new_hits
from speculapro.detection.timetable import Stretch
from speculapro.engine.setup import Setup
from speculapro.rules.definition import RunningRule
from speculapro.rules.files import load_draft
from speculapro.rules.query import Limits
from speculapro.workspace.parties.book import Designation, Details
from tests.detection.graphs import EVERYTHING, HOUR, START, edges, rule, search_of, searched, side
from tests.records.samples import workspace

STEPS = edges("ab", "ac", "ad", "bc")
RECORDS = [side(edge) for edge in STEPS]
ABOUT_A = "SELECT 'customer' AS subject_type, 'a' AS subject"


def test_a_query_reads_payments_as_they_stand_in_the_workspaces_time_and_currency():
    within = workspace(timezone="Asia/Kuwait", currency="KWD", exponent=3)
    ended = Designation("sanctioned", ends_at=START)
    parties = [("customer", "a", None, Details(segment="agent", designations=[Designation("pep"), ended]))]
    records = [
        side(STEPS[0], within=within, amount="0.101", attributes={"fee": "1.5"}),
        side(STEPS[0], "in", within, amount="0.101"),
        side(STEPS[1], within=within, amount="0.302"),
        side(STEPS[1], within=within, amount="0.100", status="reversal", external_id="r", reverses="t1"),
        side(STEPS[2], within=within, status="failed"),
        side(STEPS[3], within=within, direction="event", type="sim_swap", amount=..., counterparty=...),
    ]
    sql = """
        SELECT 'customer' AS subject_type, customer AS Subject, list(external_id) AS external_ids,
            sum(amount) AS total, min(hour(occurred_at)) AS hour,
            sum((t.attributes ->> 'fee')::DOUBLE) AS fees,
            any_value(designations) AS designations, (SELECT list(type) FROM events) AS events,
            current_date AS day, now() - lookback_start() AS span, 0 / 0 AS odd,
            age(DATE '2000-02-15') AS age, age(now(), lookback_start()) AS gap, localtime AS rule_result
        FROM transactions t JOIN parties ON kind = 'customer' AND ref = customer
        WHERE segment IN $segments GROUP BY customer; -- a comment
    """
    [found] = searched(records, parties, within, sql=sql, params={"segments": ["agent"], "other": 1}).findings
    assert [(each.external_id, each.direction) for each in found.records] == [("t0", "out"), ("t1", "out")]
    assert found.evidence == {
        "total": 0.303,
        "hour": 3,
        "fees": 1.5,
        "designations": ["pep"],
        "events": ["sim_swap"],
        "day": "2026-02-15",
        "span": "100 days",
        "odd": "NaN",
        "age": "26 years",
        "gap": "3 months 8 days",
        "rule_result": "19:00:00",
    }


def test_what_makes_a_row_the_same_finding():
    moments = [START + n * HOUR for n in range(6)]
    with search_of(RECORDS) as search:

        def hits(columns):
            sql = f"{ABOUT_A}, count(*) AS n {columns} FROM transactions WHERE customer = 'a' HAVING n > 0"
            running, known = RunningRule(rule(sql=sql, lookback="90m"), 1), set()
            parts = search.run(running.rule, [Stretch(START, moments)])
            found = [
                hit for part in parts for hit in new_hits(Setup(workspace()), running, part.findings, known)
            ]
            return [hit.inputs["n"] for hit in found]

        assert hits("") == [1]
        assert hits(", list(external_id) AS external_ids") == [1, 2, 2]  # and not when it only shrinks
        assert hits(", list(external_id) AS external_ids, hour(now()) // 3 AS key") == [1, 1]
        assert hits(", list(external_id) AS external_ids, NULL AS key") == [1, 2, 2]


def test_a_record_on_the_line_between_two_lookbacks_is_in_one():
    sql = f"{ABOUT_A}, hour(now()) AS key, list(external_id) AS ids FROM transactions"
    with search_of(RECORDS) as search:
        parts = search.run(rule(sql=sql, lookback="1h"), [Stretch(START, [START, START + HOUR])])
        assert [each.evidence["ids"] for part in parts for each in part.findings] == [["t0"], ["t1"]]


def test_a_wallet_is_one_subject_whichever_part_it_plays():
    ghana = workspace(wallets=True, country="GH")
    records = [
        side(edge, within=ghana, customer_external_id=own, counterparty={"identifier": other})
        for edge, own, other in zip(STEPS, ("0240000001", "0240000002"), ("0240000002", "shop"), strict=False)
    ]
    sql = """SELECT 'counterparty' AS subject_type, counterparty AS subject FROM transactions
        UNION ALL SELECT 'account', '024 000 0001'"""
    assert {
        (it.subject_type, it.subject_name) for it in searched(records, within=ghana, sql=sql).findings
    } == {
        ("customer", "+233240000001"),
        ("customer", "+233240000002"),
        ("counterparty", "shop"),
    }


@pytest.mark.slow
def test_a_query_reaches_no_file_and_no_address(tmp_path):
    (secret := tmp_path / "secret.csv").write_text("subject_type,subject\ncustomer,x\n")
    asked = []

    class Server(http.server.BaseHTTPRequestHandler):
        def handle(self):
            asked.append(self.client_address)

    with http.server.HTTPServer(("127.0.0.1", 0), Server) as server, search_of(RECORDS) as search:
        threading.Thread(target=server.serve_forever).start()
        try:
            for sql in (
                f"FROM '{secret}'",
                f"{ABOUT_A}, content FROM read_text('{secret}')",
                f"{ABOUT_A}, file FROM glob('{tmp_path}/*')",
                f"FROM read_csv('http://127.0.0.1:{server.server_port}/a.csv')",
                f"COPY transactions TO '{tmp_path}/out.csv'",
                f"SET enable_external_access = true; FROM '{secret}'",
                f"ATTACH '{tmp_path}/out.db'",
            ):
                [part] = search.run(rule(sql=sql), [EVERYTHING])
                assert ("no file or address" in part.error or "one query" in part.error) and not part.findings
        finally:
            server.shutdown()
    assert (asked, list(tmp_path.iterdir())) == ([], [secret])


@pytest.mark.slow
def test_a_query_that_fails_says_why_and_harms_no_other():
    limits = Limits(time_s=2, memory_mb=128)
    with search_of(RECORDS, limits=limits) as search:
        for sql, reason in (
            (f"{ABOUT_A} FROM range(1000000000000) HAVING sum(hash(range)) > 0", "time limit of 2 s"),
            (f"{ABOUT_A}, len(list(repeat('x', 1000) || range)) AS n FROM range(100000000)", "128 MB"),
            (f"{ABOUT_A}, length(repeat('x', 4000000000) || customer) AS n FROM transactions", "128 MB"),
            (f"{ABOUT_A} FROM range(10001)", "more than 10,000 rows"),
            (f"{ABOUT_A}, repeat('x', 10001) AS long", "over 10,000 characters"),
            (f"{ABOUT_A}, repeat('1', 5000)::JSON AS long", "a number too long"),
            (f"{ABOUT_A}, ['nope'] AS external_ids", "'nope', which is no record's"),
            (f"{ABOUT_A}, customer::INTEGER AS n FROM transactions", "Conversion Error"),
            ("SELECT 'wallet' AS subject_type, 'a' AS subject", "must be one of customer"),
            ("SELECT 'account' AS subject_type, account AS subject FROM transactions", "subject is null"),
            ("SELECT 'counterparty' AS subject_type, 'b' AS subject", "select the column counterparty"),
        ):
            [part] = search.run(rule(sql=sql), [EVERYTHING])
            assert reason in part.error
        [part] = search.run(rule(sql=ABOUT_A), [EVERYTHING])
        assert [each.subject for each in part.findings] == ["a"]


HEAD = "id: r\nschedule: 1h\nlookback: 7d\n"
CYCLE = "pattern: {shape: cycle}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD, "draft:2: a scheduled rule needs one of pattern and sql"),
        (f"{HEAD}{CYCLE}\nwhen: 'true'", "draft:5: a scheduled rule has pattern or sql in place of when"),
        (f"id: r\nlookback: 7d\n{CYCLE}", "add schedule"),
        (f"id: r\nschedule: 1h\n{CYCLE}", "lookback is missing"),
        (f"id: r\nschedule: hourly\nlookback: 7d\n{CYCLE}", "not a span of time"),
        (f"id: r\nschedule: 0 25 * * *\nlookback: 7d\n{CYCLE}", "not a cron line .* bad hour"),
        (f"id: r\nschedule: 0 0 31 2 *\nlookback: 7d\n{CYCLE}", "not a cron line"),
        (f"id: r\nschedule: 1h\nlookback: 401d\n{CYCLE}", "longer than 400d"),
        (f"{HEAD}{CYCLE}\nrealtime: true", "not in a decision"),
        (f"{HEAD}{CYCLE}\nevents: [sim_swap]", "events"),
        (f"{HEAD}{CYCLE}\nstatuses: [failed]", "only completed and pending"),
        (HEAD + "pattern: {shape: ring}", "one of cycle, chain"),
        (HEAD + "pattern: {shape: cycle, min_in: 3}", "a cycle has no 'min_in'"),
        (HEAD + "pattern: {shape: cycle, within: 8d}", "longer than the lookback"),
        (HEAD + "pattern: {shape: cycle, keeps: 80}", "a share over 0 and up to 1"),
        (HEAD + "pattern: {shape: cycle, min_amount: '1,000'}", "without commas"),
        (HEAD + "pattern: {shape: cycle, min_hops: 5, max_hops: 4}", "min_hops is over max_hops"),
        (HEAD + "pattern: {shape: cycle, keeps: params.share}", "no params.share"),
        (HEAD + "sql: SELECT custmer FROM transactions", 'draft:4: sql: .*"custmer" not found'),
        (HEAD + "sql: SELECT customer FROM transactions", "no column subject_type"),
        (f"{HEAD}sql: {ABOUT_A}, $n AS n", "no parameter n"),
    ],
)
def test_a_mistake_is_named_before_the_rule_is_saved(text, message):
    with pytest.raises(Invalid, match=message):
        load_draft(text)


def test_a_pattern_takes_its_values_from_params():
    loaded = load_draft(
        HEAD + "params: {span: 2d}\npattern: {shape: chain, within: params.span, max_hops: 2}"
    )
    assert (loaded.schedule.pattern.min_hops, loaded.schedule.pattern.within) == (2, timedelta(days=2))
    assert loaded.with_params({"span": "1h"}).schedule.pattern.within == HOUR
