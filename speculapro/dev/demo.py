"""The demo's run: a private stack, the roles, seeded traffic, and what came of it."""

import asyncio
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path

import msgspec

from speculapro.base.errors import Unavailable
from speculapro.base.settings import Settings
from speculapro.base.telemetry.metrics import PARTITIONS, RECORDS
from speculapro.casework.alerts import AlertFilter, list_alerts
from speculapro.casework.evidence import AlertInFull, show_alert
from speculapro.dev import showroom, traffic
from speculapro.dev.stack import Stack
from speculapro.dev.supervised import Supervised
from speculapro.operations.status import wait_for_no_due_rule
from speculapro.records.wire import Wire, encode
from speculapro.roles.api.answers import Decision
from speculapro.servers.process import HOST, wait_until
from speculapro.services.kafka.producer import Publisher, message_key
from speculapro.services.postgres.connect import connect
from speculapro.workspace import registry
from speculapro.workspace.access import keys
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.rules import deployment

WORKERS = {"stream": 2, "persist": 1, "api": 1}
_ACTOR = Actor("demo", "demo")
_PATIENCE_S = 60
_EARLIER_DAYS = 9
_SCHEME_EVERY_S = 45
_LOOK_EVERY_S = 0.25  # as often as workers report

Progress = Callable[[str, int, int | None], None]  # what is happening, how much is done, out of how much


@dataclass(frozen=True)
class DemoResult:
    sent: traffic.Traffic
    rules: int
    seconds: float  # from the first record sent until the last was both evaluated and stored
    alerts: list[AlertInFull]
    decisions: list[tuple[str, Decision]]  # what was asked, and the answer
    stack: Stack
    roles: dict[str, Supervised]
    password: str  # of every user, if the console runs


@contextmanager
def run(customers: int, progress: Progress, console_port: int | None = None) -> Iterator[DemoResult]:
    """Everything runs until the block ends. With a port, that includes the console."""
    if console_port:
        _require_free(console_port)
    progress("Starting PostgreSQL, Redis and Kafka", 0, None)
    with ExitStack() as running:
        directory = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="speculapro-demo-")))
        stack = running.enter_context(Stack(directory).up())
        rules, key = asyncio.run(_set_up(stack.settings))

        progress("Starting the workers", 0, None)
        # A busy laptop should not turn the showing of a decision into that of its fall-back.
        env = stack.env | {"SP_DECISION_DEADLINE": "10s", "SP_WEBHOOK_ALLOW": "127.0.0.1"}
        roles = {}
        for role, workers in WORKERS.items():
            roles[role] = Supervised(directory, env, role, workers)
            running.callback(roles[role].stop)
        midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        sent = traffic.generate(
            customers, midnight, earlier_days=0 if console_port is None else _EARLIER_DAYS
        )
        _wait_for(roles)

        seconds = _send(stack.settings, sent.records, [roles["stream"], roles["persist"]], progress)
        # Only now, so that the first run of each scheduled rule sees every record.
        progress("Running the scheduled rules", 0, None)
        roles["worker"] = Supervised(directory, env, "worker")
        running.callback(roles["worker"].stop)
        if asyncio.run(wait_for_no_due_rule(stack.settings, 3 * _PATIENCE_S))[1]:
            raise roles["worker"].failure("did not finish")
        alerts = asyncio.run(_read_alerts(stack.settings))
        decisions = _ask_for_decisions(roles["api"], key, sent.bystander)
        password = ""
        if console_port is not None:
            progress("Starting the console", 0, None)
            roles["console"] = Supervised(directory, env, "console", port=console_port)
            running.callback(roles["console"].stop)
            password = asyncio.run(showroom.furnish(stack.settings, sent))
            roles["console"].wait_until_ready()
        for supervisor in roles.values():
            running.callback(supervisor.process.terminate)  # so that they drain side by side
        yield DemoResult(sent, rules, seconds, alerts, decisions, stack, roles, password)


