"""Follows docs/how-to/backups.md, onto a new server whose owner has another name."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from speculapro.dev.supervised import child_environment
from speculapro.servers.postgres import start_postgres
from tests.chaos.check import check
from tests.faults import traffic
from tests.support.database import admit_tests, as_dba
from tests.support.manual import blocks
from tests.support.pipeline import command, invoke, listing, send
from tests.support.stack import SPECULAPRO
from tests.support.writers import PATIENT, Client, addressed, settle

pytestmark = pytest.mark.slow
INSTALLED_ENV_FILE = "/etc/speculapro/speculapro.env"


class Host(ExitStack):
    """Runs a page's lines in bash, and takes the part of systemctl."""

    def __init__(self, stack) -> None:
        super().__init__()
        self.stack, self.roles, self._variables = stack, {}, ""

    def follow(self, block: str) -> None:
        script = ""
        for line in block.replace(INSTALLED_ENV_FILE, str(self.stack.env_file)).splitlines(keepends=True):
            if line.startswith("ENV="):
                self._variables += line
            elif line.startswith("systemctl"):
                self.bash(script)
                self.systemctl(*line.replace("speculapro-", "").split()[1:])
                script = ""
            else:
                script += line
        self.bash(script)

    def bash(self, script: str) -> None:
        postgres = Path(self.stack.servers["postgres"].processes[0].launch.argv[0])
        env = {name: self.stack.env[name] for name in ("SP_DB_ADMIN_URL", "SP_DB_BACKUP_URL")}
        env["PATH"] = f"{Path(SPECULAPRO).parent}:{postgres.parent}:{os.environ['PATH']}"
        argv = ["bash", "-eo", "pipefail", "-c", self._variables + script]
        options = {"capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(argv, cwd=self.stack.directory, env=child_environment(env), **options)
        assert done.returncode == 0, (script, done.stdout, done.stderr)

    def systemctl(self, verb: str, *roles: str) -> None:
        if verb == "stop":
            assert self.roles.keys() <= set(roles)
            return self.close()
        for role in roles:
            self.roles[role] = self.stack.supervisor(role, **PATIENT)
            self.callback(self.roles[role].stop)
        for role in roles:
            self.roles[role].wait_until_ready()


def set_up_as_deployed(server, owner: str) -> None:
    """Takes away what the local stack makes, and runs the statements of deploy.md in its place."""
    maintenance = make_conninfo(admit_tests(server).url, dbname="postgres")
    [statements] = blocks("how-to/deploy.md", "sql")
    as_dba(maintenance, "DROP DATABASE speculapro")
    as_dba(maintenance, "DROP ROLE speculapro_owner, speculapro_app, speculapro_system, speculapro_backup")
    for statement in statements.replace("speculapro_owner", owner).splitlines():
        as_dba(maintenance, statement)
    as_dba(maintenance, f"GRANT {owner} TO all_rows")


def test_a_dump_restored_on_a_new_server_carries_on_exactly(new_stack, tmp_path):
    stack = new_stack(kafka="builtin")
    back_up, stop, *restore = blocks("how-to/backups.md", "sh")
    records, payments = traffic.records(1, 600), traffic.decisions(1, 2)

    def stored():
        return [listing(stack, noun, "list", "-w", name) for noun in ("keys", "users", "audit")]

    def alerts():
        kept = ("subject", "severity", "hit_count", "exposure", "status")
        return sorted([each[key] for key in kept] for each in listing(stack, "alerts", "list", "-w", name))

    with start_postgres(tmp_path, durable=False) as new, Host(stack) as host:
        host.systemctl("start", "stream", "persist", "api")
        client = Client(stack, traffic.RULES, host.roles["api"])
        name = client.name
        command(stack, "users", "add", "ama@bank.example", "--role", "analyst", "--no-password", "-w", name)
        answers = [client.decide(payments[0])]
        send(stack, addressed(name, records[:300]))
        settle(stack)
        host.follow(back_up)
        send(stack, addressed(name, records[300:500]))
        settle(stack)
        before = stored(), alerts()
        assert all(before[0]) and before[1]

        host.follow(stop)
        stack.stop("postgres")
        set_up_as_deployed(new, "heir")
        moved = stack.env | new.env | {"SP_DB_ADMIN_URL": new.url.replace("speculapro_owner", "heir")}
        stack.env_file.write_text("".join(f"{key}={value}\n" for key, value in moved.items()))
        for step in restore:
            host.follow(step)

        *lists, (*audit, rebuilt) = stored()
        assert (([*lists, audit], alerts()), rebuilt["action"]) == (before, "workspace.rebuild")
        client.api = host.roles["api"]
        assert client.decide(payments[0]) == answers[0]
        answers.append(client.decide(payments[1]))
        for part in (records[500:], traffic.probes()):
            send(stack, addressed(name, part))
            settle(stack)
        verdict = check(stack, name, [*records, *payments, *traffic.probes()], answers)
        assert (verdict.differences, verdict.hits > 500) == ([], True)


@pytest.mark.parametrize(
    ("login", "finding"),
    [
        ("speculapro_backup", ("ok", "speculapro_backup can read every row")),
        ("speculapro_owner", ("fail", "run ALTER ROLE speculapro_owner BYPASSRLS")),
        ("speculapro_system", ("fail", "run GRANT pg_read_all_data TO speculapro_system")),
    ],
)
def test_doctor_checks_the_backup_login(stack, login, finding):
    env = {"SP_DB_BACKUP_URL": make_conninfo(stack.settings.db_url, user=login)}
    rows = map(json.loads, invoke(stack, "doctor", "--format", "jsonl", env=env).stdout.splitlines())
    [row] = [each for each in rows if each["check"] == "backups"]
    assert (row["result"], row["detail"].endswith(finding[1])) == (finding[0], True)
