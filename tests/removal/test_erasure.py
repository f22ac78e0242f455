import hashlib
import json
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from speculapro.base.errors import Forbidden
from speculapro.base.settings import RedisSettings
from speculapro.casework import attachments, case_actions, deferred
from speculapro.casework.feed import read_feed
from speculapro.removal import erasing, erasures, holds
from speculapro.removal.stored_rows import StoredRows
from speculapro.workspace.access.requester import Actor, Requester
from tests.removal.vault import YEAR
from tests.roles.worker import test_screening
from tests.support import findings
from tests.support.books import hit_on
from tests.support.stack import eventually
from tests.workspace.party_records import load

REF, ACCOUNT, NAME, CARD, PHONE = "cu-4471", "ac-9902", "Yaa Asantewaa Ofori", "GHA-555123456-7", "0244123987"
THEIRS = (
    REF,
    ACCOUNT,
    "Asantewaa",
    CARD,
    PHONE[1:],
    "beekeeper",
    "1971-02-03",
    "198.51.100.9",
    "their-phone",
)
PEOPLE = (
    "kind,external_id,name,birth_date,attributes.card,attributes.phone,attributes.job,attributes.kin\n"
    f"customer,{REF},{NAME},1971-02-03,{CARD},{PHONE},beekeeper,\n"
    f"account,{ACCOUNT},,,,,,\n"
    f"customer,other,Kofi Mensah,,GHA-1,,teacher,sister of {NAME}\n"
)


def lived_in(vault):
    """The customer, wherever one can get to."""
    load(vault, PEOPLE)
    load(vault, PEOPLE.replace("teacher", "farmer").replace("beekeeper", "beekeeper "))
    shop, them = vault.counterparty("shop"), replace(vault.counterparty("X-77", "mtn", NAME), customer=REF)
    own = {
        "account": ACCOUNT,
        "device": "their-phone",
        "ip": "198.51.100.9",
        "attributes": {"job": "beekeeper"},
    }
    alone = vault.paid(f"{REF}-1", REF, 3, counterparty=vault.counterparty("own-bank", name=NAME), **own)
    shopping = vault.paid(f"{REF}-2", REF, 2, counterparty=shop, status="pending", **own)
    vault.paid(f"{REF}-2", REF, 2, counterparty=shop, **own)
    vault.paid(
        "o-1", "other", 2, counterparty=shop, attributes={"memo": f"gift for {NAME.upper()}", "n": 1e20}
    )
    to_them = vault.paid("o-2", "other", 1, counterparty=them, attributes={"recipient": CARD})
    vault.paid("o-3", "other", 1, counterparty=vault.counterparty("+233 24 412 3987"))
    vault.alert(alone, inputs={"customer.name": NAME})
    vault.alert(alone, rule="open", closed=False, subject_type="account", subject=ACCOUNT)
    vault.alert(
        to_them, rule="on them", subject_type="counterparty", subject=them.fingerprint, subject_name="X-77"
    )
    about_shop = {"subject_type": "counterparty", "subject": shop.fingerprint, "subject_name": "shop"}
    vault.alert(
        shopping, closed=False, inputs={"txn.attributes.job": "beekeeper", "txn.amount": 100.0}, **about_shop
    )
    case = vault.case(shopping, rule="own case")
    vault.run(case_actions.add_note(vault.officer, case, "She is a beekeeper."))
    vault.run(attachments.attach(vault.officer, case, "card.png", b"\0beekeeper"))
    vault.report(case, REF, filed=False, content=CARD.encode())
    vault.close_case(case)
    others = vault.case(
        to_them, inputs={"counterparty.birth_date": "1971-02-03", "customer.name": "Kofi Mensah"}
    )
    vault.run(case_actions.add_note(vault.officer, others, f"Paid {NAME} ({CARD}), on 024 412 3987."))
    vault.run(attachments.attach(vault.officer, others, f"to_{REF}.csv", f"other,{ACCOUNT},5\n".encode()))
    vault.run(attachments.attach(vault.officer, others, "scan.pdf", f"%PDF {NAME}".encode()))
    vault.close_case(others)
    vault.cli("lists", "add", "watched", REF, PHONE, "other")
    vault.cli("suppressions", "create", "--customer", REF, "--until", "30d", "--reason", "a beekeeper")
    hold = vault.cli("holds", "add", "--customer", REF, "--reason", "a beekeeper").stdout.strip()
    vault.cli("holds", "release", hold, "--reason", "the beekeeper was cleared")
    for record, inputs in (
        (alone, {"customer.name": NAME}),
        (to_them, {"counterparty.attributes.job": "beekeeper"}),
    ):
        vault.sql(
            "INSERT INTO decisions (workspace_id, content, external_id, direction, answer)"
            " VALUES (%(workspace)s, 0, %(id)s, 'in', %(answer)s)",
            id=record.external_id,
            answer=json.dumps({"external_id": record.external_id, "hits": [{"inputs": inputs}]}),
        )
    vault.sql(
        "INSERT INTO backtests (workspace_id, id, started_by, status, alive_until, report)"
        " SELECT %(workspace)s, gen_random_uuid(), '', 'done', now(), unnest(%(reports)s)",
        reports=[f"<td>{REF}</td>".encode(), b"<td>other</td>"],
    )
    return others


