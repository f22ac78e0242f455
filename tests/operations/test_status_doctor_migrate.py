import json
import socket

import pytest

from speculapro.operations import doctor
from speculapro.services.kafka.admin import Admin
from tests.support.pipeline import command, create_workspace, invoke, listing, payment, send
from tests.support.stack import BROKER, eventually, fresh_name

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


def findings(stack, **env) -> set[tuple[str, str, str]]:
    result = invoke(stack, "doctor", "--format", "jsonl", env=env)
    found = {tuple(json.loads(line).values()) for line in result.stdout.splitlines()}
    assert (result.exit_code != 0) == any(verdict == "fail" for _, verdict, _ in found)
    return found


def test_status_fails_while_there_is_lag_and_then_shows_the_workers(stack):
    name = create_workspace(stack)
    send(stack, [payment(name, f"t-{number}") for number in range(3)])
    waited = invoke(stack, "status", "--wait", 0.2)
    assert "the lag is still" in str(waited.exception)
    assert sum(row["lag"] for row in listing(stack, "status", "--partitions")) >= 3
    with stack.supervisor() as stream:
        assert "stream: lag 0 on 64 partitions" in command(stack, "status", "--wait", 120)
        [pid] = stream.worker_pids()
        [row] = eventually(
            lambda: [r for r in listing(stack, "status") if r["pid"] == pid and r["records"] >= 3]
        )
        assert (row["partitions"], row["lag"]) == (64, 0)
    assert pid not in [row["pid"] for row in listing(stack, "status")]


def test_doctor_passes_a_working_stack_and_warns_of_what_is_unwise(stack):
    found = findings(
        stack, SP_STREAM_WORKERS="65", SP_DB_URL=stack.settings.db_system_url, SP_STREEM_GROUP="x"
    )
    assert {"settings", "postgres", "redis", "kafka"} <= {
        check for check, verdict, _ in found if verdict == "ok"
    }
    warnings = " ".join(detail for _, verdict, detail in found if verdict == "warn")
    for remedy in (
        "lower SP_STREAM_WORKERS",
        "set SP_DB_URL to speculapro_app",
        "did you mean SP_STREAM_GROUP",
    ):
        assert remedy in warnings


def test_doctor_names_every_service_that_is_down_and_no_password(stack, monkeypatch):
    monkeypatch.setattr(doctor, "_KAFKA_TIMEOUT_S", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        found = findings(
            stack,
            SP_DB_SYSTEM_URL=f"postgresql://u:hunter2@{address}/d",
            SP_REDIS_URL=f"redis://:hunter2@{address}",
            SP_KAFKA_BROKERS=address,
        )
    assert {check for check, verdict, _ in found if verdict == "fail"} == {"postgres", "redis", "kafka"}
    assert "hunter2" not in str(found)


def test_migrate_can_be_repeated_and_alters_no_topic(stack):
    result = invoke(stack, "migrate", "--partitions", 8)
    assert result.stderr.splitlines() == [
        "topic sp.txn.ingested exists and keeps its 64 partitions; change it with Kafka's tools",
        "the schema, roles and topics are up to date",
    ]
    assert "--retention must be" in str(invoke(stack, "migrate", "--retention", "7").exception)


@pytest.mark.skipif(BROKER != "apache", reason="the built-in broker cannot create a topic")
def test_migrate_creates_a_topic_as_asked_and_extra_workers_get_a_warning(stack):
    env = {"SP_KAFKA_TOPIC": fresh_name(), "SP_STREAM_GROUP": fresh_name()}
    assert "eplication" in str(invoke(stack, "migrate", "--replication", 2, env=env).exception)
    assert invoke(stack, "migrate", "--partitions", 1, "--retention", "3d", env=env).exit_code == 0
    admin, topic = Admin(stack.settings), env["SP_KAFKA_TOPIC"]
    assert (admin.topic(topic).partitions, admin.retention_ms(topic)) == (1, 3 * 86_400_000)
    with stack.supervisor(workers=2, **env) as stream:
        assert "more workers than partitions" in stream.log()
