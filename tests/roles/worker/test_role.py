import os
import signal
import subprocess
import sys

import psutil
import psycopg
import pytest

from speculapro.detection import leases
from speculapro.operations.health import health
from tests.roles.worker.bank import BOTH, BUSY, RING
from tests.support.commands import run_command
from tests.support.database import as_dba
from tests.support.stack import eventually, is_running

HELD = "SELECT 1 FROM schedules WHERE workspace_id = %(workspace)s AND lease IS NOT NULL"
QUERY = "id: {}\nschedule: 1h\nlookback: 2d\nsql: SELECT 'customer' AS subject_type, {}\n"


def test_two_workers_run_a_due_rule_once(bank):
    bank.pay("abca", 1)
    with bank.worker(2) as worker:
        bank.deploy(RING.replace("1h", "400d"))
        bank.cli("status", "--role", "worker", "--wait", "60", scoped=False)
        eventually(lambda: worker.total("speculapro_hits_total") == 1)
        assert worker.total("speculapro_scheduled_runs_total", rule="ring", outcome="ok") == 1
        assert len(bank.rows("status", "--role", "worker", scoped=False)) == 2
        assert bank.run(health(bank.by())).roles[-1].state == "current"
        assert len(bank.rows("rules", "runs", "ring")) == 1

        # Without the system login, the command leaves it to them.
        words = ("rules", "run", "ring", "-w", bank.workspace.name)
        assert run_command(*words, env={"SP_DB_URL": bank.url("speculapro_app")}).exit_code == 0
    assert [run["hits"] for run in bank.rows("rules", "runs", "ring")] == [1, 0]
    assert bank.run(health(bank.by())).roles[-1].state == "stopped"


def test_a_rule_that_a_dead_host_has_locked_holds_up_no_other_workspace(bank, new_bank):
    other = new_bank()
    bank.deploy(RING)
    other.deploy(RING)
    with psycopg.connect(bank.admin_url) as dead:
        dead.execute("SELECT FROM schedules WHERE workspace_id = %s FOR UPDATE", [bank.workspace.id])
        assert [each.workspace for each in bank.run(leases.claim(bank.system))] == [other.workspace.name]


def test_no_long_lived_process_loads_duckdb_or_numpy():
    modules = ("roles.worker.role", "roles.stream.role", "cli.rules")
    code = f"import sys, {', '.join(f'speculapro.{each}' for each in modules)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"duckdb", "numpy"} & set(loaded.split())


@pytest.mark.slow
def test_it_refuses_a_login_that_would_see_no_rules(bank):
    worker = bank.worker(login="speculapro_app")
    assert worker.process.wait(60) == 2
    assert "cannot bypass row-level security" in worker.log()


@pytest.mark.slow
def test_a_run_that_is_stopped_or_killed_is_made_up_with_one_hit(bank):
    def child_at_its_last_step(worker):
        waiting = "SELECT pid FROM pg_locks WHERE relation = 'hits'::regclass AND NOT granted"
        [(backend,)] = eventually(lambda: [row for row in bank.sql(waiting) if row[0] not in seen])
        seen.append(backend)
        [child] = psutil.Process(worker.worker_pids()[0]).children()
        return child.pid, backend

    def end(child, backend):
        """A server learns that a client has gone only when it has an answer to send."""
        eventually(lambda: not is_running(child))
        as_dba(bank.admin_url, f"SELECT pg_terminate_backend({backend})")

    seen = []
    bank.pay("abca", 1)
    bank.deploy(RING)
    with psycopg.connect(bank.admin_url) as blocker:
        blocker.execute("LOCK hits IN SHARE MODE")
        with bank.worker() as worker:
            child, _ = child_at_its_last_step(worker)
            assert worker.stop() == 0 and not is_running(child)
        assert bank.sql(HELD) == []

        with bank.worker() as worker:
            child, backend = child_at_its_last_step(worker)
            os.kill(child, signal.SIGKILL)
            end(child, backend)

            child, backend = child_at_its_last_step(worker)
            os.kill(worker.worker_pids()[0], signal.SIGKILL)
            end(child, backend)
            blocker.rollback()
            eventually(bank.is_current)
    assert [(run["hits"], bool(run["error"])) for run in bank.rows("rules", "runs", "ring")] == [
        (0, True),
        (1, False),
    ]
    assert bank.hits("ring") == ["a"]


@pytest.mark.slow
def test_runs_missed_in_an_outage_longer_than_the_lookback_are_made_up(new_stack, new_bank):
    stack = new_stack(kafka="builtin")
    with stack.supervisor("worker") as worker:
        stack.stop("postgres")
        eventually(lambda: worker.get("/readyz")[0] != 200)
        stack.start("postgres")
        bank = new_bank(stack.settings.db_admin_url)
        for path, days_ago in (("abca", 6.5), ("defd", 4), ("pq", 5), ("pr", 3.5), ("st", 6), ("su", 3)):
            bank.pay(path, days_ago)
        bank.deploy(BOTH)
        eventually(bank.is_current)
        assert bank.hits("ring") == bank.hits("busy") == []

        bank.last_ran(7)
        eventually(bank.is_current)
        assert (bank.hits("ring"), bank.hits("busy")) == (["a", "d"], ["p"])
        assert worker.total("speculapro_worker_restarts_total") == 0
    assert "scheduled rules are not run" in stack.run("doctor", check=False).stdout


@pytest.mark.slow
def test_a_query_past_a_limit_fails_and_the_others_run(bank, new_bank):
    endless = "count(*) AS subject FROM transactions, range(1000000000000) r(n) WHERE hash(n) = amount"
    huge = "len(list(n::VARCHAR || customer)) AS subject FROM transactions, range(1000000000) r(n)"
    bank.pay("abca", 1)
    bank.pay("ad", 1)
    new_bank().pay("bz", 1)  # which would make b busy too
    bank.deploy("---\n".join([QUERY.format("endless", endless), QUERY.format("huge", huge), BUSY, RING]))
    with bank.worker(SP_RULE_TIME_LIMIT="5s", SP_RULE_MEMORY_MB="128") as worker:
        eventually(lambda: worker.total("speculapro_scheduled_rules_failing") == 2 and bank.is_current())
    assert "time limit of 5 s" in bank.summary("endless")["last_run_error"]
    assert "128 MB" in bank.summary("huge")["last_run_error"]
    assert bank.hits("ring") == bank.hits("busy") == ["a"]
    findings = bank.invoke("doctor", "--format", "jsonl", scoped=False).stdout.splitlines()
    assert any('"fail"' in each and "endless: the last run failed" in each for each in findings)