def test_no_table_holds_anything_of_theirs_and_everyone_elses_stays(new_vault):
    vault, neighbour = new_vault(), new_vault()
    others = lived_in(vault)
    load(neighbour, PEOPLE)
    neighbour.alert(neighbour.paid("t-1", REF, account=ACCOUNT))
    untouched, entries = neighbour.dump(), len(vault.rows_of("audit_log"))
    cursor = vault.run(read_feed(vault.officer)).next
    assert len(vault.tables_with(*THEIRS)) >= 20

    done = vault.erase(REF, f"{NAME} ({REF}) asked")

    assert vault.tables_with(*THEIRS, "X-77", "own-bank") == {}
    assert neighbour.dump() == untouched
    vault.require_counts_to_be_right()
    assert "has no customer" in vault.refused("parties", "show", "--customer", REF)
    # Only the payment that the shop's tallies count stays, with its update.
    mine, *theirs = sorted(vault.rows_of("records"), key=lambda each: each["external_id"])
    [update] = vault.rows_of("record_updates")
    assert mine["customer"].startswith("erased-") and update["external_id"] == mine["external_id"]
    assert [each["external_id"] for each in theirs] == ["o-1", "o-2", "o-3"]
    assert theirs[0]["attributes"] == {"memo": "gift for [erased]", "n": 1e20}
    assert isinstance(theirs[0]["attributes"]["n"], float)
    assert vault.column("record_ids", "external_id") == vault.column("records", "external_id")
    assert vault.column("alerts", "subject_name") == ["other", "shop"]
    assert sorted(map(str, (each["inputs"] for each in vault.rows_of("hits")))) == [
        "{'customer.name': 'Kofi Mensah'}",
        "{'txn.amount': 100.0}",
    ]
    files = vault.run(attachments.of_case(vault.officer, others))
    contents = [
        vault.run(attachments.download(vault.officer, others, str(each.id))).content for each in files
    ]
    assert contents[0] == b"other,[erased],5\n" and b"named a customer" in contents[1]
    assert [each.sha256 for each in files] == [hashlib.sha256(each).hexdigest() for each in contents]
    assert vault.setup().lists["watched"] == {"other"} and vault.rows("lists", "list")[0]["items"] == 1
    assert len(vault.rows_of("backtests")) == 1
    assert "Kofi Mensah" in json.dumps(vault.rows("audit", "list", "--action", "party.import"))
    assert len(vault.rows_of("audit_log")) == entries + 2
    [entry] = vault.rows("audit", "list", "--action", "party.erase")
    assert (entry["reason"], entry["target"]) == ("[erased] ([erased]) asked", done["id"])
    assert all(word in " ".join(done["remains"]) for word in ("Kafka", "archives", "Backups"))
    vault.run(read_feed(vault.officer, cursor=cursor))


