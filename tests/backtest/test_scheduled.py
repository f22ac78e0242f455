import json

from tests.support.commands import run_command
from tests.support.pipeline import payment

RING = """
id: ring
schedule: 1h
lookback: 2d
params: {least: 100.0}
pattern: {shape: cycle, min_amount: params.least, hub_payments: 3}
"""
DAILY = """
id: daily
schedule: 0 6 * * *
lookback: 1d
sql: |
  SELECT 'customer' AS subject_type, customer AS subject, current_date AS key, count(*) AS payments
  FROM transactions GROUP BY ALL HAVING payments >= 4
"""


def transfers(*steps):
    """Each is a day of March, a payer, a payee and an amount."""
    return "\n".join(
        json.dumps(
            payment("t", f"t{n}", payer, direction="out", amount=str(amount))
            | {
                "occurred_at": f"2026-03-{day:02}T10:{n:02}:00Z",
                "counterparty": {"customer_external_id": payee},
            }
        )
        for n, (day, payer, payee, amount) in enumerate(steps)
    )


TRAFFIC = transfers(
    *((1, "a", "b", 500), (2, "b", "c", 500), (2, "c", "a", 500)),
    *((9, "x", "y", 150), (9, "y", "z", 150), (9, "z", "x", 150)),
    *((20, "q", "h", 500), *((20, "h", "q", 500) for _ in range(4))),
)


def test_scheduled_rules_are_backtested_swept_and_counted_with_the_others(backtest):
    backtest.write(r_yaml=f"{RING}---{DAILY}---\nid: large\nwhen: txn.external_id == 't2'", d_jsonl=TRAFFIC)
    given = ("d.jsonl", "--currency", "GHS", "--rules", "r.yaml")
    summary = backtest.summary(*given, "--sweep", "ring.least=100,200,900", "--report", "report.html")
    assert {line["name"]: line["hits"] for line in summary["lines"]} == {"ring": 2, "daily": 1, "large": 1}
    assert [line["hits"] for line in summary["sweeps"][0]["lines"]] == [2, 1, 0]
    assert summary["total"]["alerts"] == 4
    assert any(
        each.startswith("ring was cut short: it did not follow money through h")
        for each in summary["cautions"]
    )


def test_what_ended_before_since_is_history(backtest):
    backtest.write(r_yaml=RING, d_jsonl=TRAFFIC)
    given = ("d.jsonl", "--currency", "GHS", "--rules", "r.yaml")
    assert [hit["subject"] for hit in backtest.hits(*given, "--since", "2026-03-02")] == ["a", "x"]
    assert [hit["subject"] for hit in backtest.hits(*given, "--since", "2026-03-03")] == ["x"]


def test_a_story_says_which_record_should_have_completed_the_ring(tmp_path):
    steps = ("a", "b", ", hit: true"), ("b", "c", ""), ("c", "a", "")
    lines = [
        f"    - {{customer_external_id: {a}, counterparty: {{customer_external_id: {b}}}{hit}}}"
        for a, b, hit in steps
    ]
    (path := tmp_path / "r.yaml").write_text(RING + "tests:\n- name: wrong\n  records:\n" + "\n".join(lines))
    result = run_command("rules", "test", path)
    assert result.exit_code == 1
    assert "r.yaml:10: record 1 should hit and did not" in result.output
    assert "r.yaml:12: record 3 hit and should not (customer a: pattern = cycle" in result.output
