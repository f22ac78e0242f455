import asyncio
import re
from pathlib import Path

from speculapro.backtest.stories import run_stories
from speculapro.rules.files import load_rules

COUNTING = """\
id: r
params: {most: 2}
features:
  n: {entity: customer, agg: distinct_counterparties, window: 1h}
when: features.n > params.most
tests:
"""


def failures(backtest, text):
    backtest.write(r_yaml=text)
    return [result.failures for result in asyncio.run(run_stories(load_rules(["r.yaml"])))]


def test_each_story_starts_empty_and_can_change_parameters(backtest):
    stories = """\
- {name: a, records: [{counterparty: "p{n}", repeat: 3, hit: last, features: {n: 3}}]}
- {name: b, records: [{counterparty: "q{n}", repeat: 3, every: 40m}]}
- {name: c, params: {most: 0}, records: [{counterparty: p, repeat: 2, hit: true, features: {n: 1}}]}
"""
    assert failures(backtest, COUNTING + stories) == [[], [], []]


def test_a_story_that_does_not_hold_says_where_and_why(backtest):
    stories = """\
- {name: missed, records: [{counterparty: p, hit: true}]}
- {name: extra, records: [{counterparty: "p{n}", repeat: 5}]}
- {name: value, records: [{counterparty: p, features: {n: 2}}]}
- {name: event, records: [{direction: event, type: login, hit: true}]}
"""
    assert failures(backtest, COUNTING + stories) == [
        ["r.yaml:7: record 1 should hit and did not (n = 1)"],
        ["r.yaml:8: record 3 hit and should not (n = 3)"],
        ["r.yaml:9: record 1 read n = 1, not 2"],
        ["r.yaml:10: record 1 runs no rules: it is an event, history or a duplicate"],
    ]


def test_a_rule_that_errors_fails_even_a_story_without_hits(backtest):
    ((failure,),) = failures(
        backtest, "id: r\nwhen: txn.attributes.x == 1\ntests: [{name: a, records: [{}]}]"
    )
    assert failure.startswith("r.yaml:3: record 1 made the rule fail")


def test_a_story_sets_its_zone_parties_lists_and_events(backtest):
    text = """\
id: r
when: >
  txn.hour == 14 && customer.kyc_level == "tier1" && account.age_days == 3.125 && counterparty.is_placeholder
  && txn.country in lists.watched && has(customer.hours_since.sim_swap)
  && customer.hours_since.sim_swap == 1.5
tests:
- name: a
  timezone: Asia/Kolkata
  start: 2026-06-01T11:00:00
  customer: {kyc_level: Tier1}
  account: {age_days: 3}
  lists: {watched: [NO]}
  defaults: {country: NO, counterparty: shop}
  records: [{}, {at: 1h30m, direction: event, type: sim_swap}, {at: 3h, hit: true}]
"""
    assert failures(backtest, text) == [[]]


def test_the_example_in_the_docs_passes_its_stories(backtest):
    page = (Path(__file__).parents[2] / "docs/reference/rules.md").read_text()
    assert failures(backtest, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0]) == [[], []]


def test_a_story_can_be_about_wallets_and_their_segments(backtest):
    text = """\
id: r
features: {n: {entity: account, agg: count, window: 1h}}
when: >
  counterparty.is_customer && counterparty.segment == "agent" && customer.external_id in lists.watched
  && customer.birth_date < "2000-01-01" && customer.nationality == "TG" && customer.name == "Afi"
tests:
- name: a
  wallets: true
  country: GH
  customer: {name: Afi, birth_date: 1990-03-04, nationality: tg}
  counterparty: {segment: Agent}
  lists: {watched: [0240000071]}
  records:
  - {customer_external_id: "0240000071", counterparty: "0240000072"}
  - {customer_external_id: "0240000072"}
  - {at: 1m, customer_external_id: "233240000071", counterparty: "0240000072", hit: true, features: {n: 2}}
  - {customer_external_id: "0240000071", counterparty: {customer_external_id: till-1}, hit: true}
"""
    assert failures(backtest, text) == [[]]
