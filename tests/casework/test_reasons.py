"""Why a hit fired, in words."""

import asyncio
import operator
import random
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import msgspec
import pytest

from speculapro.backtest.stories import run_stories
from speculapro.casework.hits import StoredHit
from speculapro.casework.reasons import Check, reason_for
from speculapro.engine.evaluator import Evaluator
from speculapro.records.model import Workspace
from speculapro.rules.definition import from_document
from speculapro.rules.files import load_pack

GHANA = Workspace(id=uuid4(), name="bank", currency="GHS", exponent=2)
FEATURES = {
    "sent": {"entity": "customer", "agg": "sum", "window": "24h", "direction": "out"},
    "usual": {"entity": "account", "agg": "avg", "window": "30d", "exclude_current": True},
    "payees": {"entity": "customer", "agg": "distinct_counterparties", "window": "this_week"},
}
TESTS = {
    "under": operator.lt,
    "at or under": operator.le,
    "above": operator.gt,
    "at or above": operator.ge,
    "equal to": operator.eq,
    "different from": operator.ne,
}
SIGNS = dict(zip(("<", "<=", ">", ">=", "==", "!="), TESTS.values(), strict=True))


def stored(features, inputs, inexact=()):
    now = datetime.now(UTC)
    unused = dict.fromkeys(StoredHit.__struct_fields__) | {"occurred_at": now, "evaluated_at": now}
    values = {"features": features, "inputs": inputs, "inexact": inexact}
    return StoredHit(**unused | msgspec.json.decode(msgspec.json.encode(values)))


def reason(when, inputs=None, params=None, inexact=(), workspace=GHANA, **features):
    rule = from_document({"id": "r", "when": when, "features": FEATURES, "params": params or {}})
    return reason_for(workspace, rule, stored(features, inputs or {}, inexact))


@pytest.fixture(scope="module")
def pack_reasons():
    """Of every hit that the packs' stories make."""
    found, evaluate = [], Evaluator.evaluate

    def watching(self, *arguments):
        outcome = evaluate(self, *arguments)
        [running] = self.setup.rules
        for hit in outcome.hits:
            told = reason_for(self.setup.workspace, running.rule, stored(hit.features, hit.inputs))
            found.append((hit.rule, told))
        return outcome

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Evaluator, "evaluate", watching)
        asyncio.run(run_stories([rule for rule in load_pack("all") if rule.when]))
    return found


def test_every_pack_rule_is_told_without_quoting_its_condition(pack_reasons):
    assert {rule for rule, _ in pack_reasons} == {rule.id for rule in load_pack("all") if rule.when}
    assert [told.sentence for _, told in pack_reasons if "`" in told.sentence] == []


def test_a_shared_filter_is_told_once_and_a_rounded_key_in_words(pack_reasons):
    sentences = {rule: told.sentence for rule, told in pack_reasons}
    assert sentences["agents.commission_farming"].count("at or under 2,000.00 USD") == 1
    assert "and amount to the nearest 100 in 48 hours" in sentences["structuring.like_amounts"]


def test_split_deposits_read_as_an_analyst_would_say_it():
    [rule] = [rule for rule in load_pack("structuring") if rule.id.endswith("split_cash_in")]
    inputs = {"txn.type": "cash_in", "txn.direction": "in", "customer.segment": ""}
    features = {"cash_in_24h": 52500, "largest_24h": 17500, "deposits_24h": 3}
    hit = stored(features, inputs | {"customer.hours_since_last_txn": 2.0})
    told = reason_for(GHANA, rule, hit)
    assert told.sentence == (
        "The customer's cash deposits in 24 hours came to a net 52,500.00 GHS, at or above the threshold"
        " of 50,000.00 GHS; the largest of those transactions was 17,500.00 GHS, under it; the net number of"
        " those transactions was 3, at or above the threshold of 2; and the time since the customer's"
        " previous transaction was 2 hours, under the threshold of 24 hours. This was a cash deposit."
    )
    what = "the net total of the customer's cash deposits in 24 hours"
    assert told.checks[0] == Check(what, "52,500.00 GHS", "at or above", "50,000.00 GHS", "cash_in_24h", 1.05)


@pytest.mark.parametrize(
    ("when", "inputs", "sentence"),
    [
        (
            "txn.amount > 100.0 || 3 > txn.hour",
            {"txn.amount": 5.0, "txn.hour": 2},
            "The local hour was 2, under the threshold of 3.",
        ),
        (
            "!(txn.amount < 100.0 || txn.country in lists.safe)",
            {"txn.amount": 100.0, "txn.country": "NG", "txn.country in lists.safe": False},
            "This transaction's amount was 100.00 GHS, at or above the threshold of 100.00 GHS."
            " The transaction's country (“NG”) was not on the list “safe”.",
        ),
        ("!has(txn.attributes.agent)", {}, "The transaction's “agent” was not given."),
        (
            "!has(txn.attributes.agent)",
            {"inputs omitted": 1},
            "The condition `has(txn.attributes.agent)` did not hold.",
        ),
        (
            "txn.channel in ['ussd', 'app']",
            {"txn.channel": "app"},
            "The transaction's channel (“app”) was one of “ussd” or “app”.",
        ),
        (
            "txn.has_device ? device.is_new : txn.amount > 5.0",
            {"txn.has_device": True, "device.is_new": True, "txn.amount": 9.0},
            "The device was new to the customer.",
        ),
        (
            "counterparty.name.endsWith('...') || txn.hour == 2",
            {"counterparty.name": "cut...", "size(counterparty.name)": 5000, "txn.hour": 2},
            "The local hour was 2.",
        ),
        (
            "customer.designations.exists(d, d == 'pep') && txn.direction == 'in'",
            {"customer.designations": ["pep"], "txn.direction": "in"},
            "This was an incoming transaction, and the condition"
            ' `customer.designations.exists(d, d == "pep")` held.',
        ),
        (
            "txn.kmh_from_last > 9.0",
            {"txn.kmh_from_last": "inf"},
            "The condition `txn.kmh_from_last > 9.0` held.",
        ),
        ("txn.amount > 9.0", {}, "The condition `txn.amount > 9.0` held."),
        ("txn.amount > 9.0", {"txn.amount": ["nonsense"]}, "The condition `txn.amount > 9.0` held."),
        (
            "txn.has_device && device.is_new",
            {"txn.has_device": True, "device.is_new": True},
            "The device was new to the customer.",
        ),
        ("true", {}, "The condition `true` held."),
    ],
)
def test_it_tells_what_held_and_quotes_what_it_cannot_tell(when, inputs, sentence):
    assert reason(when, inputs).sentence == sentence


