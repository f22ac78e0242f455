"""Assigning, escalating, closing and reopening."""

import asyncio
from datetime import timedelta
from itertools import pairwise

import psycopg
import pytest
from msgspec.structs import replace

from speculapro.base.errors import Conflict, Forbidden, NotFound, RevisionNeeded, Stale, UsageError
from speculapro.casework import (
    alert_actions,
    alerts,
    bulk,
    case_actions,
    case_closing,
    cases,
    evidence,
    workload,
)
from speculapro.workspace.rules import overview
from tests.support.books import hit_on, payment
from tests.support.team import person

CLOSING = ("--disposition", "false_positive", "--reason", "school fees")


def raise_alert(book, customer="c-1", severity="medium", n=0):
    book.record(hit_on(payment(f"{customer}-{n}", customer=customer), severity=severity))
    return book.run(alerts.open_alert_of(book.by(), ("customer", customer)))


def open_case(book, by):
    return book.run(case_actions.open_case(by, str(raise_alert(book).id)))


def shown(book, case):
    return book.run(evidence.show_case(book.by(), case.id))


def pass_deadline(book, table):
    with psycopg.connect(book.admin_url) as admin:
        late = "sla_due_at = now() - interval '1 minute'"
        admin.execute(f"UPDATE {table} SET {late} WHERE workspace_id = %s", [book.workspace.id])


def test_closing_a_case_never_dismisses_a_hit_that_came_after_it_was_read(book):
    ama = person(book, "ama", "analyst")
    case = open_case(book, ama)
    raise_alert(book, severity="critical", n=1)
    with pytest.raises(Stale):
        book.run(case_closing.close_case(ama, case.id, "false_positive", case.revision))
    with pytest.raises(RevisionNeeded):
        book.run(case_closing.close_case(ama, case.id, "false_positive"))
    assert "has changed" in book.refused("cases", "close", case.id, *CLOSING, "--revision", case.revision)
    now = shown(book, case)
    assert (now.status, now.alerts[0].status) == ("open", "open")
    assert "warning" not in book.cli("cases", "close", case.id, *CLOSING, "--revision", now.revision).stderr


@pytest.mark.parametrize("noun", ["alerts", "cases"])
def test_the_released_way_of_closing_still_works_and_warns(book, noun):
    case = open_case(book, book.by())
    item = case if noun == "cases" else shown(book, case).alerts[0]
    assert "--revision" in book.cli(noun, "close", item.id, *CLOSING).stderr
    assert book.rows(noun, "list")[0]["status"] == "closed"


def test_bulk_closing_leaves_open_what_changed_and_says_so(book):
    ama = person(book, "ama", "analyst")
    seen = [
        bulk.Seen(str(each.id), each.revision) for each in (raise_alert(book, f"c-{n}") for n in range(3))
    ]
    raise_alert(book, "c-1", n=1)
    outcome = book.run(bulk.close_alerts(ama, seen, "duplicate"))
    assert (len(outcome.done), [each.id for each in outcome.refused]) == (2, [seen[1].id])
    assert [each["subject"] for each in book.rows("alerts", "list", "--status", "open")] == ["c-1"]


def test_an_alerts_deadline_follows_its_severity_forward_only(book):
    first = raise_alert(book, severity="low")
    assert first.sla_due_at - first.opened_at == timedelta(days=7)
    raised = raise_alert(book, severity="critical", n=1)
    assert raised.sla_due_at - raised.updated_at == timedelta(hours=4)
    assert raise_alert(book, severity="critical", n=2).sla_due_at == raised.sla_due_at