@pytest.mark.slow
def test_a_namesake_a_longer_reference_and_a_joint_account_are_left_alone(vault):
    load(vault, f"customer_external_id,name\ncu-1,{NAME}\ncu-1-b,{NAME}\n")
    for customer in ("cu-1", "cu-1-b"):
        vault.paid(f"of {customer[-1]}", customer, account="joint-account")
    vault.cli("lists", "add", "watched", "cu-1-b", "joint-account", NAME)
    done = vault.erase("cu-1")
    assert [(it["ref"], it["name"]) for it in vault.rows("parties", "list")] == [("cu-1-b", NAME)]
    assert vault.setup().lists["watched"] == {"cu-1-b", "joint-account", NAME}
    assert vault.column("records", "account") == ["joint-account"] * 2
    assert list(vault.rows("audit", "list", "--action", "party.import")[0]["after"]) == ["cu-1-b"]
    assert any("another party's too" in each for each in done["remains"])


@pytest.mark.slow
def test_a_short_reference_goes_only_where_it_is_known_to_be_theirs(vault):
    load(vault, "customer_external_id,name\n100,Abi\n1000,Esi\n")
    vault.alert(vault.paid("t-1", "100"))
    stranger = vault.paid(
        "t-2", "1000", counterparty=vault.counterparty("100", "bank"), attributes={"fee": "100"}
    )
    to_them = vault.paid(
        "t-3", "1000", counterparty=replace(vault.counterparty("55", name="Abi"), customer="100")
    )
    vault.record(hit_on(stranger), hit_on(to_them))
    vault.cli("lists", "add", "codes", "100")
    before = [
        each for each in vault.rows_of("records") + vault.rows_of("hits") if each["external_id"] == "t-2"
    ]
    vault.erase("100")
    rows = vault.rows_of("records") + vault.rows_of("hits")
    assert [each for each in rows if each["external_id"] == "t-2"] == before
    assert '"100"' not in json.dumps([each for each in rows if each not in before])
    assert vault.tables_with('"Abi"') == {} and vault.setup().lists["codes"] == {"100"}


def test_a_wallet_goes_in_every_spelling(new_vault):
    vault, number = new_vault(wallets=True), "+233244123987"
    vault.paid("t-1", number, account=number)
    vault.alert(vault.paid("t-2", "+233200000001", counterparty=vault.counterparty(number, name=NAME)))
    vault.paid("t-3", "+233200000002", attributes={"memo": "for 0244123987 or 233244123987"})
    vault.erase("024 412 3987")
    assert vault.tables_with("244123987", NAME) == {}


@pytest.mark.slow
def test_a_ring_through_them_is_still_drawn_and_is_not_found_again(vault):
    vault.deploy(findings.RULES.split("---")[0])
    for name, ring in (("ring", ["first-one", REF, "third"]), ("ring-b", [REF, "first-one", "third"])):
        for record in findings.walk(name, [*ring, ring[0]]):
            payee = vault.transfer("", record.counterparty.customer, "", 0).counterparty
            findings.store(vault, [replace(record, counterparty=payee)])
    hits = findings.search(vault)
    vault.erase(REF)
    assert vault.tables_with(REF) == {}
    assert "erased-" in vault.cli("alerts", "show", hits["first-one", "ring"]["alert"]).stdout
    vault.cli("hits", "explain", hits["first-one", "ring"]["id"])
    assert {subject for subject, _ in findings.search(vault)} == {"first-one"}


def _held(vault, record):
    vault.cli("holds", "add", "--customer", record.customer, "--reason", "a court")


def _filed(vault, record):
    vault.report(case := vault.case(record), record.customer)
    vault.close_case(case)


def _for(*flags):
    def arrange(vault, record):
        vault.close_case(vault.case(record))
        vault.cli("workspace", "retention", *flags)

    return arrange


