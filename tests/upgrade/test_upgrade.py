"""What a release stored opens whole in this checkout, which then carries on where it stopped."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from loadtest.releases import install
from speculapro.base.settings import from_mapping
from speculapro.dev.stack import Stack
from speculapro.dev.supervised import Supervised, child_environment
from speculapro.rules.files import load_pack, pack_names
from tests.chaos.check import check
from tests.faults import traffic
from tests.support.books import empty_database
from tests.support.pipeline import payment, send, sql

RELEASES = ["ef303419bb45724002e26058eea69d340a15bd31"]

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

# `bank` is compared with a recount. `office` has everything that a compliance team stores.
# A feature with `by` would start empty at the upgrade.
RULES = "".join(line for line in traffic.RULES.splitlines(keepends=True) if "{by:" not in line)
BANK, OFFICE = ("-w", "bank"), ("-w", "office")
LARGE = (
    "id: large\naction: block\nrealtime: true\nwhen: txn.amount > %s || customer.external_id in lists.watched"
)
PARTIES = "external_id,risk_rating,kyc_level,designations,attributes.branch\nc-1,high,full,pep,Kumasi\n"
CLOSING = ("--disposition", "false_positive", "--reason", "salary", *OFFICE)
NOUNS = ("rules", "lists", "parties", "rates", "suppressions", "keys", "hits", "alerts", "cases", "audit")


class Installation:
    """One release's programs, on servers that it shares with the other. Only public commands are used."""

    def __init__(self, programs: Path, directory: Path, env: dict[str, str]) -> None:
        self.programs, self.directory, self.env = programs, directory, env
        self.settings = from_mapping(env)

    def run(self, *words, exit_code=0) -> subprocess.CompletedProcess[str]:
        argv, env = [self.programs / "speculapro", *words], child_environment(self.env)
        done = subprocess.run(argv, cwd=self.directory, env=env, capture_output=True, text=True, timeout=300)
        assert done.returncode == exit_code, (words, done.stderr)
        return done

    def rows(self, *words) -> list[dict]:
        return [json.loads(line) for line in self.run(*words, "--format", "jsonl").stdout.splitlines()]

    def file(self, name: str, text: str) -> str:
        (self.directory / name).write_text(text)
        return name

    @contextmanager
    def running(self):
        """Gives the API's URL. Leaving waits for the work to be done."""
        with ExitStack() as roles:
            python = str(self.programs / "python")
            for role in ("stream", "persist", "api"):
                api = roles.enter_context(Supervised(self.directory, self.env, role, 1, python))
            yield api.api_url
            self.drain()

    def drain(self) -> None:
        for role in ("stream", "persist"):
            self.run("status", "--role", role, "--wait", "120")

    def send(self, tenant: str, records: list[dict]) -> None:
        send(self, [record | {"tenant": tenant} for record in records])


def decide(url: str, key: str, record: dict) -> dict:
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    with urlopen(Request(f"{url}/v1/decisions", json.dumps(record).encode(), headers), timeout=60) as reply:
        return json.load(reply)


def set_up(old: Installation) -> None:
    old.run("workspace", "create", "bank", "--currency", "GHS")
    old.run("rules", "apply", old.file("bank.yaml", RULES.replace(", net: true", "")), "--deploy", *BANK)
    old.run("workspace", "create", "office", "--currency", "GHS", "--country", "GH")
    old.run("workspace", "sla", "--medium", "10", *OFFICE)
    old.run("rules", "install", "all", *OFFICE)
    tuned = old.run("rules", "show", load_pack("limits")[0].id, *OFFICE).stdout.replace(
        "\nscore: ", "\nscore: 1"
    )
    old.run("rules", "apply", old.file("tuned.yaml", tuned), "--deploy", *OFFICE)
    old.run("lists", "add", "watched", "c-2", "Ɔsɛe", *OFFICE)
    old.run("rules", "apply", old.file("large.yaml", LARGE % 500.0), "--deploy", *OFFICE)
    old.run("rules", "apply", old.file("large.yaml", LARGE % 5.0), "--shadow", *OFFICE)
    old.run("rates", "set", "USD", "15.25", "--date", "2026-01-01", *OFFICE)
    old.run("parties", "import", old.file("parties.csv", PARTIES), *OFFICE)
    made = old.run(
        "suppressions", "create", "--customer", "c-4", "--until", "9d", "--reason", "agent", *OFFICE
    )
    old.run("suppressions", "approve", made.stdout.strip(), "--as", "kofi", *OFFICE)
    old.run("workspace", "create", "careful", "--currency", "GHS", "--four-eyes")
    old.run("rules", "apply", "large.yaml", "-w", "careful")
    old.run("rules", "disable", "large", "-w", "careful", exit_code=1)


