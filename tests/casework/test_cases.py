from datetime import datetime, timedelta
from uuid import uuid4

from speculapro.casework.merge import OpenCase, escalate
from tests.support.books import START, hit_on, payment

CLOSING = ("--disposition", "true_positive", "--reason", "reported")


def open_case(book, *options):
    book.record(hit_on(payment("t-0"), severity="medium"))
    [alert] = book.rows("alerts", "list")
    return book.cli("cases", "open", "--alert", alert["id"], *options).stdout.strip()


def shown(book, case_id):
    [case] = book.rows("cases", "show", case_id)
    return case


def time_allowed(case):
    return datetime.fromisoformat(case["sla_due_at"]) - datetime.fromisoformat(case["opened_at"])


def test_a_case_takes_its_alerts_severity_and_that_prioritys_deadline(book):
    case = shown(book, open_case(book))
    assert (case["priority"], time_allowed(case)) == ("medium", timedelta(days=3))
    assert [alert["case"] for alert in case["alerts"]] == [case["id"]]
    assert case["id"] in book.refused("cases", "open", "--alert", case["alerts"][0]["id"])
    assert case["id"] in book.refused("cases", "open", "--customer", "c-1")


def test_hits_that_are_no_more_severe_extend_the_alert_and_write_no_event(book):
    case_id = open_case(book)
    book.record(hit_on(payment("t-1"), severity="medium"))
    case = shown(book, case_id)
    assert [alert["hit_count"] for alert in case["alerts"]] == [2]
    assert [event["event"] for event in case["timeline"]] == ["opened"]
    assert book.rows("audit", "list", "--action", "case.link_alert") == []


def test_more_severe_hits_raise_the_priority_and_bring_the_deadline_forward(book):
    case_id = open_case(book, "--priority", "low")
    assert time_allowed(shown(book, case_id)) == timedelta(days=7)
    for _replay in range(2):
        book.record(hit_on(payment("t-1"), severity="critical"))

    case = shown(book, case_id)
    raised_at = datetime.fromisoformat(case["alerts"][0]["updated_at"])
    assert case["priority"] == "critical"
    assert datetime.fromisoformat(case["sla_due_at"]) == raised_at + timedelta(hours=4)
    assert [(event["event"], event["actor"]) for event in case["timeline"][1:]] == [
        ("alert_linked", "system")
    ]
    [entry] = book.rows("audit", "list", "--action", "case.link_alert")
    assert (entry["actor"], entry["target"]) == ("system", case_id)
    assert (entry["before"]["priority"], entry["after"]["priority"]) == ("low", "critical")


def test_a_deadline_never_moves_back():
    case = OpenCase(uuid4(), "low", START + timedelta(hours=1))
    raised = escalate(case, [hit_on(payment(), severity="critical")], {"critical": 4}, START)
    assert (raised.priority, raised.sla_due_at) == ("critical", case.sla_due_at)


def test_a_case_without_an_open_alert_gets_a_new_one_linked(book):
    assert "has no customer 'c-1'" in book.refused("cases", "open", "--customer", "c-1")
    book.look_up(payment())
    assert "has no account 'c-1'" in book.refused("cases", "open", "--account", "c-1")
    case_id = book.cli("cases", "open", "--customer", "c-1").stdout.strip()
    book.record(hit_on(payment("t-1")))
    book.cli("alerts", "close", book.rows("alerts", "list")[0]["id"], *CLOSING)
    book.record(hit_on(payment("t-2")), hit_on(payment("t-3", customer="c-2")))

    case = shown(book, case_id)
    assert [(alert["status"], alert["hit_count"]) for alert in case["alerts"]] == [("closed", 1), ("open", 1)]
    events = [event["event"] for event in case["timeline"]]
    assert events == ["opened", "alert_linked", "alert_closed", "alert_linked"]
    assert "alert_linked" in book.cli("cases", "show", case_id).stdout


def test_closing_a_case_closes_its_alert_and_later_hits_go_to_the_queue(book):
    case_id = open_case(book)
    book.cli("cases", "close", case_id, *CLOSING, "--as", "ama")
    assert "already closed" in book.refused("cases", "close", case_id, *CLOSING)
    book.record(hit_on(payment("t-1"), severity="critical"))

    closed, new = book.rows("alerts", "list")
    assert (closed["disposition"], closed["closed_by"], closed["case"]) == ("true_positive", "ama", case_id)
    assert (new["status"], new["case"]) == ("open", None)
    assert [(case["status"], case["priority"]) for case in book.rows("cases", "list")] == [
        ("closed", "medium")
    ]


def test_a_workspace_can_set_its_own_deadlines(book):
    hours = book.rows("workspace", "sla", "--medium", 10)
    assert [row["hours"] for row in hours] == [4, 24, 10, 168]
    assert time_allowed(shown(book, open_case(book))) == timedelta(hours=10)
