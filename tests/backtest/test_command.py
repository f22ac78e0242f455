import html
import re

import psutil
import pytest

from speculapro.base.errors import UserError

RULES = """\
id: t.total
severity: high
params: {limit: 100.0}
features:
  total: {entity: customer, agg: sum, window: 24h}
when: features.total >= params.limit
---
id: t.large
params: {limits: {single: 80.0}}
when: txn.amount > params.limits.single
---
id: t.tagged
action: tag
when: txn.amount < 10.0
"""
HEADER = "external_id,occurred_at,customer_external_id,direction,type,amount,bad\n"
# Out of time order, and t4 comes before t3 at the same time.
RECORDS = f"""{HEADER}\
t2,2026-03-02T11:00:00,ama,in,cash_in,60,1
t1,2026-03-02T10:00:00,ama,in,cash_in,50,0
t4,2026-03-03T09:00:00,kofi,in,cash_in,30,
t3,2026-03-03T09:00:00,kofi,in,cash_in,90,0
t5,2026-03-04T09:00:00,ama,in,cash_in,200,1
t6,2026-03-04T09:00:00,esi,in,cash_in,5,1
"""
USUAL = ("r.csv", "--rules", "r.yaml", "--currency", "GHS")


@pytest.fixture(autouse=True)
def _files(backtest):
    backtest.write(r_csv=RECORDS, r_yaml=RULES)


def totals(hits):
    return [(hit["external_id"], hit["features"]["total"]) for hit in hits if hit["rule"] == "t.total"]


def test_each_rule_is_summed_up_and_no_server_is_left(backtest):
    before = set(psutil.Process().children())
    assert backtest.table(*USUAL) == [
        "6 transactions from 2026-03-02 to 2026-03-04",
        "RULE HITS ALERTS ERRORS",
        "t.total 3 2 0",
        "t.large 2 2 0",
        "t.tagged 1 0 0",
        "all that alert 5 2 0",
    ]
    assert set(psutil.Process().children()) <= before


def test_records_run_in_time_order_with_ties_in_file_order(backtest):
    assert totals(backtest.hits(*USUAL)) == [("t2", 110), ("t3", 120), ("t5", 200)]


def test_keep_order_takes_the_file_as_it_is(backtest):
    assert totals(backtest.hits(*USUAL, "--keep-order")) == [("t3", 120), ("t5", 200)]


def test_records_before_since_only_fill_the_tallies(backtest):
    assert totals(backtest.hits(*USUAL, "--since", "2026-03-02T10:30"))[0] == ("t2", 110)
    assert backtest.table(*USUAL, "--since", "2026-03-04")[0].startswith("2 transactions")


def test_a_listed_hit_explains_itself_and_keeps_its_id(backtest):
    hits = backtest.hits(*USUAL, "--timezone", "Africa/Lagos", "--sweep", "t.total.limit=1")
    first = hits[0]
    assert {key: first[key] for key in first if key not in ("id", "alert", "evaluated_at")} == {
        "transactions": [{"external_id": "t2", "direction": "in"}],
        "external_id": "t2",
        "direction": "in",
        "occurred_at": "2026-03-02T10:00:00Z",
        "rule": "t.total",
        "version": 1,
        "subject_type": "customer",
        "subject": "ama",
        "shadow": False,
        "suppression": None,
        "features": {"total": 110.0},
        "inputs": {"params.limit": 100.0},
        "subject_name": "ama",
        "party_name": "",
        "customer": "ama",
        "amount": "60.00",
        "severity": "high",
        "action": "alert",
        "update": 0,
        "inexact": [],
    }
    assert len({hit["alert"] for hit in hits if hit["subject"] == "ama"}) == 1
    assert [hit["alert"] for hit in hits if hit["rule"] == "t.tagged"] == [None]
    assert [hit["id"] for hit in hits] == [hit["id"] for hit in backtest.hits(*USUAL)]


def test_a_record_that_comes_again_counts_once(backtest):
    assert backtest.table("r.csv", *USUAL)[2] == "t.total 3 2 0"


def test_labels_score_transactions_or_customers(backtest):
    by_transaction = backtest.table(*USUAL, "--label", "bad")
    assert by_transaction[0].endswith("3 transactions labelled as bad")
    assert by_transaction[2:4] == ["t.total 3 2 0 3 2 66.7% 66.7%", "t.large 2 2 0 2 1 50.0% 33.3%"]
    by_customer = backtest.table(*USUAL, "--label", "bad", "--score-by", "customer")
    assert by_customer[5] == "all that alert 5 2 0 2 1 50.0% 50.0%"


def test_labels_can_come_from_a_file_of_customers(backtest):
    backtest.write(l_csv="Client;Outcome\nama;cleared\nkofi;Reported\nyaw;reported\n")
    result = backtest.run(*USUAL, "--labels", "l.csv", "--label", "outcome", "--positive", "reported")
    assert result.stdout.splitlines()[6].split()[6:10] == ["2", "1", "50.0%", "100.0%"]
    assert "left out of recall" in result.stderr