def work_on_alerts(old: Installation) -> None:
    ids = {alert["subject"]: alert["id"] for alert in old.rows("alerts", "list", *OFFICE)}
    old.run("cases", "open", "--alert", ids["c-1"], *OFFICE)
    old.run("alerts", "close", ids["c-2"], *CLOSING)
    old.run("cases", "close", old.run("cases", "open", "--customer", "c-3", *OFFICE).stdout.strip(), *CLOSING)


def listings(old: Installation) -> list[tuple[str, ...]]:
    explained = [
        hit["id"] for hit in old.rows("hits", "list", "--rule", "faults.values", "--limit", "20", *BANK)
    ]
    return [
        *((noun, "list", *OFFICE) for noun in NOUNS),
        *((noun, "list", *BANK) for noun in ("parties", "hits", "alerts")),
        *(
            (noun, "show", row["id"], *OFFICE)
            for noun in ("alerts", "cases")
            for row in old.rows(noun, "list", *OFFICE)
        ),
        ("rules", "list", "-w", "careful"),
        ("rules", "history", "large", *OFFICE),
        ("lists", "show", "watched", *OFFICE),
        ("hits", "explain", *explained, *BANK),
        ("workspace", "sla", *OFFICE),
        ("workspace", "list"),
        ("dead-letters", "list"),
    ]


def check_what_the_migrations_derive(new: Installation) -> None:
    alerts = new.rows("alerts", "list", *OFFICE)
    assert {(each["status"], bool(each["sla_due_at"]), each["breached"]) for each in alerts} == {
        ("open", True, False),
        ("closed", False, False),
    }
    for alert in alerts:
        [shown] = new.rows("alerts", "show", alert["id"], *OFFICE)
        assert [each["hit_count"] for each in shown["story"]] == [
            len(each["hits"]) for each in shown["story"]
        ]
    [work] = new.rows("overview", *OFFICE)
    assert (work["alerts"]["open"], work["cases"]["open"]) == (
        sum(not each["closed_at"] for each in alerts),
        1,
    )
    [large] = [
        each for each in new.rows("rules", "list", "--since", "9d", *OFFICE) if each["rule"] == "large"
    ]
    assert (large["hits"], large["shadow_hits"], large["alerts_decided"]) == (10, 10, 2)

    [closed] = new.rows("cases", "list", "--status", "closed", *OFFICE)
    assert closed["close_reason"] == "salary"
    new.run("cases", "reopen", closed["id"], "--reason", "new facts", *OFFICE)
    assert [each["status"] for each in new.rows("cases", "show", closed["id"], *OFFICE)[0]["alerts"]] == [
        "open"
    ]
    new.run("cases", "close", closed["id"], *CLOSING)


def without_new_fields(now, before):
    if isinstance(before, dict) and isinstance(now, dict):
        return {key: without_new_fields(now[key], value) for key, value in before.items() if key in now}
    if isinstance(now, list):  # among a rule's notes
        now = [each for each in now if not str(each).startswith("blind: ")]
    if isinstance(before, list) and isinstance(now, list) and len(now) == len(before):
        return list(map(without_new_fields, now, before))
    return now