@pytest.mark.parametrize(
    ("is_own", "arrange", "reason"),
    [
        (True, _held, "is on them"),
        (False, _held, "whose records or reports name them"),
        (True, lambda vault, record: vault.case(record), "about them is open"),
        (False, lambda vault, record: vault.case(record), "its hits show their payments"),
        (True, _filed, "is kept for ever"),
        (True, _for("--records", "5y"), f"keeps their records until {datetime.now(UTC).year + 5}"),
        (True, _for("--hits", "5y"), "keeps their hits"),
        (True, _for("--cases", "7y"), "keeps their cases"),
    ],
)
@pytest.mark.slow
def test_it_is_refused_with_the_reason_and_nothing_changes(vault, is_own, arrange, reason):
    own = vault.paid("t-1", REF)
    to_them = vault.paid("t-2", "other", counterparty=replace(vault.counterparty("X-77"), customer=REF))
    arrange(vault, own if is_own else to_them)
    before = vault.dump()
    assert reason in vault.cannot_erase(REF)
    after = vault.dump()
    assert {table for table in before if before[table] != after[table]} <= {"erasures", "audit_log"}


@pytest.mark.slow
def test_it_is_allowed_once_every_period_has_run_out(vault):
    _filed(vault, vault.paid("t-1", REF, 2 * YEAR))
    vault.cli("workspace", "retention", "--records", "1y", "--hits", "1y", "--cases", "1y")
    assert "filed report" in vault.cannot_erase(REF)
    vault.age(2 * YEAR)
    assert vault.erase(REF)["removed"]["reports"] == 1 and vault.tables_with(REF) == {}


def test_a_hold_after_the_request_refuses_it_and_deferred_work_delays_it(vault):
    record, system = vault.paid("t-1", REF), Requester(vault.system, vault.workspace)
    redis = RedisSettings(url=vault.redis_url)
    asked = vault.run(erasures.ask_for_erasure(vault.officer, REF))
    assert vault.run(erasures.ask_for_erasure(vault.officer, REF)).id == asked.id
    vault.run(deferred.defer_hits(vault.system, vault.workspace, [hit_on(record)]))
    with pytest.raises(erasing.Busy):
        vault.run(erasing.carry_out(system, redis, asked.id))
    hold = vault.run(holds.add(vault.officer, REF))
    refused = vault.run(erasing.carry_out(system, redis, asked.id))
    assert (refused.status, refused.error) == (
        "refused",
        f"this customer cannot be erased: hold {hold.id} is on them",
    )
    vault.run(holds.release(vault.officer, hold.id))
    vault.run(deferred.take(vault.system, vault.workspace, "hits", 9))
    vault.erase(REF)
    assert vault.tables_with(REF) == {}


def test_when_redis_is_down_nothing_is_erased_and_the_request_waits(vault):
    vault.paid("t-1", REF)
    message = vault.refused(
        "parties", "erase", "--customer", REF, "--reason", "x", "--yes", SP_REDIS_URL="unix:///none"
    )
    assert "Redis" in message and vault.column("records", "customer") == [REF]
    assert [each["status"] for each in vault.rows("parties", "erasures")] == ["waiting"]
    assert vault.erase(REF)["status"] == "done" and len(vault.rows("parties", "erasures")) == 1


def test_a_rule_that_names_them_is_reported(vault):
    vault.paid("t-1", REF)
    vault.deploy(f"id: watch\nwhen: customer.external_id == '{REF}'\n")
    assert "The text of rule watch mentions them, and cannot be changed." in vault.erase(REF)["remains"]


def test_it_takes_an_officer_a_reason_and_a_yes(vault):
    vault.paid("t-1", REF)
    assert "--yes" in vault.refused("parties", "erase", "--customer", REF, "--reason", "x")
    assert "--reason" in vault.refused("parties", "erase", "--customer", REF, "--yes")
    assert "has no customer" in vault.cannot_erase("nobody")
    with pytest.raises(Forbidden):
        vault.run(erasures.ask_for_erasure(vault.by(actor=Actor("a", "x", True, frozenset({"admin"}))), REF))
    assert vault.rows_of("erasures") == []


