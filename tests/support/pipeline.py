"""Sending records through a stack's workers, and reading what comes out."""

import asyncio
import json

from speculapro.operations.status import wait_for_no_lag
from speculapro.services.kafka.producer import Publisher, message_key
from tests.support.commands import run_command
from tests.support.database import all_rows, fetch
from tests.support.stack import eventually, fresh_name


def invoke(stack, *args, env=None):
    """A command, in this process. A refusal is in the result's `exception`."""
    return run_command(*args, env=stack.env | (env or {}))


def command(stack, *args) -> str:
    result = invoke(stack, *args)
    assert result.exit_code == 0, (result.exception, result.output)
    return result.stdout


def listing(stack, *args) -> list[dict]:
    return [json.loads(line) for line in command(stack, *args, "--format", "jsonl").splitlines()]


def create_workspace(stack, rules: str = "", currency: str = "GHS") -> str:
    name = fresh_name()
    command(stack, "workspace", "create", name, "--currency", currency)
    if rules:
        path = stack.directory / f"{name}.yaml"
        path.write_text(rules)
        command(stack, "rules", "apply", path, "-w", name, "--deploy")
    return name


def payment(tenant: str, external_id: str, customer: str = "c-1", **fields) -> dict:
    return {
        "tenant": tenant,
        "external_id": external_id,
        "occurred_at": "2026-03-03T14:35:00Z",
        "customer_external_id": customer,
        "direction": "in",
        "type": "cash_in",
        "amount": "10.00",
    } | fields


def as_message(record: dict) -> tuple[bytes, bytes]:
    return message_key(record["tenant"], record["customer_external_id"]), json.dumps(record).encode()


def send(stack, records) -> None:
    publisher = Publisher(stack.settings)
    for record in records:
        publisher.publish(*as_message(record))
    publisher.flush()


def wait_until_shared(stream, workers):
    def is_shared():
        owned = [each.value for each in stream.metrics() if each.name == "speculapro_consumer_partitions"]
        return len(owned) == workers and all(owned) and sum(owned) == 64

    eventually(is_shared)


def drain(stack, role: str = "stream", timeout_s: float = 180) -> None:
    status = asyncio.run(wait_for_no_lag(stack.settings, role, timeout_s))
    assert status.lag == 0, (role, status.lag, status.workers)


def sql(stack, query: str, *params) -> list[tuple]:
    """Reads and writes the rows of every workspace."""
    return fetch(all_rows(stack.settings.db_url), query, *params)
