import csv
import json
import random
from datetime import date, timedelta
from pathlib import Path

import msgspec
import pytest

from speculapro.backtest.budget.levers import find_levers
from speculapro.backtest.budget.rule_text import with_new_values
from speculapro.backtest.budget.search import PastHit, tighten
from speculapro.backtest.params import leaves, with_values
from speculapro.features.plan import Plan
from speculapro.rules.definition import build
from speculapro.rules.files import load_draft, load_pack, load_rules
from speculapro.workspace import registry
from tests.support.books import payment
from tests.support.commands import run_command

WORKSPACE = registry.define("acme", currency="GHS")
BERKA_MAPPING = Path(__file__).parents[2] / "config/mappings/berka.yaml"
RULES = """\
id: own.busy
params:
  sizeable: 100.0  # under this is small change
  payments: 2
features:
  sizeable_7d: {entity: customer, agg: count, window: 7d, where: txn.amount >= params.sizeable}
when: features.sizeable_7d >= params.payments
tests:
  - name: Two sizeable payments
    records: [{amount: 100, repeat: 2, hit: last}]
---
id: own.large
params: {limits: {cash_in: 300.0}}
when: txn.amount > params.limits[txn.type]
tests:
  - {name: Just over, records: [{type: cash_in, amount: 301, hit: true}]}
---
id: own.reportable
params: {threshold: 1500.0}
set_by_law: [threshold]
when: txn.amount >= params.threshold
---
id: own.refused
action: block
realtime: true
params: {most: 1200.0}
when: txn.amount > params.most
"""
USUAL = ("r.csv", "--currency", "GHS")


def ways(rule):
    now = leaves(rule.params)
    return {
        ".".join(each.keys): "up" if each.values[0] > now[each.keys] else "down"
        for each in find_levers(rule, WORKSPACE)
    }


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("txn.amount >= params.a && txn.hour < params.n", {"a": "up", "n": "down"}),
        ("!(txn.amount >= params.a) || params.n < txn.hour", {"a": "down", "n": "up"}),
        ("txn.amount / params.a > 2.0 - double(params.n)", {"a": "up", "n": "down"}),
        ("txn.amount >= params.a * 0.9 && txn.amount < params.a", {}),
        ("txn.hour == params.n || int(txn.amount) % params.n == 0", {}),
        ("txn.amount > params.a ? txn.hour > params.n : false", {"n": "up"}),
        ("txn.amount > -2.0 * params.a", {}),
        ("txn.attributes.balance <= params.debt", {"debt": "down"}),
        ("txn.type in params.by && txn.amount > params.by[txn.type]", {"by.x": "up", "by.y": "up"}),
        ("features.over >= 3", {"a": "up"}),
        ("features.over == 0", {}),
        ("features.over < 3", {"a": "down"}),
        ("features.mean > 5.0 && txn.amount > params.a", {}),
    ],
)
def test_a_parameter_moves_only_the_way_that_takes_hits_away(when, expected):
    feature = {"entity": "customer", "window": "1d", "where": "txn.amount > params.a"}
    document = {
        "id": "r",
        "params": {"a": 50.0, "n": 5, "debt": -100.0, "by": {"x": 1.0, "y": 0.0}},
        "features": {"over": feature | {"agg": "count"}, "mean": feature | {"agg": "avg"}},
        "when": when,
    }
    assert ways(load_draft(json.dumps(document))) == expected


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("txn.amount >= params.law * params.a", {}),
        ("txn.amount - params.a >= params.by[txn.type]", {}),
        ("txn.amount >= params.law && !(txn.amount < params.a)", {}),
        ("features.over >= 1 && txn.amount >= params.a", {}),
        ("txn.amount < params.law && txn.amount >= params.a", {"a": "up"}),
        ("txn.amount >= params.law * 1.0 && customer.age_days >= params.a * 2.0", {"a": "up"}),
    ],
)
def test_no_other_parameter_moves_a_legal_threshold(when, expected):
    over = {"entity": "customer", "agg": "count", "window": "1d", "where": "txn.amount >= params.law"}
    document = {
        "id": "r",
        "params": {"law": 500.0, "by": {"x": 9.0}, "a": 1.0},
        "set_by_law": ["law", "by"],
        "features": {"over": over},
        "when": when,
    }
    assert ways(load_draft(json.dumps(document))) == expected