@pytest.mark.slow
def test_the_worker_carries_out_a_request(vault):
    vault.paid("t-1", REF)
    vault.run(erasures.ask_for_erasure(vault.officer, REF))
    with vault.worker(2, SP_REDIS_URL=vault.redis_url):
        eventually(lambda: vault.column("erasures", "status") == ["done"])
    assert vault.tables_with(REF) == {}
    assert vault.rows("audit", "list", "--action", "party.erase")[0]["actor"] == "ama"


@pytest.mark.parametrize("expired", [False, True])
@pytest.mark.slow
def test_a_listed_customer_who_comes_back_alerts_again(vault, expired):
    test_screening.customers(vault, "c-1,Tsatsu Dzisah,,")
    test_screening.load(vault, test_screening.LIST)
    assert test_screening.work(vault) == 1
    if expired:
        vault.cli(
            "alerts", "close", vault.column("alerts", "id")[0], "--disposition", "duplicate", "--reason", "x"
        )
        vault.age(2 * YEAR)
        assert vault.expire("--hits", "1y")["hits"] == 1
    vault.erase("c-1")
    test_screening.customers(vault, "c-1,Tsatsu Dzisah,,")
    assert test_screening.work(vault) == 1


@pytest.mark.slow
def test_other_cases_evidence_is_not_lost_while_it_is_needed(vault):
    vault.paid("t-1", REF)
    case = vault.case(record := vault.paid("t-2", "other"))
    vault.run(attachments.attach(vault.officer, case, "scan.pdf", f"%PDF {REF}".encode()))
    assert "would be lost" in vault.cannot_erase(REF)
    vault.close_case(case)
    _held(vault, record)
    assert "its customer is on hold" in vault.cannot_erase(REF)
    assert vault.column("attachments", "content") == [f"%PDF {REF}".encode()]


@pytest.mark.slow
def test_former_details_and_other_spellings_go_and_what_only_resembles_them_stays(vault):
    header = "customer_external_id,name,attributes.phone,attributes.employer\n"
    load(vault, f"{header}{REF},{NAME},{PHONE},Acme Mining Ltd\n")
    load(vault, f"{header}{REF},Иван Петров,0201112223,Acme Mining Ltd\n")
    load(vault, f"kind,external_id,attributes.card\ncounterparty,X-7712,{CARD}\n")
    vault.paid(
        "t-1", "other", counterparty=replace(vault.counterparty("X-7712", name="I. Petrov"), customer=REF)
    )
    vault.paid("t-2", "other", counterparty=vault.counterparty("X-7712", name="Y. A. Ofori"))
    vault.paid("t-3", "other", counterparty=vault.counterparty(PHONE), attributes={"memo": "для ИВАН ПЕТРОВ"})
    vault.cli("lists", "add", "risky", "Acme Mining Ltd")
    vault.sql(
        "INSERT INTO backtests (workspace_id, id, started_by, status, alive_until, report)"
        " VALUES (%(workspace)s, gen_random_uuid(), '', 'done', now(), 'of others')"
    )
    vault.erase(REF)
    assert vault.tables_with("Ofori", "Petrov", "Петров", "X-7712", CARD, PHONE[1:]) == {}
    assert vault.setup().lists["risky"] == {"Acme Mining Ltd"} and len(vault.rows_of("backtests")) == 1


def test_rows_that_are_only_searched_are_not_locked(vault):
    vault.alert(vault.paid("t-1", "other"), closed=False)
    system = vault.by("speculapro_system")

    async def search_and_lock():
        async with system.transaction():
            await StoredRows(system, {}).rewrite("alerts", "subject_name", "true", lambda row: {})
            return vault.sql("SELECT 1 FROM alerts WHERE workspace_id = %(workspace)s FOR UPDATE NOWAIT")

    assert vault.run(search_and_lock()) == [(1,)]


def test_a_phone_number_goes_in_its_local_spelling_where_the_workspace_has_no_country(new_vault):
    vault = new_vault(country="")
    load(vault, f"customer_external_id,attributes.phone\n{REF},+254712345678\n")
    vault.paid("t-1", "other", attributes={"memo": "for 0712 345678"})
    vault.erase(REF)
    assert vault.tables_with("345678") == {}