def send_live_traffic(demo: DemoResult) -> None:
    """Until it is interrupted, or a role has ended."""
    publisher = Publisher(demo.stack.settings)
    for records in traffic.live(demo.sent, _SCHEME_EVERY_S):
        for each in records:
            publisher.publish(message_key(each.tenant, each.customer_external_id), encode(each))
        publisher.flush()
        time.sleep(1)
        for supervisor in demo.roles.values():
            supervisor.require_running()


def _require_free(port: int) -> None:
    """Workers share their port, so they would quietly share it with another console too."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise Unavailable(
            f"cannot listen on {HOST}:{port}: {error.strerror}; choose another --port"
        ) from None


async def _set_up(settings: Settings) -> tuple[int, str]:
    """A workspace that runs every pack. Returns the number of rules and an API key."""
    async with await connect(settings.db_url) as conn:
        workspace = registry.define(
            traffic.WORKSPACE, currency=traffic.CURRENCY, timezone="Africa/Accra", country="GH"
        )
        by = Requester(conn, await registry.create(conn, _ACTOR, workspace), _ACTOR)
        return len((await deployment.install(by, "all")).applied), (await keys.create(by)).key


def _wait_for(roles: dict[str, Supervised]) -> None:
    def shared_out() -> bool:
        owned = [sample.value for sample in roles["stream"].metrics() if sample.name == PARTITIONS.name]
        return len(owned) == WORKERS["stream"] and all(owned)

    for supervisor in roles.values():
        supervisor.wait_until_ready()
    wait_until(shared_out, "Kafka to share out the partitions")


def _send(settings: Settings, records: list[Wire], readers: list[Supervised], progress: Progress) -> float:
    messages = [(message_key(each.tenant, each.customer_external_id), encode(each)) for each in records]
    publisher = Publisher(settings)
    began = moved_at = time.monotonic()
    for key, value in messages:
        publisher.publish(key, value)
    publisher.flush()
    done = 0
    while done < len(records):
        progress("Checking records", done, len(records))
        time.sleep(_LOOK_EVERY_S)
        for reader in readers:
            reader.require_running()
        slowest, count = min(
            ((each, int(each.total(RECORDS.name))) for each in readers), key=lambda pair: pair[1]
        )
        if count > done:
            done, moved_at = count, time.monotonic()
        elif time.monotonic() - moved_at > _PATIENCE_S:
            raise slowest.failure("stopped making progress")
    return moved_at - began


async def _read_alerts(settings: Settings) -> list[AlertInFull]:
    async with await connect(settings.db_url) as conn:
        by = Requester(conn, await registry.find(conn, traffic.WORKSPACE), _ACTOR)
        return [await show_alert(by, alert.id, 0) async for alert in list_alerts(by, AlertFilter())]


def _ask_for_decisions(api: Supervised, key: str, customer: traffic.Customer) -> list[tuple[str, Decision]]:
    """The same payment before and after a SIM swap."""

    def post(path: str, external_id: str, record: Wire) -> bytes:
        record.external_id = external_id
        connection = HTTPConnection(HOST, api.api_port, timeout=_PATIENCE_S)
        try:
            headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
            connection.request("POST", path, encode(record), headers)
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise Unavailable(f"the API answered {response.status}: {body.decode(errors='replace')}")
        return body

    def pay(external_id: str, payer: traffic.Customer) -> Decision:
        payment = payer.record(datetime.now(UTC), "out", "transfer", 900, "wallet-z")
        return msgspec.json.decode(post("/v1/decisions", external_id, payment), type=Decision)

    before = pay("live-1", customer)
    thief = replace(customer, device="phone-other")
    post("/v1/events", "live-2", thief.record(datetime.now(UTC), "event", "sim_swap"))
    return [
        (f"{customer.reference} sends 900.00 {traffic.CURRENCY}", before),
        ("the same again, just after a SIM swap", pay("live-3", thief)),
    ]