def test_a_copy_of_a_packs_rule_without_the_key_keeps_what_the_law_sets():
    lawful = [rule for rule in load_pack("all") if rule.set_by_law]
    older = [build(msgspec.structs.replace(rule.written, set_by_law=msgspec.UNSET)) for rule in lawful]
    assert list(map(ways, older)) == list(map(ways, lawful))
    renamed = [build(msgspec.structs.replace(rule.written, id="own")) for rule in older]
    assert list(map(ways, renamed)) != list(map(ways, lawful))


@pytest.mark.parametrize(
    ("story", "pinned"),
    [
        ("{name: s, records: [{}]}", {"a": 5.0}),
        ("name: s\n    records:\n      - {}", {"a": 5.0}),
        ("name: s\n    params:\n      b: 3\n    records: [{}]", {"a": 5.0, "b": 3}),
        ("{name: s, params: {a: 7.0}, records: [{}]}", {"a": 7.0}),
        ("{name: s, params: {}, records: [{}]}", {"a": 5.0}),
    ],
)
@pytest.mark.parametrize(
    "params", ["{a: 5.0, b: 1}", "\n  a: 5.0 # é\n  b: 1", "{a: &x 5.0, b: 1, c: *x}", "{<<: {a: 5.0}, b: 1}"]
)
def test_a_new_text_differs_only_in_the_values_and_what_its_stories_pin(params, story, pinned):
    rule = load_draft(f"id: r\nparams: {params}\nwhen: txn.amount > params.a\ntests:\n  - {story}\n")
    tuned = load_draft(with_new_values(rule, {("a",): 90.0}))
    assert tuned.canonical == rule.with_params({"a": 90.0}).canonical
    assert tuned.tests[0].params == pinned


@pytest.mark.slow
def test_every_packs_rule_keeps_its_layout_and_its_stories_values():
    for rule in load_pack("all"):
        values = {each.keys: each.values[-1] for each in find_levers(rule, WORKSPACE)}
        tuned = load_draft(with_new_values(rule, values))
        assert tuned.params == with_values(rule.params, values)
        assert [tuned.params | each.params for each in tuned.tests] == [
            rule.params | each.params for each in rule.tests
        ]
        assert tuned.source.count("\n") <= rule.source.count("\n") + len(rule.tests)


def test_two_parameters_under_an_or_move_together():
    rule = load_draft(
        "id: r\nparams: {a: 10.0, b: 10.0}\nwhen: txn.amount > params.a || txn.amount > params.b"
    )
    records = [payment(amount_minor=amount * 100, customer=f"c{amount}") for amount in (20, 50, 90)]
    hits = [
        PastHit(("customer", each.customer, date.min), 0, None, (each, [], None, {}, {}, {}))
        for each in records
    ]
    steps = tighten(rule, find_levers(rule, WORKSPACE), hits, Plan(WORKSPACE, [])).steps
    assert [(len(step.alerts), *step.values.values()) for step in steps] == [(3,), (2, 20, 20), (1, 50, 50)]


