import csv
import io
import json

import pytest

from tests.support.books import hit_on, payment

RULE = """
id: custom.split_cash
description: Cash deposits that together pass the threshold
params: {threshold: 50000.0}
features:
  cash_24h: {entity: customer, agg: sum, window: 24h}
when: features.cash_24h >= params.threshold && !customer.is_placeholder == false
"""


def test_show_tells_the_story_with_the_rule_as_it_was(book):
    book.deploy(RULE)
    book.evaluate(payment("t-7", 9_500_00, counterparty=book.counterparty("0240000089")), value=57000.5)
    book.deploy(RULE.replace("50000.0", "90000.0"))
    [alert] = book.rows("alerts", "list")

    text = " ".join(book.cli("alerts", "show", alert["id"]).stdout.split())
    for part in (
        "custom.split_cash, version 1",
        "when: features.cash_24h >= params.threshold",
        "params.threshold 50000.0",
        "t-7 cash_in in 9,500.00 GHS from 0240000089",
        "features.cash_24h 57000.5",
        "customer.is_placeholder true",
    ):
        assert part in text
    [told] = book.rows("alerts", "show", alert["id"])
    assert [hit["features"] for hit in told["story"][0]["hits"]] == [{"cash_24h": 57000.5}]


def test_show_marks_inexact_values_and_cuts_a_long_parameter_short(book):
    book.deploy(RULE.replace("50000.0}", f"50000.0, agents: {[f'agent-{n}' for n in range(9000)]}}}"))
    book.record(hit_on(payment(), "custom.split_cash", features={"cash_24h": 57000.5}, inexact=["cash_24h"]))
    text = book.cli("alerts", "show", book.rows("alerts", "list")[0]["id"]).stdout
    assert "57000.5 (inexact: it may be off)" in text
    assert "agent-1" in text
    assert len(text) < 3000


def test_listings_have_their_promised_keys(book):
    book.record(hit_on(payment()))
    book.cli("cases", "open", "--customer", "c-1")
    promised = {
        "hits": "external_id direction occurred_at evaluated_at rule version shadow suppression alert"
        " features inputs",
        "alerts": "status severity hit_count exposure rules case opened_at updated_at",
        "cases": "status priority sla_due_at",
    }
    for noun, keys in promised.items():
        assert book.rows(noun, "list")[0].keys() >= {"id", "subject_type", "subject", *keys.split()}
        assert len(book.cli(noun, "list").stdout.splitlines()) == 2


def test_listings_are_complete_unless_limited_or_filtered(book):
    book.record(*(hit_on(payment(f"t-{n}", customer=f"c-{n % 3}"), f"r{n % 2}") for n in range(2100)))
    assert [hit["external_id"] for hit in book.rows("hits", "list")] == [f"t-{n}" for n in range(2100)]
    newest = book.rows("hits", "list", "--rule", "r0", "--subject", "c-0", "--limit", 2)
    assert [hit["external_id"] for hit in newest] == ["t-2088", "t-2094"]
    assert len(book.rows("alerts", "list", "--since", "1h")) == 3
    assert book.rows("alerts", "list", "--since", "2999-01-01") == []
    assert book.rows("alerts", "list", "--status", "closed") == []
    assert "is not like" in book.refused("alerts", "list", "--since", "03/04/2026")


def test_closing_takes_a_disposition_and_a_reason_and_is_audited(book):
    book.record(hit_on(payment("t-1")), hit_on(payment("t-2")))
    close = ("alerts", "close", book.rows("alerts", "list")[0]["id"])
    disposition, reason = ("--disposition", "false_positive"), ("--reason", "school fees")
    assert "--reason" in book.refused(*close, *disposition)
    assert "blank" in book.refused(*close, *disposition, "--reason", " ")
    assert "--disposition" in book.refused(*close, *reason)
    assert "now 2, not 1" in book.refused(*close, *disposition, *reason, "--hits", 1)
    book.cli(*close, *disposition, *reason, "--hits", 2, "--as", "Ama", login="alice")
    assert "already closed by 'Ama'" in book.refused(*close, *disposition, *reason)

    [entry] = book.rows("audit", "list", "--action", "alert")
    assert (entry["actor"], entry["login"], entry["reason"]) == ("Ama", "alice", "school fees")
    assert (entry["before"]["status"], entry["after"]["status"]) == ("open", "closed")
    assert entry["os_user"]
    assert entry["host"]


@pytest.mark.parametrize("noun", ["alerts", "cases"])
def test_a_wrong_id_gets_one_line(book, noun):
    assert "is not an ID" in book.refused(noun, "show", "abc")
    assert "has no" in book.refused(noun, "show", "0" * 32)


def test_users_text_stays_text_everywhere(book):
    nasty = "=cmd()\x1b[2J\x9b[bold]\u202e\r\n'; --%s"
    book.deploy('id: r\ndescription: "\\e[2J"\nwhen: customer.external_id != "" && counterparty.name != ""')
    book.evaluate(payment(nasty, customer=nasty, type=nasty, counterparty=book.counterparty("1", name=nasty)))
    [alert] = book.rows("alerts", "list")
    case = book.cli("cases", "open", "--alert", alert["id"], "--as", nasty, "--reason", nasty).stdout.strip()
    assert alert["subject"] == nasty

    listings = [(noun, "list") for noun in ("alerts", "hits", "cases", "audit", "parties")]
    commands = [(*words, "--format", name) for words in listings for name in ("table", "jsonl", "csv")]
    for words in [*commands, ("alerts", "show", alert["id"]), ("cases", "show", case)]:
        output = book.cli(*words).stdout_bytes.decode()
        assert "[bold]" in output, words
        assert output.replace("\n", "").isprintable(), words
        if "csv" in words:
            assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(output)) for cell in row)


def test_a_large_alert_is_summed_up_and_its_jsonl_is_whole(book):
    book.deploy("id: a\nwhen: txn.amount > 0.0\n---\nid: b\nwhen: txn.amount > 0.0")
    made = [hit_on(payment(f"t-{n}", minutes=n * 7 % 2500), "a" if n else "b") for n in range(2500)]
    book.record(*made[:1200])
    book.record(*made[1200:])
    [alert] = book.rows("alerts", "list")
    text = book.cli("alerts", "show", alert["id"]).stdout
    assert all(
        part in text for part in ("2500, the newest 20 shown", "(medium), 2,499 hits", "(medium), 1 hit")
    )
    assert len(text) < 6000

    [told] = book.rows("alerts", "show", alert["id"])
    assert [(each["rule"]["id"], each["hit_count"]) for each in told["story"]] == [("b", 1), ("a", 2499)]
    in_time = [hit.records[0].external_id for hit in sorted(made, key=lambda hit: hit.occurred_at)]
    assert [hit["external_id"] for each in told["story"] for hit in each["hits"]] == in_time
    [told] = book.rows("alerts", "show", alert["id"], "--limit", 2)
    assert [hit["external_id"] for each in told["story"] for hit in each["hits"]] == ["t-2498", "t-2499"]
    assert len(book.cli("hits", "list").stdout.splitlines()) == 2501


def test_the_feed_goes_on_from_its_cursor(book):
    book.record(hit_on(payment("t-1")))
    first = book.cli("feed")
    book.record(hit_on(payment("t-2")))
    second = book.cli("feed", "--cursor", first.stderr.split()[-1])
    assert [json.loads(each.stdout)["type"] for each in (first, second)] == ["alert.opened", "alert.updated"]
