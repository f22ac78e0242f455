"""`rules run` with no worker, which makes runs as a worker does."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from speculapro.detection.snapshot import ms_of
from tests.roles.worker.bank import BOTH, BUSY, RING
from tests.support.commands import run_command
from tests.workspace.party_records import store


def test_a_run_finds_only_its_workspaces_rings_and_a_second_adds_no_hit(bank, new_bank):
    other = new_bank()
    other.pay("xyzx", 1)
    other.pay("ca", 0.9)  # would close the chain below
    bank.pay("abc", 1)
    bank.pay("defd", 1)
    bank.deploy(RING)
    assert "overdue, as no worker is running" in bank.summary("ring")["notes"][0]

    [first] = bank.rows("rules", "run", "ring", "--as", "ama")
    assert (first["records"], first["findings"], first["hits"], first["asked_by"]) == (5, 1, 1, "ama")
    again = bank.cli("rules", "run", "ring")
    assert again.stdout.split()[-4:-1] == ["5", "1", "0"]
    assert "the persister was not running" in again.stderr
    assert (bank.hits("ring"), other.hits("ring")) == (["d"], [])

    history, summary = bank.rows("rules", "runs", "ring"), bank.summary("ring")
    assert history[0] == first and len(history) == 2
    assert (summary["schedule"], summary["last_run_at"]) == ("1h", history[1]["finished_at"])
    assert summary["next_run_at"].endswith(":00:00Z") and "NEXT_RUN" in bank.cli("rules", "list").stdout
    assert bank.rows("audit", "list", "--action", "rule.run")[0]["actor"] == "ama"


def test_a_rule_that_cannot_be_run_says_why(bank):
    bank.deploy("id: plain\nwhen: txn.amount > 0.0\n")
    bank.cli("rules", "apply", bank.file("ring.yaml", RING))
    assert "plain has no schedule" in bank.refused("rules", "run", "plain")
    assert "did you mean ring?" in bank.refused("rules", "run", "rign")
    assert "not deployed; run `speculapro rules deploy ring`" in bank.refused("rules", "run", "ring")
    bank.deploy(RING)
    assert "--since is in the future" in bank.refused("rules", "run", "ring", "--since", "2999-01-01")

    words = ("rules", "run", "ring", "-w", bank.workspace.name, "--wait", "0")
    result = run_command(*words, env={"SP_DB_URL": bank.url("speculapro_app")})
    assert "no worker took up ring in 0 s, and the request stands" in str(result.exception)

    bank.cli("rules", "disable", "ring")
    assert "disabled; run `speculapro rules enable ring`" in bank.refused("rules", "run", "ring")
    assert bank.summary("ring")["next_run_at"] is None


@pytest.mark.slow
def test_records_that_are_stored_late_are_found_by_the_next_run(bank):
    bank.deploy(BOTH)
    bank.pay("pq", 3)
    assert [bank.rows("rules", "run", rule)[0]["hits"] for rule in ("ring", "busy")] == [0, 0]

    bank.pay("pr", 1.5, came_days_ago=0)  # in the lookback, but its fellow is not
    bank.pay("abca", 3.5)  # the persister was behind
    bank.pay("xyzx", 9, came_days_ago=0)
    bank.cli("rules", "run", "busy")
    said = bank.cli("rules", "run", "ring").stderr
    assert (bank.hits("ring"), bank.hits("busy")) == (["a"], ["p"])
    assert "cut short: it left out records that came too late (3); to search them, run it since" in said

    runs = bank.rows("rules", "run", "ring", "--since", "1900-01-01")
    assert bank.hits("ring") == ["a", "x"] and len(runs) == 5


@pytest.mark.slow
def test_late_records_are_found_after_a_restore_to_a_server_that_numbers_transactions_afresh(bank):
    bank.deploy(RING)
    bank.cli("rules", "run", "ring")
    bank.sql("UPDATE schedules SET horizon = horizon + 1000000000 WHERE workspace_id = %(workspace)s")
    bank.pay("abca", 3.5)
    bank.cli("rules", "run", "ring")
    assert bank.hits("ring") == ["a"]


@pytest.mark.slow
def test_a_ring_is_one_hit_when_its_second_records_come_later(bank):
    bank.deploy(RING)
    sent = bank.pay("abca", 1)
    assert bank.rows("rules", "run", "ring")[0]["hits"] == 1
    store(bank, *(_as_received(bank, each) for each in sent))
    assert [(run["findings"], run["hits"]) for run in bank.rows("rules", "run", "ring")] == [(1, 0)]


@pytest.mark.slow
def test_a_payment_that_changed_keeps_its_place_among_those_of_its_instant(bank):
    bank.deploy(RING)
    at = datetime.now(UTC).replace(microsecond=999_999) - timedelta(1)
    times = {"occurred_at": at, "occurred_ms": ms_of(at), "received_ms": ms_of(at)}
    ring = [replace(bank.transfer(*step, step, 0), status="pending", **times) for step in ("ab", "bc", "ca")]
    store(bank, *ring, replace(ring[1], status="completed", original_amount=Decimal(99), amount_minor=99_00))
    bank.cli("rules", "run", "ring")
    [hit] = bank.rows("hits", "list")
    assert hit["subject"] == "a" and datetime.fromisoformat(hit["occurred_at"]) <= at


def _as_received(bank, sent):
    payer = replace(bank.counterparty(sent.customer), customer=sent.customer)
    own = {"external_id": f"in-{sent.external_id}", "customer": sent.counterparty.customer}
    return replace(sent, direction="in", counterparty=payer, **own)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statuses", "before", "amount_minor"),
    [
        ("[completed]", ["pending"], 100_00),
        ("[completed, pending]", ["pending"], 1_00),
        ("[completed, pending]", ["pending", "failed"], 100_00),
    ],
)
def test_a_payment_that_settles_late_sends_the_next_run_back(bank, statuses, before, amount_minor):
    def report(number, status):
        at = {"occurred_at": last.occurred_at + timedelta(number), "update": number, "status": status}
        at |= dict.fromkeys(("occurred_ms", "received_ms"), last.occurred_ms + number * 86_400_000)
        store(bank, replace(last, amount_minor=100_00, original_amount=Decimal(100), **at))

    bank.deploy(f"{RING.replace('6h', '6h, keeps: 0.8')}statuses: {statuses}\n".replace("2d", "3d"))
    bank.pay("abc", 3.6)
    amounts = {"amount_minor": amount_minor, "original_amount": Decimal(amount_minor) / 100}
    [last] = bank.pay("ca", 3.5, status=before[0], **amounts)
    for number, status in enumerate(before[1:], 1):
        report(number, status)
    bank.cli("rules", "run", "ring", "--since", "1900-01-01")
    assert bank.hits("ring") == []

    report(len(before), "completed")
    bank.cli("rules", "run", "ring")
    assert bank.hits("ring") == ["a"]


@pytest.mark.slow
def test_shadows_new_versions_and_suppressions_are_as_for_any_rule(bank):
    def alerts():
        return [(each["subject"], each["hit_count"]) for each in bank.rows("alerts", "list")]

    bank.pay("abca", 1)
    bank.pay("xyzx", 1)
    made = bank.cli("suppressions", "create", "--customer", "x", "--until", "1d", "--reason", "known")
    bank.cli("suppressions", "approve", made.stdout.strip(), "--as", "kofi")
    bank.deploy(RING, "--shadow")
    assert [run["shadow"] for run in bank.rows("rules", "run", "ring")] == [True]
    assert alerts() == []

    bank.cli("rules", "deploy", "ring")
    bank.cli("rules", "run", "ring")
    assert alerts() == [("a", 1)]

    bank.deploy(RING.replace("6h", "7h"))
    assert [(run["version"], run["hits"]) for run in bank.rows("rules", "run", "ring")] == [(2, 0)]
    assert alerts() == [("a", 1)]


@pytest.mark.slow
def test_what_a_failing_version_missed_is_made_up_by_the_next(bank):
    bank.pay("pq", 3.5)
    bank.pay("pr", 3)
    bank.deploy(BUSY.replace("customer AS subject", "customer::INT AS subject"))
    refusal = bank.refused("rules", "run", "busy", "--since", "1900-01-01")
    assert "busy version 1 failed: Conversion Error" in refusal
    assert "failed runs left a gap: run it since 2" in bank.summary("busy")["notes"][1]

    bank.deploy(BUSY)
    bank.cli("rules", "run", "busy")
    assert bank.hits("busy") == ["p"]
    assert not any("gap" in note for note in bank.summary("busy")["notes"])
