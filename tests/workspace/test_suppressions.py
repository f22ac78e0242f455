import re
from datetime import UTC, datetime, timedelta

import pytest

from speculapro.engine.evaluator import Evaluator
from speculapro.features.readings import Reading, Signals
from tests.support.books import payment

RULES = "id: a\nscope: account\nwhen: txn.amount > 0.0\n---\nid: b\nwhen: txn.amount > 0.0"


def create(book, *terms, login="speculapro_app"):
    words = ("suppressions", "create", "--until", "30d", "--reason", "payroll", "--as", "ama", *terms)
    return book.cli(*words, login=login).stdout.strip()


def approved(book, *terms):
    created = create(book, *terms)
    book.cli("suppressions", "approve", created, "--as", "kofi")
    return created


def covering(book, record, rule="a", at=None):
    found = book.setup().suppressions.covering(record, rule, at or datetime.now(UTC))
    return found and str(found)


def test_it_works_from_approval_to_revocation_and_the_hit_names_it(book):
    book.deploy(RULES)
    created = create(book, "--customer", "c-1", "--rule", "a")
    book.evaluate(payment("pending", account="a-1"))
    assert "someone else" in book.refused("suppressions", "approve", created, "--as", " AMA")
    book.cli("suppressions", "approve", created, "--as", "kofi")
    book.evaluate(payment("approved", account="a-1"))
    book.cli("suppressions", "revoke", created)
    book.evaluate(payment("revoked", account="a-1"))

    hits = book.rows("hits", "list")
    quiet = [(hit["external_id"], hit["rule"], hit["suppression"]) for hit in hits if not hit["alert"]]
    assert (len(hits), quiet) == (6, [("approved", "a", created)])
    assert "is revoked" in book.refused("suppressions", "approve", created, "--as", "kofi")
    after = [entry["after"].get("status") for entry in book.rows("audit", "list", "--target", created)]
    assert after == [None, "active", "revoked"]


def test_it_starts_and_ends_on_the_instant_in_the_workspaces_zone(new_book):
    book = new_book(timezone="Africa/Lagos")
    created = approved(book, "--customer", "c-1", "--from", "2999-01-01", "--until", "2999-01-02T06:00")
    start, end = datetime(2998, 12, 31, 23, tzinfo=UTC), datetime(2999, 1, 2, 5, tzinfo=UTC)
    tick = timedelta(microseconds=1)
    found = [covering(book, payment(), at=at) for at in (start - tick, start, end - tick, end)]
    assert found == [None, created, created, None]
    assert book.rows("suppressions", "list")[0]["status"] == "scheduled"


def test_it_covers_only_its_own_party_however_a_counterparty_is_spelled(book):
    account, wallet = approved(book, "--account", "x"), approved(book, "--counterparty", "024 000 0089")
    assert covering(book, payment(account="x")) == account
    assert covering(book, payment(customer="x")) is None
    assert covering(book, payment(counterparty=book.counterparty("+233240000089", "mtn", "Shop"))) == wallet
    assert covering(book, payment(counterparty=book.counterparty("+233240000088"))) is None


def test_four_eyes_wants_another_login(new_book):
    book = new_book(four_eyes=True)
    created = create(book, "--customer", "c-1", login="alice")
    assert "second person" in book.refused("suppressions", "approve", created, "--as", "kofi", login="alice")
    book.cli("suppressions", "approve", created, login="bob")
    assert covering(book, payment()) == created


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ((), "say whom"),
        (("--customer", "c", "--account", "a"), "only one"),
        (("--customer", ""), "blank"),
        (("--counterparty", "+-"), "identifies no counterparty"),
        (("--customer", "c", "--rule", "absent"), "has no rule"),
        (("--customer", "c", "--until", "2020-01-01"), "in the future"),
        (("--customer", "c", "--from", "40d"), "later than --from"),
        (("--customer", "c", "--until", "999999999d"), "is not like"),
    ],
)
def test_terms_that_would_cover_nothing_are_refused(book, terms, message):
    assert message in book.refused("suppressions", "create", "--until", "30d", "--reason", "x", *terms)


DECIDING = f"""{RULES}
---
{{id: stop, action: block, realtime: true, when: txn.amount > 0.0}}
---
{{id: look, action: review, realtime: true, when: txn.amount > 0.0}}
"""


@pytest.mark.parametrize(
    ("terms", "named"),
    [
        ((), "look (review), stop (block), any block or review rule deployed later"),
        (("--rule", "stop"), "stop (block)"),
        (("--rule", "a"), None),
        (("--alerts-only",), None),
    ],
)
def test_its_author_and_its_approver_are_told_which_decisions_it_changes(book, terms, named):
    book.deploy(DECIDING)
    made = book.cli("suppressions", "create", "--customer", "c-1", "--until", "1d", "--reason", "x", *terms)
    agreed = book.cli("suppressions", "approve", made.stdout.strip(), "--as", "someone else")
    for told in (made.stderr, agreed.stderr):
        assert re.findall("also turns off (.*)", told) == ([named] if named else [])


def test_a_block_rule_that_is_not_running_yet_is_named_too(book):
    book.cli("rules", "apply", book.file("r.yaml", DECIDING))
    terms = ("--customer", "c-1", "--rule", "stop", "--until", "1d", "--reason", "x")
    assert "turns off stop (block)" in book.cli("suppressions", "create", *terms).stderr


def test_alerts_only_keeps_the_hits_say_unless_another_suppression_takes_it(book):
    def judge():
        (hit,) = Evaluator(book.setup()).evaluate([payment()], [Reading([], Signals())], {}).hits
        return str(hit.suppression), hit.raises_alert, hit.has_say

    book.deploy("{id: stop, action: block, realtime: true, when: txn.amount > 0.0}")
    quiet = approved(book, "--customer", "c-1", "--alerts-only")
    assert judge() == (quiet, False, True)
    whole = approved(book, "--customer", "c-1")
    assert judge() == (whole, False, False)
    assert [row["alerts_only"] for row in book.rows("suppressions", "list")] == [True, False]


@pytest.mark.parametrize(("terms", "falls_back"), [((), False), (("--alerts-only",), True)])
def test_a_rule_that_is_turned_off_for_a_party_asks_for_no_fall_back(book, terms, falls_back):
    book.deploy("{id: r, realtime: true, on_error: fallback, when: txn.attributes.missing}")
    approved(book, "--customer", "c-1", *terms)
    (error,) = Evaluator(book.setup()).evaluate([payment()], [Reading([], Signals())], {}).errors
    assert error.falls_back == falls_back