@pytest.mark.parametrize("noun", ["alerts", "cases"])
def test_a_breach_outlives_closing_and_reopening(book, noun):
    raise_alert(book) if noun == "alerts" else open_case(book, book.by())
    [item] = book.rows(noun, "list")
    assert (item["overdue"], item["breached"], book.rows(noun, "list", "--breached")) == (False, False, [])
    pass_deadline(book, noun)
    for words, state in (
        (("list",), ("open", True, True)),
        (("close", item["id"], *CLOSING), ("closed", False, True)),
        (("reopen", item["id"], "--reason", "new facts"), ("open", False, True)),
    ):
        book.cli(noun, *words)
        [item] = book.rows(noun, "list", "--breached")
        assert (item["status"], item["overdue"], item["breached"]) == state
        assert len(book.rows(noun, "list", "--overdue")) == item["overdue"]


def test_a_lower_priority_buys_no_time(book):
    case = open_case(book, book.by())
    sooner = book.run(case_actions.set_priority(book.by(), case.id, "critical")).sla_due_at
    assert sooner < case.sla_due_at
    book.cli("cases", "set-priority", case.id, "low")
    assert (shown(book, case).priority, shown(book, case).sla_due_at) == ("low", sooner)


def test_people_who_take_the_next_at_once_get_different_alerts_most_urgent_first(book):
    people = [person(book, f"p{n}", "analyst") for n in range(4)]
    for n, severity in enumerate(["low", "critical", "medium", "high", "critical", "high"]):
        raise_alert(book, f"c-{n}", severity)

    async def together():
        return await asyncio.gather(*map(alert_actions.take_next_alert, people))

    taken = book.run(together())
    assert sorted(each.subject for each in taken) == ["c-1", "c-3", "c-4", "c-5"]
    assert [each.assignee for each in taken] == [by.actor.name for by in people]
    assert [book.run(alert_actions.take_next_alert(people[0])).severity for _ in "12"] == ["medium", "low"]
    with pytest.raises(NotFound):
        book.run(alert_actions.take_next_alert(people[0]))


def test_work_goes_only_to_someone_who_can_do_it(book):
    alert = raise_alert(book)
    person(book, "aud", "auditor"), person(book, "gone", "analyst"), person(book, "ama", "analyst")
    book.cli("users", "disable", "gone@bank.example")
    for name in ("aud", "gone", "nobody"):
        assert "is not an analyst" in book.refused(
            "alerts", "assign", alert.id, "--to", f"{name}@bank.example"
        )
    book.cli("alerts", "assign", alert.id, "--to", "Ama@Bank.example")
    assert len(book.rows("alerts", "list", "--assignee", "ama@bank.example")) == 1
    assert book.rows("alerts", "list", "--assignee", "none") == []


def test_whoever_has_a_case_has_its_open_alert(book):
    ama, kofi = person(book, "ama", "analyst"), person(book, "kofi", "analyst")
    book.look_up(payment())
    case = book.run(case_actions.open_case(ama, subject="c-1"))
    alert = raise_alert(book)
    assert (case.assignee, alert.assignee) == (ama.actor.name, ama.actor.name)
    book.run(alert_actions.assign_alert(kofi, alert.id, "me"))
    now = shown(book, case)
    assert (now.assignee, now.alerts[0].assignee) == (kofi.actor.name, kofi.actor.name)


def test_only_an_officer_decides_an_escalated_case_and_may_send_it_back(book):
    ama, esi = person(book, "ama", "analyst"), person(book, "esi", "officer")
    case = open_case(book, ama)
    with pytest.raises(UsageError, match="is not an officer"):
        book.run(case_actions.escalate(ama, case.id, "me"))
    case = book.run(case_actions.escalate(ama, case.id))
    [alert] = shown(book, case).alerts
    with pytest.raises(Forbidden):
        book.run(case_closing.close_case(ama, case.id, "duplicate", case.revision))
    with pytest.raises(Forbidden):
        book.run(alert_actions.close_alert(ama, alert.id, "duplicate", alert.revision))
    with pytest.raises(NotFound):
        book.run(case_actions.take_next_case(ama))
    assert book.run(case_actions.take_next_case(esi)).assignee == esi.actor.name
    case = book.run(case_actions.send_back(esi, case.id))
    assert (case.assignee, case.escalated_at) == (ama.actor.name, None)
    assert (
        book.run(case_closing.close_case(ama, case.id, "duplicate", case.revision)).closed_by
        == ama.actor.name
    )


