import gzip
import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from speculapro.base.errors import Unavailable
from speculapro.casework import attachments, case_actions
from speculapro.casework.feed import read_feed
from speculapro.operations.health import health
from speculapro.removal import archive, retention
from tests.removal.vault import YEAR
from tests.roles.worker.test_screening import LIST, LISTED, customers, work
from tests.support.books import hit_on
from tests.support.stack import eventually
from tests.workspace.party_records import load as load_parties
from tests.workspace.test_screening import load

EVERYTHING = ("--records", "1y", "--hits", "1y", "--cases", "1y")
OLD = 2 * YEAR


def would_go(vault, *flags):
    return {it["kind"]: it["would_go"] for it in vault.rows("workspace", "retention", "--dry-run", *flags)}


def archived(folder):
    lines = [
        json.loads(line)
        for path in folder.rglob("*.jsonl.gz")
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    return Counter((each["table"], json.dumps(each["row"], sort_keys=True)) for each in lines)


def test_by_default_nothing_goes_and_no_login_can_remove_anything(vault):
    vault.alert(vault.paid("t-1", "c-1", 10 * YEAR))
    vault.age(10 * YEAR)
    before = vault.dump()
    assert would_go(vault) == {} and not vault.expire()
    assert would_go(vault, *EVERYTHING)["records"] == 1
    assert vault.dump() == before
    for login in ("speculapro_app", "speculapro_system"):
        by = vault.by(login)
        for statement in (
            "SELECT remove_rows('hits', ARRAY(SELECT ctid FROM hits))",
            "SELECT rewrite_rows('hits', ARRAY(SELECT ctid FROM hits), '{score}', '[{\"score\": 1}]')",
            "SELECT set_config('speculapro.removing', 'on', true); DELETE FROM audit_log",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                vault.run(
                    by.fetch_all(dict, statement) if ";" not in statement else by.conn.execute(statement)
                )
    vault.cli("workspace", "retention", *EVERYTHING)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        vault.run(by.fetch_all(dict, "SELECT remove_rows('audit_log', ARRAY(SELECT ctid FROM audit_log))"))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_what_goes_is_what_the_dry_run_said_and_what_a_model_says_and_all_of_it_is_archived(
    new_vault, tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(retention, "STEP_ROWS", 3)
    monkeypatch.setattr(retention, "_STEP_WHOLES", 2)
    monkeypatch.setattr(retention, "_STEPS_PER_SEARCH", 2)
    vault, neighbour, rng = new_vault(), new_vault(), random.Random(seed)
    neighbour.alert(neighbour.paid("t-0-0", "c-0", OLD))
    neighbour.age(OLD)
    fates = ["tag", "alert", "case", "hold", "released", "open alert", "open case", "filed"]
    fates, kept = fates + rng.choices(fates, k=6), {"records": [], "hits": []}
    for number, fate in enumerate(fates):
        customer, is_needed = f"c-{number}", fate in ("hold", "open alert", "open case", "filed")
        first = vault.paid(f"t-{number}-0", customer, OLD + 30, account=f"a-{number}")
        kept["records"] += [first.external_id] * is_needed
        kept["hits"] += [first.external_id] * is_needed
        for more in range(1, 4):
            age, came = rng.choice([(OLD + 1, OLD), (OLD + 1, 100), (300, 300), (5, 5)])
            vault.paid(f"t-{number}-{more}", customer, age, came, account=first.account)
            kept["records"] += [f"t-{number}-{more}"] * (is_needed or came < OLD)
        if fate == "tag":
            vault.record(hit_on(first, action="tag"))
        elif fate in ("case", "open case", "filed"):
            case = vault.case(first)
            vault.run(attachments.attach(vault.officer, case, "a.bin", rng.randbytes(50)))
            vault.run(case_actions.add_note(vault.officer, case, "two\nlines"))
            vault.report(case, customer, filed=fate == "filed")
            if fate != "open case":
                vault.close_case(case)
        else:
            vault.alert(first, closed=fate != "open alert", subject_type="account", subject=first.account)
        if fate in ("hold", "released"):
            hold = vault.cli("holds", "add", "--customer", customer, "--reason", "a court").stdout.strip()
            if fate == "released":
                vault.cli("holds", "release", hold[:8])
    vault.age(OLD)
    vault.alert(vault.paid("recent", "c-new"))
    before, untouched, said = vault.dump(), neighbour.dump(), would_go(vault, *EVERYTHING)
    whole = {table: vault.rows_of(table) for table in before}

    removed = vault.expire(*EVERYTHING, "--archive", tmp_path / "archive")

    for table, ids in (*kept.items(), ("record_ids", kept["records"])):
        assert vault.column(table, "external_id") == sorted([*ids, "recent"]), table
    assert len(vault.rows_of("cases")) == sum(fate in ("open case", "filed") for fate in fates)
    assert said["alerts"] == removed["alerts"] - said["cases"] and said["hits"] == fates.count("tag")
    for kind, table in (
        ("records", "records"),
        ("ids", "record_ids"),
        ("cases", "cases"),
        ("events", "feed"),
    ):
        assert said[kind] == removed[table] > 0
    gone = Counter((table, json.dumps(row, sort_keys=True)) for table in removed for row in whole[table])
    gone -= Counter(
        (table, json.dumps(row, sort_keys=True)) for table in removed for row in vault.rows_of(table)
    )
    assert archived(tmp_path / "archive") == gone and gone.total() == removed.total()
    assert neighbour.dump() == untouched
    vault.require_counts_to_be_right()
    [entry] = vault.rows("audit", "list", "--action", "retention.remove")
    assert entry["after"]["removed"]["records"] == removed["records"]
    assert not vault.expire() and set(would_go(vault).values()) == {0}


def test_a_payment_stays_with_its_later_update_or_reversal_and_goes_with_an_old_one(vault):
    for name, days_ago in (("old", OLD), ("new", 3)):
        vault.paid(f"updated-{name}", "c-1", OLD + 1, status="pending")
        vault.paid(f"updated-{name}", "c-1", days_ago)
        vault.paid(f"reversed-{name}", "c-1", OLD + 1)
        vault.paid(f"reversal-{name}", "c-1", days_ago, status="reversal", reverses=f"reversed-{name}")
    vault.expire("--records", "1y")
    assert vault.column("records", "external_id") == ["reversal-new", "reversed-new", "updated-new"]
    assert vault.column("record_updates", "external_id") == ["updated-new"]


@pytest.mark.slow
def test_other_customers_payments_stay_if_an_open_case_a_cash_report_or_a_hold_needs_them(vault):
    ring = [vault.paid(f"ring-{n}", f"c-{n}", OLD) for n in range(3)]
    vault.case(ring[0], records=ring[:2])
    on_the_day = vault.paid("cash", "c-cash", OLD)
    vault.paid("cash-later", "c-cash", OLD - 10)
    vault.report(None, "c-cash", cash_day=on_the_day.occurred_at.date())
    held = vault.paid("held", "c-held", OLD, counterparty=(shop := vault.counterparty("shop")))
    vault.alert(held, subject_type="counterparty", subject=shop.fingerprint)
    vault.paid("to-held", "c-9", OLD, counterparty=vault.transfer("", "c-held", "", 0).counterparty)
    vault.cli("holds", "add", "--customer", "c-held", "--reason", "a court")
    vault.age(OLD)
    vault.expire(*EVERYTHING)
    assert vault.column("records", "external_id") == ["cash", "held", "ring-0", "ring-1", "to-held"]
    assert len(vault.rows_of("alerts")) == 2


def test_a_scheduled_rules_lookback_is_kept(vault):
    vault.deploy("id: long\nschedule: 1d\nlookback: 300d\npattern: {shape: cycle, within: 6h}\n")
    vault.paid("read", "c-1", 290)
    vault.paid("not read", "c-1", 310)
    counted = vault.rows("workspace", "retention", "--records", "200d", "--dry-run")
    assert [(it["would_go"], it["kept"]) for it in counted if it["kind"] == "records"] == [(1, 1)]
    vault.expire("--records", "200d")
    assert vault.column("records", "external_id") == ["read"]


def test_a_hold_or_a_longer_period_that_comes_during_a_pass_is_heeded(vault, monkeypatch):
    for customer in ("c-1", "c-2"):
        vault.paid(customer, customer, OLD)
    step = retention._Pass._step

    def after(statement):
        async def late_step(*arguments):
            vault.sql(statement)
            return await step(*arguments)

        monkeypatch.setattr(retention._Pass, "_step", late_step)

    after("UPDATE retention_periods SET records = '9y' WHERE workspace_id = %(workspace)s")
    assert not vault.expire("--records", "1y")
    after("INSERT INTO holds VALUES (%(workspace)s, gen_random_uuid(), 'c-1', '', '')")
    assert not vault.expire("--records", "1y")
    monkeypatch.undo()
    vault.expire()
    assert vault.column("records", "customer") == ["c-1"]


@pytest.mark.parametrize("damage", [lambda text: text[:-12], lambda text: gzip.compress(b""), None])
def test_nothing_goes_unless_the_archive_reads_back(vault, tmp_path, monkeypatch, damage):
    vault.paid("t-1", "c-1", OLD)
    if damage:
        monkeypatch.setattr(archive, "_flush", lambda path: path.write_bytes(damage(path.read_bytes())))
    else:
        (tmp_path / "archive").write_text("not a folder")
        with pytest.raises(Unavailable, match="cannot archive in"):  # although nothing is due
            vault.expire("--records", "9y", "--archive", tmp_path / "archive")
    with pytest.raises(Unavailable, match="cannot archive in"):
        vault.expire("--records", "1y", "--archive", tmp_path / "archive")
    assert vault.column("records", "external_id") == ["t-1"] and not list(tmp_path.rglob("2*Z-*"))


def test_the_feed_goes_on_from_its_last_position_and_keeps_what_has_not_been_sent(vault):
    vault.alert(vault.paid("t-1", "c-1"))
    vault.age(OLD)
    vault.run(read_feed(vault.officer))
    last = max(vault.column("feed", "position"))
    vault.sql(
        "INSERT INTO webhooks (workspace_id, id, url, style, events, secret, created_by, starts_at, position)"
        " VALUES (%(workspace)s, gen_random_uuid(), '', '', '{}', '', '', 'epoch', 1)"
    )
    vault.expire("--hits", "1y")
    assert vault.column("feed", "position") == list(range(2, last + 1))
    vault.sql("DELETE FROM webhooks WHERE workspace_id = %(workspace)s")
    vault.expire()
    vault.alert(vault.paid("t-2", "c-2"), closed=False)
    vault.run(read_feed(vault.officer))
    assert vault.column("feed", "position") == [last, last + 1]


@pytest.mark.slow
def test_a_cleared_customer_does_not_alert_again_once_the_alert_has_gone(vault):
    customers(vault, "c-1,Tsatsu Dzisah,,")
    load(vault, LIST)
    assert work(vault) == 1
    vault.cli(
        "alerts",
        "close",
        vault.column("alerts", "id")[0],
        "--disposition",
        "false_positive",
        "--reason",
        "no",
    )
    vault.age(OLD)
    vault.expire("--hits", "1y")
    load(vault, f"{LIST}X-3,Zorro Quixote,\n")
    assert work(vault) == 0 and vault.hits(LISTED) == []


def test_a_summary_of_a_period_that_has_lost_rows_says_so(vault):
    vault.paid("t-1", "c-1", OLD)
    vault.expire("--records", "1y")
    assert "may be too low" in vault.cli("reports", "summary", "--since", "800d").stderr
    assert "may be too low" not in vault.cli("reports", "summary", "--since", "300d").stderr


@pytest.mark.parametrize(
    ("flag", "text", "remedy"),
    [
        *(("--hits", text, "give years or days") for text in ("6m", "5", "0d", "-1y", "1.5y", "101y")),
        ("--records", "191d", "at least 192d"),
    ],
)
def test_a_period_that_could_be_a_slip_is_refused(vault, flag, text, remedy):
    assert remedy in vault.refused("workspace", "retention", flag, text)
    assert vault.rows_of("retention_periods") == []


def test_a_period_is_kept_until_it_is_changed(vault):
    vault.cli("workspace", "retention", "--records", "5 Years", "--cases", "07y")
    [shown] = vault.rows("workspace", "retention", "--cases", "forever", "--hits", "400d")
    assert (shown["records"], shown["hits"], shown["cases"]) == ("5y", "400d", None)
    assert len(vault.rows("audit", "list", "--action", "retention.set")) == 2


@pytest.mark.slow
def test_workers_run_a_pass_and_say_why_one_stopped(vault, tmp_path):
    vault.paid("t-1", "c-1", OLD)
    (tmp_path / "full").write_text("not a folder")
    vault.cli("workspace", "retention", "--records", "1y", "--archive", tmp_path / "full")
    with vault.worker():
        assert "cannot archive" in eventually(lambda: vault.rows("workspace", "retention")[0]["error"])
    vault.cli("workspace", "retention", "--archive", tmp_path / "archive")
    with vault.worker(2):
        [state] = eventually(lambda: [it for it in vault.rows("workspace", "retention") if it["finished_at"]])
    assert (state["removed"], state["error"]) == ({"records": 1, "ids": 1}, None)
    assert datetime.fromisoformat(state["due_at"]) > datetime.now(UTC) + timedelta(hours=23)
    assert archived(tmp_path / "archive").total() == 2


@pytest.mark.slow
def test_what_an_alert_shows_or_a_hold_covers_stays_however_it_is_linked(vault):
    vault.case(vault.paid("shown", "runner", OLD), subject="boss")
    shop = vault.counterparty("shop")
    vault.paid("reversed", "c-1", OLD)
    undo = vault.paid("reversal", "c-1", OLD, status="reversal", reverses="reversed", counterparty=shop)
    vault.alert(undo, closed=False, subject_type="counterparty", subject=shop.fingerprint)
    load_parties(vault, "customer_external_id,attributes.phone\nc-held,0244123987\n")
    phone = vault.counterparty("+233244123987")
    vault.alert(
        vault.paid("to-phone", "c-2", OLD, counterparty=phone),
        subject_type="counterparty",
        subject=phone.fingerprint,
    )
    vault.cli("holds", "add", "--customer", "c-held", "--reason", "a court")
    vault.age(OLD)
    vault.expire(*EVERYTHING)
    assert vault.column("records", "external_id") == ["reversal", "reversed", "shown", "to-phone"]
    assert len(vault.rows_of("alerts")) == 3


@pytest.mark.slow
def test_a_step_keeps_to_its_size_across_months(vault, tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "STEP_ROWS", 2)
    for number in range(8):
        vault.paid(f"t-{number}", "c-1", 5 * YEAR + 40 * (number // 2))
    vault.expire("--records", "1y", "--archive", tmp_path)
    sizes = [gzip.decompress(path.read_bytes()).count(b"\n") for path in tmp_path.rglob("records/*.gz")]
    assert sum(sizes) == 8 and max(sizes) <= 2


@pytest.mark.slow
def test_doctor_and_the_overview_say_when_no_worker_runs_a_pass(vault):
    vault.cli("workspace", "retention", "--hits", "1y")
    assert (
        f"retention or an erasure is due in {vault.workspace.name}"
        in vault.invoke("doctor", scoped=False).stdout
    )
    assert ("worker", "stopped") in [(it.role, it.state) for it in vault.run(health(vault.officer)).roles]
