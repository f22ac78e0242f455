from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import msgspec
import pytest

from speculapro.engine.evaluator import Evaluator, RuleError
from speculapro.engine.hits import hit_id
from speculapro.engine.setup import Setup
from speculapro.features.readings import Reading, Signals
from speculapro.records.model import Counterparty, Record, Workspace
from speculapro.records.party import Party
from speculapro.rules.definition import RunningRule, from_document

WORKSPACE = Workspace(id=UUID(int=1), name="w", currency="KWD", exponent=3, timezone="Asia/Kolkata")
SATURDAY_EVENING = datetime(2026, 3, 7, 18, 45, tzinfo=UTC)  # 00:15 on Sunday in Kolkata
BARE = Record(
    external_id="t-1",
    direction="in",
    type="cash_in",
    occurred_at=SATURDAY_EVENING,
    occurred_ms=int(SATURDAY_EVENING.timestamp() * 1000),
    received_ms=0,
    customer="c-1",
    amount_minor=1500,
)
FULL = msgspec.structs.replace(
    BARE,
    account="a-1",
    counterparty=Counterparty("print", "0244", "mtn", "Shop"),
    channel="momo",
    reverses="t-0",
    original_amount=Decimal("4.9"),
    currency="USD",
    device="hash",
    country="GH",
    attributes={"agent": "ag-7"},
)


def party(word, day):
    return Party(
        known_since=SATURDAY_EVENING.replace(day=day),
        is_placeholder=word == "account",
        risk_rating=f"{word} risk",
        kyc_level=f"{word} level",
        designations=[word],
        attributes={"of": word},
    )


PARTIES = {
    "customer": {"c-1": party("customer", 1)},
    "account": {"a-1": party("account", 5)},
    "counterparty": {"print": party("other", 9)},
}


def running(when, name="r", version=1, shadow=False, **keys):
    return RunningRule(from_document({"id": name, "when": when, **keys}), version, shadow)


def evaluate(rules, records, signals=None, lists=None, **options):
    evaluator = Evaluator(Setup(WORKSPACE, rules, lists or {}))
    readings = [Reading([], signals or Signals()) for _ in records]
    return evaluator.evaluate(records, readings, PARTIES, **options)


def read(paths, record, signals=None):
    (hit,) = evaluate([running(f"size([{', '.join(paths)}]) > 0")], [record], signals).hits
    return hit.inputs


def test_fields_read_the_record_and_its_parties():
    expected = {
        "txn.external_id": "t-1",
        "txn.amount": 1.5,
        "txn.original_amount": 4.9,
        "txn.currency": "USD",
        "txn.direction": "in",
        "txn.type": "cash_in",
        "txn.channel": "momo",
        "txn.status": "completed",
        "txn.reverses": "t-0",
        "txn.country": "GH",
        "txn.occurred_at": "2026-03-07T18:45:00Z",
        "txn.hour": 0,
        "txn.weekday": 0,
        "txn.attributes.agent": "ag-7",
        "txn.has_account": True,
        "txn.has_counterparty": True,
        "txn.has_device": True,
        "customer.external_id": "c-1",
        "customer.risk_rating": "customer risk",
        "customer.is_placeholder": False,
        "customer.age_days": 6.0,
        "account.external_id": "a-1",
        "account.kyc_level": "account level",
        "account.is_placeholder": True,
        "account.age_days": 2.0,
        "counterparty.identifier": "0244",
        "counterparty.provider": "mtn",
        "counterparty.name": "Shop",
        "counterparty.designations": ["other"],
        "counterparty.attributes.of": "other",
        "counterparty.age_days": 0.0,  # known only since later
    }
    assert read(expected, FULL) == expected