@pytest.mark.parametrize("release", RELEASES, ids=lambda commit: commit[:7])
def test_a_released_installation_is_upgraded_whole(release, new_stack, tmp_path):
    stack = new_stack()
    database = conninfo_to_dict(empty_database(stack.settings.db_admin_url))["dbname"]
    urls = {name: make_conninfo(url, dbname=database) for name, url in stack.env.items() if "SP_DB_" in name}
    env = stack.env | urls | {"SP_DECISION_DEADLINE": "30s"}
    old, new = (Installation(each, tmp_path, env) for each in (install(release), Path(sys.executable).parent))
    # No payment changes until the rules are net. Then many do that the old release counted.
    records, payments = traffic.records(1, 3000, changes_from=2550), traffic.decisions(1, blocked_from=12)
    first, waiting, later = records[:2000], records[2000:2500], records[2500:]
    deposits = [payment("office", f"o-{n}", f"c-{n % 5}", amount="900.00") for n in range(10)]

    old.run("migrate")
    set_up(old)
    key = old.run("keys", "create", *BANK).stdout.strip()
    old.run("keys", "create", "--name", "core", *OFFICE)
    with old.running() as url:
        old.send("bank", first)
        old.send("office", [*deposits, payment("office", "unreadable", amount="lots")])
        answers = [decide(url, key, each) for each in payments[:12]]
    work_on_alerts(old)
    before = {words: old.rows(*words) for words in listings(old)}
    header = old.run("hits", "list", "--format", "csv", *OFFICE).stdout.partition("\n")[0]
    old.send("bank", waiting)  # while every worker is stopped

    assert "speculapro migrate" in new.run("alerts", "list", *BANK, exit_code=2).stderr
    new.run("migrate")
    for words, rows in before.items():
        assert rows, words
        assert without_new_fields(new.rows(*words), rows) == rows, words
    assert new.run("hits", "list", "--format", "csv", *OFFICE).stdout.startswith(header)
    check_what_the_migrations_derive(new)

    with new.running():
        new.send("bank", first[-50:])  # for the second time
    new.run("rules", "apply", new.file("bank.yaml", RULES), "--deploy", *BANK)
    with new.running() as url:
        new.send("bank", later)
        new.send("office", [payment("office", f"n-{n}", f"c-{n}", amount="900.00") for n in range(5)])
        new.drain()
        again = decide(url, key, payments[11])
        answers += [decide(url, key, each) for each in payments[12:]]
        new.drain()
        new.send("bank", traffic.probes())
    assert without_new_fields(again, answers[11]) == answers[11]
    verdict = check(new, "bank", [*records, *payments, *traffic.probes()], answers, with_by=False)
    assert (verdict.differences, verdict.hits > 3000) == ([], True)

    office = [
        (each["subject"], each["status"], each["exposure"])
        for each in new.rows("alerts", "list", "--rule", "large", *OFFICE)
    ]
    assert sorted(office) == [
        *[("c-0", "open", "2700.00"), ("c-1", "open", "2700.00")],
        *[(name, *state) for name in ("c-2", "c-3") for state in [("closed", "1800.00"), ("open", "900.00")]],
    ]
    assert "second person" in new.run("rules", "disable", "large", "-w", "careful", exit_code=1).stderr
    assert new.run("rules", "install", "all", *OFFICE).stderr.count("left alone") == 1
    with_packs = "SELECT DISTINCT rule_id, pack FROM rule_versions WHERE pack IS NOT NULL"
    assert dict(sql(new, with_packs)) == {rule.id: pack for pack in pack_names() for rule in load_pack(pack)}
    new.run("doctor")


@pytest.mark.parametrize("release", RELEASES, ids=lambda commit: commit[:7])
def test_a_released_local_stack_comes_up_with_its_data(release, tmp_path):
    old, new = (Installation(each, tmp_path, {}) for each in (install(release), Path(sys.executable).parent))
    try:
        old.run("dev", "up")
        old.run("workspace", "create", "bank", "--currency", "GHS")
        old.run("dev", "down")
        new.run("dev", "up")
        assert [each["name"] for each in new.rows("workspace", "list")] == ["bank"]
    finally:
        Stack(tmp_path / ".speculapro").delete()
