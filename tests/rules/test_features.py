"""`by`, `of`, `limit` and `events` as a rule file spells them."""

import asyncio
import json

import pytest

from speculapro.backtest.budget.levers import find_levers
from speculapro.backtest.stories import run_stories
from speculapro.base.errors import UserError
from speculapro.rules.definition import from_document, from_stored
from speculapro.rules.files import load_draft
from speculapro.rules.unloadable import describe
from tests.features.harness import new_workspace, record

FEES = """
id: fees
features:
  fees: {by: txn.attributes.agent, agg: sum, of: txn.attributes.fee, window: 1h}
  doubled: {entity: customer, agg: max, of: "-2.0 * double(txn.attributes.fee)", window: 1h}
  people: {by: customer.attributes.id_number, agg: distinct, of: customer.external_id, window: 1h}
  last: {by: "[customer.external_id, txn.type]", agg: recent, limit: 2, window: 1h, exclude_current: true}
when: features.fees > 2.0 && txn.amount in features.last
tests:
- name: as text and as numbers
  customer: {attributes: {id_number: 12}}
  records:
  - {amount: 5, attributes: {agent: 7, fee: "1.50"}, features: {fees: 1.5, doubled: -3, last: []}}
  - {amount: 6, attributes: {fee: 9}, features: {fees: 0, last: [5]}}
  - {attributes: {agent: "7"}, customer_external_id: c-2, features: {fees: 1.5, people: 2}}
  - {amount: 5, attributes: {agent: 7.0, fee: 0.625}, hit: true, features: {fees: 2.125, last: [6, 5]}}
"""
SWAPS = """
id: swaps
events: [SIM_swap, pin_reset]
features: {swaps: {entity: customer, agg: count, direction: event, type: sim_swap, window: 7d}}
when: txn.direction == "event" && (features.swaps >= 2 || customer.hours_since.sim_swap < 1.0)
tests:
- name: only its own events
  records:
  - {direction: event, type: sim_swap, backfill: true}
  - {at: 10m, direction: event, type: pin_reset, hit: true}
  - {at: 2h, direction: event, type: pin_reset}
  - {direction: event, type: sim_swap, hit: true, features: {swaps: 2}}
  - {direction: event, type: login}
  - {type: sim_swap}
"""


def test_their_stories_hold():
    results = asyncio.run(run_stories([load_draft(FEES), load_draft(SWAPS)]))
    assert [each.failures for each in results] == [[], []]


def test_they_are_stored_only_where_they_are_used():
    plain = load_draft("{id: r, when: 'true', features: {n: {entity: device, agg: count, window: 1h}}}")
    assert "events" not in plain.document
    assert plain.document["features"] == {"n": {"entity": "device", "agg": "count", "window": "1h"}}
    for rule in map(load_draft, (FEES, SWAPS)):
        assert from_stored(rule.canonical).canonical == rule.canonical
    assert load_draft(SWAPS).document["events"] == ["pin_reset", "sim_swap"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "give entity"),
        ({"by": []}, "give entity"),
        ({"entity": "customer", "by": "txn.type"}, "by takes the place of entity"),
        ({"by": ["txn.type"] * 9}, "the limit is 8"),
        ({"by": "txn.atributes.agent"}, "by: .*did you mean"),
        ({"by": "customer.age_days"}, "imported details"),
        ({"by": "txn.type", "hours": "same_hour", "window": "90d"}, "hours needs entity: customer"),
        ({"by": "txn.type", "of": "txn.amount"}, "count takes no of"),
        ({"by": "txn.type", "agg": "distinct"}, "distinct needs of"),
        ({"by": "txn.type", "agg": "sum", "of": "txn.has_device"}, "sum needs a number"),
        ({"by": "txn.type", "agg": "sum", "of": "customer.attributes.income"}, "details can change"),
        ({"by": "txn.type", "agg": "sum", "direction": "event"}, "or give of"),
        ({"by": "txn.type", "agg": "recent"}, "recent needs limit"),
        ({"by": "txn.type", "agg": "recent", "limit": 0}, "from 1 to 200"),
        ({"by": "txn.type", "agg": "recent", "limit": 201}, "from 1 to 200"),
        ({"by": "txn.type", "agg": "recent", "limit": 2, "net": True}, "net is for"),
        ({"by": "txn.type", "limit": 2}, "limit is for agg: recent"),
    ],
)
def test_a_feature_that_makes_no_sense_is_refused(keys, message):
    with pytest.raises(UserError, match=f"feature n: .*{message}"):
        load_draft(
            json.dumps(
                {"id": "r", "when": "true", "features": {"n": {"agg": "count", "window": "1h"} | keys}}
            )
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"events": []}, "events must name"),
        ({"events": " "}, "events must name"),
        ({"realtime": True}, "no real-time decision"),
        ({"statuses": ["failed"]}, "no status"),
        ({"scope": "counterparty"}, "no counterparty"),
        ({"when": "txn.direction == 'out'"}, "event"),
    ],
)
def test_a_rule_on_events_refuses_what_only_money_has(keys, message):
    with pytest.raises(UserError, match=message):
        load_draft(json.dumps({"id": "r", "when": "true", "events": ["sim_swap"]} | keys))


def test_a_rule_on_events_that_will_not_load_misses_only_those():
    broken = describe("r", 1, False, {"events": ["sim_swap"]}, "why")
    sent = [record(direction="event", type="sim_swap"), record(direction="event", type="login"), record()]
    assert list(map(broken.runs_on, sent)) == [True, False, False]


def test_a_budget_leaves_alone_a_parameter_that_by_or_of_reads():
    feature = {"by": "int(txn.amount / params.band)", "agg": "count", "window": "1h"}
    when = "features.n >= params.most && txn.amount > params.band"
    rule = from_document(
        {"id": "r", "params": {"band": 50.0, "most": 3}, "features": {"n": feature}, "when": when}
    )
    assert [lever.keys for lever in find_levers(rule, new_workspace())] == [("most",)]