@pytest.mark.parametrize(
    ("path", "signal"),
    [
        ("device.is_new", "device_is_new"),
        ("device.hours_since_first_seen", "hours_since_device_first_seen"),
        ("counterparty.is_new_for_customer", "counterparty_is_new"),
        ("counterparty.hours_since_first_seen", "hours_since_counterparty_first_seen"),
        ("customer.has_previous_txn", "has_previous_txn"),
        ("customer.hours_since_last_txn", "hours_since_last_txn"),
        *((f"txn.{name}", name) for name in ("country_is_new", "ip_is_new", "km_from_last", "kmh_from_last")),
        *((f"txn.hours_since_{of}_first_seen", f"hours_since_{of}_first_seen") for of in ("country", "ip")),
        ("txn.minutes_since_last_location", "minutes_since_last_location"),
    ],
)
def test_each_signal_has_its_field(path, signal):
    value = True if getattr(Signals(), signal) is False else 2.5
    assert read([path], FULL, Signals(**{signal: value})) == {path: value}


def test_what_a_record_lacks_reads_as_its_zero_value():
    zeros = {
        "risk_rating": "",
        "designations": [],
        "attributes": {},
        "is_placeholder": False,
        "age_days": 0.0,
    }
    expected = {
        f"{owner}.{name}": zero for owner in ("account", "counterparty") for name, zero in zeros.items()
    }
    expected |= {"counterparty.name": "", "txn.has_account": False, "txn.has_counterparty": False}
    assert read(expected, BARE) == expected


@pytest.mark.parametrize(
    ("scope", "subject"),
    [
        ("account", ("account", "a-1")),
        ("counterparty", ("counterparty", "print")),
        ("customer", ("customer", "c-1")),
        ("transaction", ("customer", "c-1")),
    ],
)
def test_the_scope_picks_the_subject_and_falls_back_to_the_customer(scope, subject):
    hits = evaluate([running("true", scope=scope)], [FULL, BARE]).hits
    assert [(hit.subject_type, hit.subject) for hit in hits] == [subject, ("customer", "c-1")]


def test_a_rule_that_errors_is_skipped_for_that_transaction_only():
    rules = [running('txn.attributes.agent == "ag-7"', "blind", version=4), running("true", "other")]
    outcome = evaluate(rules, [BARE, FULL, BARE])
    assert [hit.rule for hit in outcome.hits] == ["other", "blind", "other", "other"]
    assert outcome.errors == [RuleError("blind", 4, 2, outcome.errors[0].message)]
    assert "agent" in outcome.errors[0].message


TOO_LONG = {"names": frozenset(f"name {number}" for number in range(9000))}
LOOP = "lists.names.exists(n, counterparty.name.contains(n))"
BLOCK = {"action": "block", "realtime": True}


@pytest.mark.parametrize(
    ("when", "keys", "falls_back"),
    [
        (LOOP, BLOCK, True),
        (f"txn.attributes.missing || {LOOP}", BLOCK, True),
        (f"{LOOP} || txn.attributes.missing", BLOCK, True),
        (LOOP, BLOCK | {"shadow": True}, False),
        (LOOP, {"action": "review", "realtime": True}, False),
        ("txn.attributes.missing", BLOCK, False),
        ("txn.attributes.missing", {"realtime": True, "on_error": "fallback"}, True),
        ("txn.attributes.missing", {"realtime": True, "on_error": "fallback", "shadow": True}, False),
    ],
)
def test_which_errors_ask_for_the_fall_back(when, keys, falls_back):
    (error,) = evaluate([running(when, **keys)], [FULL], lists=TOO_LONG).errors
    assert (error.falls_back, error.shadow) == (falls_back, "shadow" in keys)


@pytest.mark.parametrize("records", [[BARE, FULL], [FULL, BARE]])
def test_another_error_in_the_batch_does_not_hide_the_step_limit(records):
    rule = running(f'txn.attributes.agent == "ag-7" ? {LOOP} : false', **BLOCK)
    (error,) = evaluate([rule], records, lists=TOO_LONG).errors
    assert (error.count, error.falls_back) == (2, True)
    assert "over 20000 steps" in error.message


