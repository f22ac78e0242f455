import json

RULES = """
id: fan
schedule: 1d
lookback: 2d
pattern: {shape: gather_scatter, min_in: 2, min_out: 1}
---
id: query
schedule: 1d
lookback: 2d
sql: SELECT 'customer' AS subject_type, 'other' AS subject, 3 AS "<n>"
"""
RECORDS = """external_id,occurred_at,customer_external_id,direction,type,amount,\
counterparty_customer_external_id,bad
t-1,2026-03-03T10:00:00Z,victim,out,transfer,100,hub,0
t-2,2026-03-03T11:00:00Z,other,out,transfer,200,hub,1
t-3,2026-03-03T12:00:00Z,hub,out,transfer,290,<b>,1
"""


def test_a_search_is_drawn_in_the_report_and_scored_by_its_subject_and_not_its_payers(backtest):
    backtest.write(rules_yaml=RULES, records_csv=RECORDS)
    options = ("--label", "bad", "--score-by", "customer", "--report", "r.html", "--summary", "s.json")
    hits = backtest.hits("records.csv", "--rules", "rules.yaml", "--currency", "GHS", *options)
    assert [[one["external_id"] for one in hit["transactions"]] for hit in hits] == [
        ["t-1", "t-2", "t-3"],
        [],
    ]
    lines = json.loads((backtest.directory / "s.json").read_text())["lines"]
    assert [(line["flagged"], line["caught"]) for line in lines] == [(1, 1), (1, 1)]
    report = (backtest.directory / "r.html").read_text()
    assert (report.count("labelled as bad</span>"), report.count("not labelled")) == (2, 0)
    assert "Customer hub received 300.00 GHS from 2 payers, and paid 290.00 GHS (96.6%) to 1 payee." in report
    assert "pattern: shape: gather_scatter, min_in: 2, min_out: 1" in report
    assert "The search found &lt;n&gt; = 3." in report
    assert report.count('<svg class="path" role="img"') == 1
    assert "<bdi>&lt;b&gt;</bdi>" in report
