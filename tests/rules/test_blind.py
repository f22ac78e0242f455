"""A rule that cannot hit says what it lacks, and one that can is never called blind."""

import asyncio
import random
import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import msgspec
import pytest

from speculapro.backtest.private_store import private_store, tally
from speculapro.engine.evaluator import Evaluator
from speculapro.engine.setup import Setup
from speculapro.records.model import Workspace
from speculapro.records.normalise import Normaliser
from speculapro.records.wire import parse
from speculapro.rules.blind import lacks
from speculapro.rules.definition import RunningRule, from_document
from speculapro.rules.files import load_pack
from speculapro.rules.traits import MAX_CHARS, MAX_VALUES, Traits
from speculapro.workspace.parties.book import Designation, PartyBook, Update

WORKSPACE = Workspace(id=uuid4(), name="quiet", currency="GHS", exponent=2)
START = datetime(2026, 3, 2, tzinfo=UTC)


def records_of(rows, workspace=WORKSPACE):
    normalise = Normaliser(workspace, b"key").record
    plain = {"tenant": "quiet", "customer_external_id": "c", "direction": "out", "type": "transfer"}
    wires = (
        plain | {"external_id": f"t{n}", "occurred_at": START + timedelta(minutes=n), "amount": "50"} | row
        for n, row in enumerate(rows)
    )
    return [normalise(parse(msgspec.json.encode(wire)), 2 * 10**12) for wire in wires]


def traits_of(records, parties):
    traits = Traits()
    traits.add_records(records)
    traits.add_parties(parties)
    return traits


def lacking(when, rows=({},), details=(), lists=(), **keys):
    records = records_of(rows)
    traits = traits_of(records, PartyBook(WORKSPACE, details).look_up(records))
    return lacks(from_document({"id": "r", "when": when, **keys}), WORKSPACE, traits, lists)


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("txn.type == 'cash_in'", ["no transaction has the type cash_in"]),
        ("'transfers' == txn.type", ["no transaction has the type transfers (some have transfer)"]),
        ("txn.channel in ['ussd', 'app']", ["no transaction has the channel ussd or app"]),
        ("txn.type != 'transfer'", ["no transaction has any type but transfer"]),
        ("txn.type.startsWith('cash')", ["no transaction has any type but transfer"]),
        ("txn.direction == 'in'", ["no transaction has the direction in"]),
        (
            "device.is_new && txn.has_account",
            ["no transaction has a device", "no transaction has an account"],
        ),
        ("txn.km_from_last > 5.0", ["no transaction has a location"]),
        ("counterparty.name.matches('(?i)casino')", ["no transaction has a counterparty"]),
        ("txn.country in lists.filled", ["no transaction has a country"]),
        ("txn.external_id in lists.nobody", ["list nobody is empty"]),
        ("lists.nobody.exists(x, txn.external_id.contains(x))", ["list nobody is empty"]),
        ("txn.attributes.fee > 1.0", ["no transaction has the attribute fee"]),
        ("!(txn.attributes['fee'] > 1.0)", ["no transaction has the attribute fee"]),
        ("has(customer.hours_since.sim_swap)", ["no account event has the type sim_swap"]),
        ("'pep' in customer.designations", ["no party has imported details"]),
        ("!customer.is_placeholder", ["no party has imported details"]),
        ("1 > 2", ["its condition is never true"]),
        ("!(txn.external_id in lists.nobody)", []),
        ("!txn.has_device", []),
        ("txn.type == 'cash_in' || txn.amount > 1e12", []),
        ("has(txn.attributes.fee) ? txn.attributes.fee > 1.0 : true", []),
    ],
)
def test_a_condition_says_what_it_lacks(when, expected):
    assert lacking(when, lists=["filled"]) == expected


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        ({"entity": "account"}, ["no transaction has an account"]),
        ({"agg": "distinct_counterparties"}, ["no transaction has a counterparty"]),
        ({"type": ["atm", "pos"]}, ["no transaction has the type atm or pos"]),
        ({"type": "transfer", "direction": "in"}, ["no incoming transaction has the type transfer"]),
        ({"type": "transfer", "direction": "internal"}, ["no transaction has the direction internal"]),
        ({"status": "failed"}, ["no transaction has the status failed"]),
        ({"direction": "event"}, ["there is no account event"]),
        ({"direction": "event", "type": "login"}, ["no account event has the type login"]),
        ({"where": "has(txn.attributes.till)"}, ["no transaction has the attribute till"]),
        ({"type": "deposit"}, []),
    ],
)
def test_a_feature_that_is_always_empty_blinds_only_a_rule_that_needs_it_full(feature, expected):
    rows = [{}, {"direction": "in", "type": "deposit"}]
    features = {"n": {"entity": "customer", "agg": "count", "window": "1h"} | feature}
    assert lacking("features.n >= 3", rows, features=features) == expected
    assert lacking("features.n < 3", rows, features=features) == []