def test_a_sweep_gives_what_separate_runs_would(backtest):
    lines = backtest.table(
        *USUAL, "--sweep", "t.total.limit=50,100,150", "--sweep", "t.large.limits.single=55"
    )
    assert lines[5:] == [
        "all that alert 5 2 0",
        "Sweep of t.total.limit",
        "VALUE HITS ALERTS ERRORS",
        "50.0 4 2 0",
        "100.0 (now) 3 2 0",
        "150.0 1 1 0",
        "Sweep of t.large.limits.single",
        "VALUE HITS ALERTS ERRORS",
        "55.0 3 2 0",
    ]


def test_a_swept_parameter_of_where_gets_tallies_of_its_own(backtest):
    feature = "{entity: customer, agg: count, window: 7d, where: txn.amount >= params.floor}"
    backtest.write(r_yaml=f"id: r\nparams: {{floor: 1.0}}\nfeatures: {{n: {feature}}}\nwhen: features.n >= 2")
    assert backtest.table(*USUAL, "--sweep", "r.floor=1,55,100")[-3:] == [
        "1.0 (now) 3 2 0",
        "55.0 1 1 0",
        "100.0 0 0 0",
    ]


def test_lists_parties_and_rates_come_from_files(backtest):
    backtest.write(
        r_yaml="id: r\nwhen: customer.external_id in lists.watched && customer.risk_rating == 'high'"
        " && txn.amount == 150.0",
        r_csv=HEADER.replace("bad", "currency")
        + "".join(f"{who},2026-03-02,{who},in,cash_in,10,USD\n" for who in ("ama", "kofi", "esi")),
        w_txt="ama\nkofi\n",
        p_csv="customer_external_id,risk_rating\nkofi,High\nesi,high\n",
        x_csv="currency,date,rate\nUSD,2026-03-01,15\n",
    )
    hits = backtest.hits(*USUAL, "--list", "watched=w.txt", "--parties", "p.csv", "--rates", "x.csv")
    assert [hit["subject"] for hit in hits] == ["kofi"]


def test_a_blind_rule_does_not_pass_for_a_quiet_one(backtest):
    backtest.write(
        r_yaml="id: a\nwhen: txn.attributes.agent == 'x'\n---\nid: b\nwhen: txn.country in lists.watched\n"
        "---\nid: c\nwhen: customer.risk_rating == 'high'"
    )
    result = backtest.run(*USUAL)
    assert re.search(r"^a +0 +0 +6 ", result.stdout, re.MULTILINE)
    assert re.search("a failed on 6 transactions.*agent", result.stderr)
    assert "lists are empty: watched" in result.stderr
    assert re.search("No party.*imported.*: c", result.stderr)


def test_a_rule_that_cannot_hit_is_named_with_what_it_lacks(backtest):
    backtest.write(
        r_yaml="id: a\nscope: account\nfeatures: {n: {entity: account, agg: count, window: 1d}}\n"
        "when: features.n > 0\n"
        "---\nid: b\nwhen: txn.type == 'cashin'\n---\nid: quiet\nwhen: txn.amount > 1000.0"
    )
    found = backtest.summary(*USUAL, "--report", "out.html")
    assert [len(line["lacks"]) for line in found["lines"]] == [1, 1, 0]
    assert found["cautions"] == [
        "Blind, because no transaction has an account: a.",
        "Blind, because no transaction has the type cashin (some have cash_in): b.",
        "No record has an account. Map one or, if customers are wallets, give --wallets.",
    ]
    page = (backtest.directory / "out.html").read_text()
    assert found["cautions"][0] in page and "No hits and no errors: quiet." in page


def test_bad_rows_are_reported_and_the_rest_is_tested(backtest):
    backtest.write(r_csv=RECORDS + "t7,2026-03-05,esi,sideways,cash_in,5,0\n")
    result = backtest.attempt(*USUAL, "--rejects", "bad.csv", "--report", "out.html")
    assert "r.csv:8: direction" in result.stderr
    assert result.stdout.startswith("6 transactions")
    assert result.exception.exit_code == 1
    assert "sideways" in (backtest.directory / "bad.csv").read_text()
    assert "could not be read: 1" in (backtest.directory / "out.html").read_text()


