"""The bounded explanation that a page shows, on records written straight to their table."""

from datetime import timedelta

import msgspec
import psycopg
import pytest

from speculapro.base.errors import NotFound, UsageError
from speculapro.operations import explain, explain_history
from speculapro.operations.explain import ExplainedHit, explain_hit
from tests.support.books import START, book, hit_on, new_book, payment  # noqa: F401

RULE = """
id: r
features:
  day: {entity: customer, agg: count, window: 24h}
  minute: {entity: customer, agg: count, window: 1m}
when: features.day >= 3 && features.minute >= 1
"""
STORE = """
INSERT INTO records (
    workspace_id, occurred_at, received_at, amount_minor, kafka_offset, kafka_partition, backfill,
    kafka_topic_id, external_id, direction, type, status, customer, original_amount, counterparty)
SELECT %(workspace)s, at, at, 100, n, 0, false, 'topic', 't-' || n,
    'in', 'cash_in', 'completed', 'c-1', 1, 'f-1'
FROM generate_series(1, %(stored)s) n, LATERAL (SELECT %(start)s + (n - %(own)s) * %(step)s) times(at)
"""


def hit_among(book, own, stored, step=timedelta(minutes=1), rule=RULE, features=None):  # noqa: F811
    """The ID of a hit on the `own`th of a customer's `stored` records."""
    book.deploy(rule)
    with psycopg.connect(book.admin_url, autocommit=True) as conn:
        conn.execute("SELECT add_record_month(%s, %s)", [START.year, START.month])
        params = {"workspace": book.workspace.id, "start": START, "own": own, "stored": stored, "step": step}
        conn.execute(STORE, params)
    hit = hit_on(payment(f"t-{own}"), features=features or {"day": own, "minute": 1})
    book.record(hit)
    return str(hit.id)


@pytest.fixture
def busy(book):  # noqa: F811
    book.hit = hit_among(book, own=70, stored=80)
    return book


def test_it_gives_the_reason_and_the_transactions_in_a_form_that_the_api_can_describe(busy):
    explained = busy.run(explain_hit(busy.by(), busy.hit))
    assert "was 70, at or above the threshold of 3" in explained.reason.sentence
    assert [(each.recount, each.reconciled, each.is_complete) for each in explained.features] == [
        *[(70, True, True), (1, True, True)]
    ]
    assert explained.features[1].transactions[0].counterparty_fingerprint == "f-1"
    assert msgspec.json.decode(msgspec.json.encode(explained), type=ExplainedHit).rule["id"] == "r"
    assert msgspec.json.schema(ExplainedHit)


def test_a_feature_that_the_limit_cuts_short_has_no_recount_and_no_verdict(busy):
    day, minute = busy.run(explain_hit(busy.by(), busy.hit, limit=3)).features
    assert [each.external_id for each in day.transactions] == ["t-68", "t-69", "t-70"]
    assert (day.is_complete, day.recount, day.reconciled) == (False, None, None)
    assert (minute.is_complete, minute.reconciled) == (True, True)
    for limit, is_complete in ((69, False), (70, True)):
        assert busy.run(explain_hit(busy.by(), busy.hit, limit)).features[0].is_complete == is_complete


def test_the_limit_has_a_floor_and_a_cap(busy, monkeypatch):
    monkeypatch.setattr(explain, "MAX_RECORDS", 5)
    assert len(busy.run(explain_hit(busy.by(), busy.hit, 10**30)).features[0].transactions) == 5
    with pytest.raises(UsageError, match="at least 1"):
        busy.run(explain_hit(busy.by(), busy.hit, 0))


def test_a_transaction_that_is_not_stored_gives_a_note(book):  # noqa: F811
    explained = book.run(explain_hit(book.by(), hit_among(book, own=70, stored=69)))
    assert "not stored" in explained.note and explained.reason.checks
    assert [(each.value, each.transactions, each.reconciled) for each in explained.features] == [
        *[(70, [], None), (1, [], None)]
    ]


def test_another_workspaces_hit_is_not_found(busy, new_book):  # noqa: F811
    for id_text in (busy.hit, busy.hit[:8]):
        with pytest.raises(NotFound, match="has no hit"):
            busy.run(explain_hit(new_book().by(), id_text))


def test_the_command_takes_a_prefix_unless_it_is_a_transactions_id(busy):
    assert {each["hit"] for each in busy.rows("hits", "explain", busy.hit[:8])} == {busy.hit}
    assert "has no hit" in busy.refused("hits", "explain", busy.hit[:7])
    busy.record(hit_on(payment(busy.hit[:8]), features={"day": 3, "minute": 1}))
    assert f"{busy.hit[:8]!r} is not stored" in busy.refused("hits", "explain", busy.hit[:8])


def test_the_table_is_short_and_the_other_formats_are_complete(busy):
    table = busy.cli("hits", "explain", busy.hit).stdout
    assert "was 70, at or above" in table and "the 20 more" in table
    assert " t-21 " in table and " t-20 " not in table
    assert len(busy.rows("hits", "explain", busy.hit)[0]["transactions"]) == 70
    header, *rows = busy.cli("hits", "explain", busy.hit, "--format", "csv").stdout.splitlines()
    assert "received_at,counterparty_fingerprint,reverses" in header and len(rows) == 71


BY_TYPE = """
id: r
features:
  alike: {by: txn.type, agg: count, window: 24h}
  last: {by: txn.type, agg: recent, limit: 2, window: 24h}
when: features.alike >= 3
"""


@pytest.fixture
def by_type(book):  # noqa: F811
    book.hit = hit_among(book, own=70, stored=80, rule=BY_TYPE, features={"alike": 70, "last": [1.0, 1.0]})
    return book


@pytest.mark.parametrize(
    ("limit", "searched", "reconciled"), [(70, 70, True), (69, 70, None), (70, 69, None)]
)
def test_a_search_for_a_key_is_bounded_in_records(by_type, monkeypatch, limit, searched, reconciled):
    monkeypatch.setattr(explain_history, "MOST_SEARCHED", searched)
    alike, last = by_type.run(explain_hit(by_type.by(), by_type.hit, limit)).features
    assert (alike.reconciled, alike.by, last.reconciled) == (reconciled, ["cash_in"], True)


def test_a_search_that_runs_out_of_time_leaves_the_hit_its_reason(by_type, monkeypatch):
    monkeypatch.setitem(explain_history.SQL, "patience", "SET LOCAL statement_timeout = '200ms'")
    monkeypatch.setitem(explain_history.SQL, "entity", "SELECT pg_sleep(30)")
    explained = by_type.run(explain_hit(by_type.by(), by_type.hit))
    assert "was 70" in explained.reason.sentence
    assert [(each.is_complete, each.reconciled) for each in explained.features] == [(False, None)] * 2