def test_a_rule_lacks_the_statuses_that_it_runs_on_but_not_the_party_that_it_is_about():
    assert lacking("true", statuses=["reversal"]) == ["no transaction has the status reversal"]
    assert lacking("true", scope="account") == []


def test_imported_parties_may_still_lack_a_detail():
    details = [Update("customer", "c", {"kyc_level": "tier 1", "designations": [Designation("pep")]})]
    assert lacking("'pep' in customer.designations", details=details) == []
    assert lacking("['sdn'].exists(d, d in customer.designations)", details=details) != []
    when = "customer.kyc_level in params.limits && txn.amount > params.limits[customer.kyc_level]"
    assert lacking(when, details=details, params={"limits": {"tier1": 5.0}}) == [
        "no party has the kyc_level tier1 (some have tier 1)"
    ]


def test_nothing_is_said_before_the_first_record():
    assert lacking("txn.has_device", rows=[]) == []


def test_a_field_with_too_many_values_or_too_long_a_one_may_have_any():
    assert lacking("txn.type == 'x'", [{"type": f"t{n}"} for n in range(MAX_VALUES + 5)]) == []
    name = "a" * (MAX_CHARS + 1)
    assert lacking(f"has(txn.attributes.{name})", [{"attributes": {name: 1}}]) == []


def test_no_story_of_the_packs_that_hits_is_called_blind():
    for rule in load_pack("all"):
        for story in (story for story in rule.tests if any(step.hit for step in story.steps)):
            told = {kind: {"": party} for kind, party in story.parties.items()}
            traits = traits_of([step.record for step in story.steps], told)
            assert lacks(rule.with_params(story.params), story.workspace, traits, story.lists) == []


_FORMS = ["<> && <>"] * 4 + ["<> || <>", "!<>", "<> ? <> : <>", "<> == <>"]
_LEAVES = """
    txn.type == 'a'; txn.type != 'b'; txn.channel in ['x', '']; txn.channel == 'y'; txn.direction == 'in'
    txn.has_account; txn.has_device; device.is_new; txn.country_is_new; txn.ip_is_new; txn.km_from_last > 1.0
    txn.country in lists.full; txn.type in lists.none; lists.none.all(x, x == txn.type); size(lists.full) > 0
    has(txn.attributes.k); txn.attributes.k == 1; size(txn.attributes) == 0; 'k' in txn.attributes
    txn.attributes.exists(name, name == 'k'); has(customer.hours_since.a); customer.hours_since.b >= 0.0
    customer.is_placeholder; account.is_placeholder; counterparty.is_placeholder; customer.kyc_level == 'one'
    'pep' in account.designations; 'pep' in counterparty.designations; size(customer.designations) > 0
    has(customer.attributes.job); counterparty.identifier == ''; counterparty.is_new_for_customer
    features.f > 0; features.f > 0; features.f > 0; features.f == 0; double(features.f) * 2.0 < txn.amount
"""
_OPTIONAL = {
    "account_external_id": ["a1", "a2"],
    "counterparty": [{"identifier": "p"}, {"identifier": "q", "customer_external_id": "c"}],
    "device_fingerprint": ["d1", "d2"],
    "channel": ["x", "y"],
    "country": ["GH"],
    "ip": ["203.0.113.9"],
    "location": [{"lat": 1, "lon": 1}, {"lat": 2, "lon": 2}],
    "attributes": [{"k": 1}, {"j": "z"}],
    "status": ["failed", "pending", "reversal"],
}
_FEATURES = [
    *({"entity": entity} for entity in ("account", "counterparty", "device", "account_counterparty")),
    *(
        {"entity": entity, "agg": "distinct_counterparties"}
        for entity in ("account", "counterparty", "device")
    ),
    *({"direction": direction, "type": "a"} for direction in ("in", "internal", "event", "any")),
    {"entity": "device", "direction": "event"},
    {"status": "failed", "channel": "x"},
    {"where": "txn.has_device || txn.type == 'b'"},
    {"direction": "event", "where": "txn.direction == 'event' && has(txn.attributes.k)"},
]