def test_a_second_person_must_agree_on_the_same_hits_and_the_same_finding(book):
    book.cli("workspace", "policy", "--second-person-closes")
    ama, esi, yaw = (
        person(book, "ama", "analyst"),
        person(book, "esi", "officer"),
        person(book, "yaw", "analyst"),
    )
    case = open_case(book, ama)

    def close(by, disposition="false_positive"):
        return book.run(case_closing.close_case(by, case.id, disposition, shown(book, case).revision))

    assert (close(ama).status, len(book.rows("cases", "list", "--for-officer"))) == ("open", 1)
    claimed = replace(esi, actor=replace(esi.actor, is_verified=False, roles=None))
    for by in (ama, yaw, claimed):
        with pytest.raises(Forbidden):
            close(by)
    raise_alert(book, severity="critical", n=1)
    assert shown(book, case).close_asked_by is None
    close(ama)
    assert close(esi, "true_positive").close_asked_by == esi.actor.name
    with pytest.raises(Forbidden):
        close(esi, "true_positive")
    close(ama)
    closed = close(esi)
    assert (closed.status, closed.closed_by, closed.close_asked_by) == ("closed", esi.actor.name, None)
    assert shown(book, case).timeline[-1].details["asked_by"] == ama.actor.name


def test_reopening_a_case_takes_back_the_finding_on_the_alert_closed_with_it(book):
    case = open_case(book, book.by())
    book.cli("alerts", "close", shown(book, case).alerts[0].id, *CLOSING)
    raise_alert(book, n=1)
    book.cli("cases", "close", case.id, *CLOSING)
    assert "cases reopen" in book.refused("alerts", "reopen", shown(book, case).alerts[1].id, "--reason", "x")
    book.cli("cases", "reopen", case.id, "--reason", "new facts")
    now = shown(book, case)
    assert (now.status, now.disposition) == ("open", None)
    assert [(each.status, each.disposition) for each in now.alerts] == [
        ("closed", "false_positive"),
        ("open", None),
    ]
    assert raise_alert(book, n=2).id == now.alerts[1].id


def test_reopening_never_gives_a_subject_two_open_alerts_or_cases(book):
    by, old = book.by(), raise_alert(book, "c-2")
    book.run(alert_actions.close_alert(by, old.id, "duplicate"))
    raise_alert(book, "c-2", n=1)
    with pytest.raises(Conflict, match="another open alert"):
        book.run(alert_actions.reopen_alert(by, old.id))

    case = open_case(book, by)
    book.run(case_closing.close_case(by, case.id, "duplicate"))
    newer = raise_alert(book, n=1)
    book.run(case_closing.reopen_case(by, case.id))
    assert [each.id for each in shown(book, case).alerts if each.status == "open"] == [newer.id]
    book.run(case_closing.close_case(by, case.id, "duplicate"))
    book.run(case_actions.open_case(by, subject="c-1"))
    with pytest.raises(Conflict, match="another open case"):
        book.run(case_closing.reopen_case(by, case.id))
    assert len(book.run(cases.list_cases(by, cases.CaseFilter(status="open")).page(9)).items) == 1


def test_notes_and_attachments_are_kept_whole_and_within_their_limit(book):
    case = open_case(book, book.by())
    book.cli("cases", "note", case.id, "Called.\nNo answer.", "--as", "Ama")
    (book.directory / "scan.pdf").write_bytes(bytes(range(256)))
    attachment = book.cli("cases", "attach", case.id, book.directory / "scan.pdf").stdout.strip()
    book.cli("cases", "download", case.id, attachment[:8], "--out", book.directory / "copy")
    assert (book.directory / "copy").read_bytes() == bytes(range(256))
    assert "exists" in book.refused(
        "cases", "download", case.id, attachment, "--out", book.directory / "copy"
    )
    (book.directory / "big").write_bytes(b"x" * ((10 << 20) + 1))
    assert "over 10 MiB" in book.refused("cases", "attach", case.id, book.directory / "big")
    now = shown(book, case)
    assert [(each.name, each.size) for each in now.attachments] == [("scan.pdf", 256)]
    assert (now.timeline[1].actor, now.timeline[1].details["text"]) == ("Ama", "Called.\nNo answer.")