def test_rules_run_on_their_statuses_and_decisions_only_on_realtime_rules():
    rules = [running("true", "money"), running("true", "failures", statuses=["failed"], realtime=True)]
    records = [msgspec.structs.replace(BARE, status=status) for status in ("pending", "failed", "reversal")]
    assert [(hit.rule, hit.records[0].status) for hit in evaluate(rules, records).hits] == [
        ("money", "pending"),
        ("failures", "failed"),
    ]
    assert [hit.rule for hit in evaluate(rules, records, realtime_only=True).hits] == ["failures"]


def test_a_record_without_a_reading_runs_no_rules():
    assert Evaluator(Setup(WORKSPACE, [running("true")])).evaluate([BARE], [None], PARTIES).hits == []


def test_a_list_that_does_not_exist_is_empty():
    rules = [running("txn.country in lists.watched")]
    assert evaluate(rules, [FULL]) == evaluate([], [FULL])
    assert len(evaluate(rules, [FULL], lists={"watched": frozenset({"GH"})}).hits) == 1


def test_rules_share_a_feature_under_their_own_names():
    count = {"entity": "customer", "agg": "count", "window": "1d"}
    rules = [
        running("features.a > 0", "one", features={"a": count, "unused": count | {"agg": "sum"}}),
        running("features.b > 0", "two", shadow=True, features={"b": count | {"window": "24h"}}),
    ]
    evaluator = Evaluator(Setup(WORKSPACE, rules))
    values = [7 if feature.is_count else 2.5 for feature in evaluator.plan.features]
    hits = evaluator.evaluate([BARE], [Reading(values, Signals())], PARTIES).hits
    assert len(values) == 2
    assert [(hit.features, hit.raises_alert) for hit in hits] == [
        ({"a": 7, "unused": 2.5}, True),
        ({"b": 7}, False),
    ]


def test_where_uses_the_workspaces_currency_and_zone_and_takes_an_error_for_false():
    where = 'txn.amount == params.exactly && txn.hour == 0 && txn.attributes.agent == "ag-7"'
    feature = {"entity": "customer", "agg": "count", "window": "1d", "where": where}
    rule = running("features.n > 0", params={"exactly": 1.5}, features={"n": feature}).rule
    bound = rule.features_in(WORKSPACE)["n"]
    assert (bound.where.matches(FULL), bound.where.matches(BARE)) == (True, False)
    assert bound.key == rule.features["n"].key != rule.with_params({"exactly": 2.5}).features["n"].key


def test_a_hit_id_never_changes():
    assert str(hit_id(WORKSPACE.id, BARE, "r", 1)) == "b421af32-928e-8e8d-b4ee-e7413802cf84"


def test_a_hit_id_depends_on_identity_rule_and_version_alone():
    replace = msgspec.structs.replace
    same = hit_id(WORKSPACE.id, BARE, "r", 1)
    others = {
        hit_id(UUID(int=2), BARE, "r", 1),
        hit_id(WORKSPACE.id, replace(BARE, external_id="t-2"), "r", 1),
        hit_id(WORKSPACE.id, replace(BARE, direction="out"), "r", 1),
        hit_id(WORKSPACE.id, BARE, "r", 11),
        hit_id(WORKSPACE.id, BARE, "r1", 1),
    }
    assert len(others | {same}) == 6
    assert evaluate([running("true", shadow=True)], [FULL]).hits[0].id == same


def test_a_hit_names_its_own_features_that_may_be_too_low():
    count = {"entity": "customer", "agg": "count", "window": "1d"}
    features = {"exact": count, "low": count | {"entity": "device"}}
    rules = [running("true", "one", features=features), running("true", "two", features={"n": count})]
    evaluator = Evaluator(Setup(WORKSPACE, rules))
    low = evaluator.plan.index(rules[0].rule.features["low"])
    readings = [Reading([1, 1], Signals(), inexact=(low,)), Reading([1, 1], Signals())]
    hits = evaluator.evaluate([FULL, FULL], readings, PARTIES).hits
    assert [hit.inexact for hit in hits] == [["low"], [], [], []]