def test_a_limit_from_a_table_too_large_to_record_is_still_told():
    params = {"limits": {f"tier{number}": float(number) for number in range(900)}}
    when = "features.sent > params.limits[customer.kyc_level]"
    [check] = reason(when, {"customer.kyc_level": "tier7"}, params, sent=14.0).checks
    assert (check.limit, check.ratio) == ("7.00 GHS", 2)


def test_a_value_is_never_rounded_onto_its_threshold():
    assert reason("features.usual < 100.0", usual=99.99961).checks[0].value == "99.9996 GHS"
    assert reason("features.usual < 100.0", usual=33.33333).checks[0].value == "33.33 GHS"
    uganda = msgspec.structs.replace(GHANA, currency="UGX", exponent=0)
    assert reason("features.sent > 5.0", workspace=uganda, sent=7000.0).checks[0].value == "7,000 UGX"


def test_it_says_which_figures_are_not_exact():
    assert reason("features.sent > 1.0", inexact=["sent"], sent=2.0).sentence.endswith("may be off.")
    assert reason("features.payees > 1", payees=250).sentence.endswith("is an estimate.")


def random_condition(rng, values, depth):
    """Its text, and whether it holds."""
    if depth and rng.random() < 0.7:
        (a, a_holds), (b, b_holds) = (random_condition(rng, values, depth - 1) for _ in range(2))
        return rng.choice(
            [
                (f"({a} && {b})", a_holds and b_holds),
                (f"({a} || {b})", a_holds or b_holds),
                (f"!({a})", not a_holds),
            ]
        )
    name, other = rng.sample(list(values), 2)
    near = values[name] + rng.choice([0, 0.004, -0.004, 1e-9, -1e-9, 50, -50])
    limit = rng.choice([(repr(near), near), (other, values[other]), (f"{other} / 3.0", values[other] / 3)])
    (left, a), (right, b) = rng.sample([(name, values[name]), limit], 2)
    sign = rng.choice(list(SIGNS))
    return f"{left} {sign} {right}", SIGNS[sign](a, b)


def test_every_comparison_that_it_states_is_true():
    rng = random.Random(1)
    for _ in range(300):
        base = rng.choice([100.0, 49999.995, rng.uniform(60, 1e7)])
        sent, usual, amount = (base * rng.choice([1, 3]) + rng.choice([0, 1e-3, -1e-7]) for _ in range(3))
        values = {"features.sent": sent, "features.usual": usual, "txn.amount": amount}
        when, holds = random_condition(rng, values, 3)
        told = reason(when if holds else f"!({when})", {"txn.amount": amount}, sent=sent, usual=usual)
        assert told.checks and "`" not in told.sentence, when
        for check in told.checks:
            value, limit = (Decimal(text.split()[0].replace(",", "")) for text in (check.value, check.limit))
            assert TESTS[check.comparison](value, limit), when
            assert check.value in told.sentence
            if check.feature:
                assert abs(float(value) - values[f"features.{check.feature}"]) < 0.00501


LAST = {"entity": "customer", "agg": "recent", "limit": 3, "window": "24h"}
LISTED = "the newest 3 amounts of the customer's transactions in 24 hours"


@pytest.mark.parametrize(
    ("feature", "value", "when", "expected"),
    [
        (
            {"by": "txn.attributes.agent", "agg": "sum", "of": "txn.attributes.fee", "window": "24h"},
            -1.5,
            "features.f < 0.0",
            "The total of “fee” in the transactions with the same “agent” in 24 hours was -1.5, under",
        ),
        (
            {"by": "customer.attributes.id", "agg": "distinct", "of": "account.external_id", "window": "7d"},
            4,
            "features.f > 3",
            "The number of different accounts in the transactions with the same customer's “id” in 7 days",
        ),
        (
            {"by": ["customer.external_id", "txn.amount"], "agg": "count", "window": "1h"},
            4,
            "features.f > 3",
            "The number of the transactions with the same customer and amount in 1 hour was 4",
        ),
        (
            LAST,
            [5.0, 5.0, 1.0],
            "features.f.filter(a, a > 2.0).size() >= 2",
            f"Among {LISTED}, the number where the listed amount was above 2 was 2, at or above the threshold"
            f" of 2. {LISTED.capitalize()} were 5.00 GHS, 5.00 GHS, and 1.00 GHS.",
        ),
        (LAST, [5.0], "features.f.all(a, a > 2.0)", f"For all of {LISTED}, the listed amount was above 2."),
        (LAST, [5.0], "features.f[0] > 2.0", f"Number 1 of {LISTED} was 5, above"),
    ],
)
def test_features_on_any_field_have_words(feature, value, when, expected):
    rule = from_document({"id": "r", "when": when, "features": {"f": feature}})
    assert reason_for(GHANA, rule, stored({"f": value}, {})).sentence.startswith(expected)