def test_an_id_may_be_cut_short_while_it_is_the_only_one(book):
    book.record(*(hit_on(payment(f"t-{n}", customer=f"c-{n}")) for n in range(1500)))
    ids = sorted(each["id"] for each in book.rows("alerts", "list"))
    shared = next(one[:4] for one, other in pairwise(ids) if one[:4] == other[:4])
    assert "give more of it" in book.refused("alerts", "assign", shared, "--to", "none")
    book.cli("alerts", "close", ids[7][:13].upper(), *CLOSING)
    assert [each["id"] for each in book.rows("alerts", "list", "--status", "closed")] == [ids[7]]
    assert [each["id"] for each in book.rows("alerts", "list", "--search", ids[7][:13])] == [ids[7]]


def test_bulk_says_what_was_done_though_one_was_locked(book):
    ama, other = person(book, "ama", "analyst"), book.by()
    seen = [
        bulk.Seen(str(each.id), each.revision) for each in (raise_alert(book, f"c-{n}") for n in range(3))
    ]

    async def close_while_locked():
        await ama.conn.execute("SET lock_timeout = '20ms'")
        async with other.transaction():
            await alerts.lock_alert(other, seen[1].id)
            return await bulk.close_alerts(ama, seen, "duplicate")

    outcome = book.run(close_while_locked())
    assert ([str(id) for id in outcome.done], len(outcome.refused)) == ([seen[0].id], 2)
    assert len(book.rows("alerts", "list", "--status", "open")) == 2


def test_closing_or_reopening_its_alert_withdraws_a_request_to_close_the_case(book):
    book.cli("workspace", "policy", "--second-person-closes")
    esi = person(book, "esi", "officer")
    case = open_case(book, esi)
    [alert] = shown(book, case).alerts
    for words in (("close", alert.id, *CLOSING), ("reopen", alert.id, "--reason", "new facts")):
        assert book.run(
            case_closing.close_case(esi, case.id, "true_positive", shown(book, case).revision)
        ).close_asked_by
        book.cli("alerts", *words)
        assert shown(book, case).close_asked_by is None


def test_a_claimed_name_is_marked_and_is_given_only_what_its_user_could_take(book):
    ama = person(book, "ama", "analyst")
    book.look_up(payment(customer="c-8"), payment(customer="c-9"))
    urgent, plain = (
        book.run(case_actions.open_case(book.by(), None, "customer", *each))
        for each in (("c-8", "critical"), ("c-9", "low"))
    )
    book.run(case_actions.escalate(ama, urgent.id))
    assert book.cli("cases", "take-next", "--as", ama.actor.name).stdout.strip() == str(plain.id)
    assert "now 0, not 1" in book.refused("cases", "close", plain.id, *CLOSING, "--hits", 1)
    book.cli("cases", "close", plain.id, *CLOSING, "--hits", 0, "--as", ama.actor.name)
    alert = raise_alert(book)
    closed = book.run(alert_actions.close_alert(ama, alert.id, "duplicate", alert.revision))
    assert (shown(book, plain).closer_is_verified, closed.closer_is_verified) == (False, True)


def test_summaries_can_be_read_in_a_read_only_session(book):
    raise_alert(book)
    by = book.by()
    book.run(by.conn.execute("SET default_transaction_read_only = on"))
    assert (book.run(workload.workload(by)).alerts.open, book.run(overview.summarise(by))) == (1, [])