def random_rule(chance, number):
    def grow(depth):
        if depth == 0 or chance.random() < 0.3:
            return chance.choice(re.split(r"[;\n]", _LEAVES.strip())).strip()
        return re.sub("<>", lambda _: f"({grow(depth - 1)})", chance.choice(_FORMS))

    feature = {"entity": "customer", "agg": "count", "window": "1h"} | chance.choice(_FEATURES)
    statuses = chance.choice([["completed", "pending"]] * 4 + [["failed"]])
    return from_document(
        {"id": f"r{number}", "when": grow(2), "features": {"f": feature}, "statuses": statuses}
    )


def random_book(chance):
    fields = chance.sample(list(_OPTIONAL), chance.randrange(len(_OPTIONAL)))
    directions = ["out", *chance.sample(["in", "internal", "event"], chance.randrange(4))]
    types = chance.sample("abc", chance.randint(1, 2))
    rows = [
        {"direction": chance.choice(directions), "type": chance.choice(types)}
        | {field: chance.choice(_OPTIONAL[field]) for field in fields if chance.random() < 0.6}
        for _ in range(chance.choice((3, 30)))
    ]
    details = [
        Update("customer", "c", {"kyc_level": "one"}, {"job": "cook"}),
        Update("customer", "c", {"designations": [Designation("pep")]}),
        Update("account", "a1", {"designations": [Designation("pep")]}),
    ]
    return records_of(rows), chance.sample(details, chance.randrange(3))


def test_no_random_rule_that_hits_is_called_blind_and_most_quiet_ones_are():
    chance, lists = random.Random(7), {"full": frozenset({"GH"})}
    rules = [random_rule(chance, number) for number in range(80)]
    books = [random_book(chance) for _ in range(16)]

    async def hitting(store, records, parties):
        workspace = msgspec.structs.replace(WORKSPACE, id=uuid4())
        evaluator = Evaluator(Setup(workspace, [RunningRule(rule, 1) for rule in rules], lists=lists))
        readings = await tally(store, evaluator.plan, records)
        return {hit.rule for hit in evaluator.evaluate(records, readings, parties).hits}

    async def run():
        quiet = named = 0
        async with private_store() as store:
            for records, details in books:
                parties = PartyBook(WORKSPACE, details).look_up(records)
                hit, traits = await hitting(store, records, parties), traits_of(records, parties)
                for rule in rules:
                    found = lacks(rule, WORKSPACE, traits, lists)
                    assert not (found and rule.id in hit), (rule.written, found)
                    quiet, named = quiet + (rule.id not in hit), named + bool(found)
        return quiet, named

    quiet, named = asyncio.run(run())
    assert 300 < quiet < 1000 and named > 0.7 * quiet


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        ({"by": "txn.attributes.agent"}, ["no transaction has the attribute agent"]),
        ({"by": ["txn.attributes.fee", "device.id"]}, ["no transaction has a device"]),
        ({"by": "customer.attributes.id_number"}, ["no party has imported details"]),
        ({"by": "txn.amount", "agg": "distinct_counterparties"}, ["no transaction has a counterparty"]),
        ({"by": "txn.type", "agg": "distinct", "of": "txn.country"}, ["no transaction has a country"]),
        ({"entity": "customer", "agg": "distinct", "of": "txn.attributes.fee"}, []),
        ({"by": ["customer.external_id", "txn.amount"]}, []),
    ],
)
def test_a_feature_on_a_field_that_no_record_has_is_always_empty(feature, expected):
    features = {"n": {"agg": "count", "window": "1h"} | feature}
    assert lacking("features.n >= 3", [{"attributes": {"fee": 1}}], features=features) == expected


def test_a_rule_on_events_lacks_their_type_and_needs_no_transaction():
    login = {"direction": "event", "type": "login", "amount": None}
    assert lacking("true", [login], events="login") == []
    assert lacking("true", [{}, login], events="sim_swap") == ["no account event has the type sim_swap"]
    assert lacking("device.is_new", [{"device_fingerprint": "d"}, login], events="login") == [
        "no account event has a device"
    ]