def test_a_dry_run_needs_no_rules_and_reads_standard_input(backtest):
    result = backtest.run("-", "--currency", "GHS", "--dry-run", input=RECORDS)
    assert "kofi" in result.stdout
    assert "6 records" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (USUAL[1:], "give a FILE"),
        (USUAL[:3], "--currency GHS"),
        (("r.csv", "--currency", "GHS"), "--pack all"),
        ((*USUAL, "--pack", "mule"), "did you mean mules?"),
        ((*USUAL, "-w", "acme"), "-w sets the currency"),
        ((*USUAL, "--timezone", "Africa/Acra"), "Africa/Accra"),
        ((*USUAL, "--sweep", "t.total.limt=1,2"), "did you mean t.total.limit?"),
        ((*USUAL, "--sweep", "t.total.limit=1,high"), "like the present one, 100.0"),
        ((*USUAL, "--sweep", "t.total.limit=1,000,2,000"), "like the present one"),
        ((*USUAL, "--sweep", "t.total.limit"), "RULE.PARAM=A,B,C"),
        ((*USUAL, "--sweep", "t.total.limit=1", "--together"), "give --sweep for each"),
        ((*USUAL, *("--sweep", "t.total.limit=1") * 2, "--together"), "named twice"),
        ((*USUAL, "--since", "2026-03-03", "--until", "2026-03-03"), "--until must be later than --since"),
        ((*USUAL, "--until", "soon"), "--until 'soon' is not like"),
        ((*USUAL, "--missed", "m.csv"), "--label COLUMN"),
        ((*USUAL, "--summary", "r.yaml"), "would overwrite r.yaml"),
        ((*USUAL, "--wallets"), "--country"),
        (("-w", "acme", "--wallets"), "-w has its own --wallets"),
        ((*USUAL, "--alert-budget", "0"), "a number over 0"),
        ((*USUAL, "--alert-budget", "nan"), "a number over 0"),
        ((*USUAL, "--alert-budget", "5", "--out", "."), "is in use"),
        ((*USUAL, "--alert-budget", "5", "--split", "2026-04-01"), "from 2026-03-03 to 2026-03-04"),
        ((*USUAL, "--alert-budget", "5", "--until", "2026-03-03"), "two days or more"),
        ((*USUAL, "--split", "2026-03-03"), "--alert-budget"),
        ((*USUAL, "--out", "tuned"), "--alert-budget N"),
        ((*USUAL, "--list", "watched=r.csv"), "no rule reads this list"),
        ((*USUAL, "--label", "fraud"), "no column fraud"),
        ((*USUAL, "--label", "type"), "r.csv:2: type: 'cash_in' is not true or false; name the values"),
        ((*USUAL, "--labels", "r.csv"), "--label COLUMN"),
        ((*USUAL, "--report", "r.csv"), "would overwrite r.csv"),
        ((*USUAL, "--report", "absent/out.html"), "no directory absent"),
    ],
)
def test_a_mistaken_request_is_refused_with_the_remedy(backtest, arguments, message):
    refusal = backtest.attempt(*arguments).exception
    assert isinstance(refusal, UserError)
    assert message in str(refusal)


def report(backtest, *arguments):
    backtest.run(*USUAL, *arguments, "--report", "out.html")
    return (backtest.directory / "out.html").read_text()


def test_the_report_has_the_figures_and_explanations(backtest):
    page = report(backtest, "--label", "bad", "--sweep", "t.total.limit=50,150")
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())
    for expected in (
        "2026-03-02: 1 opened, 0 hit again",
        "2026-03-04: 0 opened, 1 hit again",
        "t.total 3 2 667 3 10,146 0 2 of 3 66.7% 66.7%",
        "150.0 1 1 333 1 3,382 0 1 of 1 100.0% 33.3%",
        ">= 100 in 3 readings (50.0%)",
        "1. t.total 2 0 · 100% 2. t.large 2 0 100% · 3. t.tagged 1 1 ·",
        "customer ama · 3 hits · exposure 260.00 GHS",
        "features.total = 110 params.limit = 100",
    ):
        assert expected in text


def test_the_report_loads_nothing_and_users_text_stays_text(backtest):
    backtest.write(
        r_csv=RECORDS.replace("ama", "<script>x</script>").replace("cash_in", "<img src=x>"),
        r_yaml=RULES.replace("severity: high", "description: <a href=x>y</a>"),
    )
    page = report(backtest)
    assert "&lt;script&gt;x" in page
    assert not re.search(r"<(script|img|link)\b|<a href=x|url\(|@import", page)


def test_a_run_without_transactions_still_has_a_report(backtest):
    assert "No rule ran" in report(backtest, "--since", "2026-04-01", "--label", "bad")


def test_a_dry_run_checks_the_time_too(backtest):
    assert backtest.attempt(*USUAL, "--dry-run", "--since", "soon").exception.exit_code == 2


def test_inexact_values_are_marked_on_hits_and_counted_without_them(backtest):
    rule = """
id: t.fees
features:
  fees: {entity: customer, agg: sum, of: txn.attributes.fee, window: 24h}
  total: {entity: customer, agg: sum, window: 24h}
when: features.total > 100.0
"""
    fees = RECORDS.replace(",bad", ",attributes.fee").replace("50,0", "50,free")
    backtest.write(r_csv=fees, r_yaml=rule)
    assert [each["inexact"] for each in backtest.hits(*USUAL)] == [["fees"], [], []]
    assert "t.fees read inexact values on some records: fees on 2." in backtest.run(*USUAL).stderr