def write_book(backtest, is_bad=lambda amount: False):
    """150 days, in which the customers grow from 20 to 120."""
    chance, lines = (
        random.Random(3),
        ["external_id,occurred_at,customer_external_id,direction,type,amount,bad"],
    )
    for day in range(150):
        for customer in range(20 + day * 2 // 3):
            if chance.random() < 0.25:
                amount, at = round(chance.lognormvariate(4.5, 1)) + 1, date(2026, 1, 1) + timedelta(day)
                lines.append(f"t{len(lines)},{at},c{customer},in,cash_in,{amount},{is_bad(amount)}")
    backtest.write(r_yaml=RULES, r_csv="\n".join(lines))
    return "\n".join(lines)


def test_the_written_rules_give_what_the_proposal_says(backtest):
    records = write_book(backtest, lambda amount: amount > 900)
    options = ("--currency", "GHS", "--label", "bad")
    found = backtest.summary(
        "-", *options, "--rules", "r.yaml", "--alert-budget", "150", "--report", "r.html", input=records
    )
    proposal = found["proposal"]
    assert proposal["earlier"]["first"] == "2026-01-31"
    assert {each["rule"] for each in proposal["changes"]} == {"own.busy", "own.large"}
    assert 130 < proposal["earlier_after"] <= 150 < 1000 < proposal["earlier_before"]
    assert proposal["total"]["after"]["recall"] == 1
    assert "Proposal for 150 alerts" in (backtest.directory / "r.html").read_text()

    tuned, later = ("r.csv", *options, "--rules", "tuned-rules"), proposal["later"]["first"]
    assert backtest.summary(*tuned, "--since", later)["total"] == proposal["total"]["after"]
    earlier = backtest.summary(*tuned, "--since", "2026-01-31", "--until", later)
    assert earlier["total"]["rate"] == proposal["earlier_after"]
    assert run_command("rules", "test", "tuned-rules").exit_code == 0
    assert "# under this is small change" in (backtest.directory / "tuned-rules/own.busy.yaml").read_text()
    assert "tuned-rules is in use" in str(
        backtest.attempt(*USUAL, "--pack", "all", "--alert-budget", "9").exception
    )


@pytest.mark.slow
def test_the_later_part_has_no_say_in_the_values(backtest):
    lines = write_book(backtest).splitlines()
    backtest.write(
        r_yaml=RULES + "---\nid: own.huge\nfeatures: {most: {entity: customer, agg: max, window: 90d}}\n"
        "when: features.most > 8000.0"
    )
    options = (*USUAL, "--rules", "r.yaml", "--alert-budget", "150", "--split", "2026-04-15")
    first = backtest.summary(*options)["proposal"]
    louder = (
        line.replace(",False", "0,False") if line.split(",")[1] >= "2026-04-15" else line for line in lines
    )
    backtest.write(r_csv="\n".join(louder))
    second = backtest.summary(*options, "--out", "second")["proposal"]
    assert second["changes"] == first["changes"] != []
    assert second["earlier"] == first["earlier"]
    assert "own.huge" in [each["before"]["name"] for each in second["rules"]]
    assert not second["is_met"]


@pytest.mark.slow
def test_labelled_cases_are_given_up_last(backtest):
    write_book(backtest, lambda amount: 300 < amount < 320)
    options = (*USUAL, "--rules", "r.yaml", "--alert-budget", "1000")
    changed = [
        {each["rule"] for each in backtest.summary(*options, *more)["proposal"]["changes"]}
        for more in (("--out", "plain"), ("--out", "labelled", "--label", "bad"))
    ]
    assert changed == [{"own.busy", "own.large"}, {"own.busy"}]


@pytest.mark.slow
def test_a_budget_that_cannot_be_met_says_why_and_moves_neither_law_nor_block(backtest):
    write_book(backtest)
    printed = " ".join(backtest.lines(*USUAL, "--rules", "r.yaml", "--alert-budget", "1"))
    for expected in (
        "cannot be met",
        "the law sets threshold",
        "blocks is never tuned",
        "own.busy no longer hits",
    ):
        assert expected in printed
    before, after = (
        {rule.id: rule.canonical for rule in load_rules([path])} for path in ("r.yaml", "tuned-rules")
    )
    assert {id for id in before if before[id] == after[id]} == {"own.reportable", "own.refused"}


@pytest.mark.slow
def test_a_budget_of_five_holds_on_a_real_banks_later_months(backtest, test_data):
    source = (test_data / "berka/trans.asc", "--mapping", BERKA_MAPPING, "--currency", "CZK")
    proposal = backtest.summary(*source, "--pack", "all", "--alert-budget", "5")["proposal"]
    assert 2 <= proposal["total"]["after"]["rate"] <= 10

    # Again from the written rules' hits, by calendar month.
    hits = backtest.hits(*source, "--rules", "tuned-rules", "--since", "1994-02-01")
    alerts = {(hit["alert"], hit["occurred_at"][:10]) for hit in hits if hit["alert"]}
    with source[0].open() as file:
        rows = csv.DictReader(file, delimiter=";")
        active = {(row["account_id"], row["date"][:4]) for row in rows if row["date"] >= "940201"}
    assert 2 <= 1000 * len(alerts) / len(active) <= 10
    changed = [f"tuned-rules/{each['rule']}.yaml" for each in proposal["texts"]]
    assert run_command("rules", "test", *changed).exit_code == 0
