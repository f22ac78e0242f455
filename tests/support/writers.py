"""A private stack with its roles running, a client for the API, and traffic that shows every value."""

import json
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

import psutil

from speculapro.servers.process import HOST
from tests.support.pipeline import command, create_workspace, drain, listing, sql
from tests.support.stack import BROKER, StackUnderTest

START = datetime(2026, 1, 5, tzinfo=UTC)
PATIENT = {"SP_DECISION_DEADLINE": "20s"}  # a busy test machine must not cause fall-backs

_FEATURES = {
    "count_10m": "entity: customer, agg: count, window: 10m",
    "count_1h": "entity: customer, agg: count, window: 1h, rounding: up",
    "in_24h": "entity: customer, agg: sum, direction: in, window: 24h",
    "cash_today": "entity: customer, agg: sum, type: [cash, agent], channel: momo, window: today",
    "month": "entity: customer, agg: avg, window: this_month",
    "spread": "entity: customer, agg: stddev, window: 30d",
    "least": "entity: account, agg: min, window: 7d",
    "largest": "entity: account, agg: max, window: 180d, exclude_current: true",
    "failed": "entity: customer, agg: count, status: failed, window: 30d",
    "otp": "entity: customer, agg: count, direction: event, type: otp_failed, window: 7d",
    "usual_hour": "entity: customer, agg: count, hours: same_hour, window: 90d",
    "parties": "entity: customer, agg: distinct_counterparties, direction: out, window: 30d",
    "shop_sum": "entity: counterparty, agg: sum, window: 30d",
    "shop_accounts": "entity: counterparty, agg: distinct_counterparties, window: 30d",
    "phone_customers": "entity: device, agg: distinct_customers, window: 30d",
    "pair": "entity: account_counterparty, agg: count, window: 60d",
    "large": "entity: customer, agg: count, window: 60d, where: txn.amount > 500.0",
}
_SIGNALS = (
    "customer.hours_since_last_txn + device.hours_since_first_seen + counterparty.hours_since_first_seen"
    " + txn.km_from_last + txn.hours_since_country_first_seen + txn.hours_since_ip_first_seen"
    " + (has(customer.hours_since.otp_failed) ? customer.hours_since.otp_failed : 0.0)"
)
# Hits every transaction, with every kind of feature and the profile's signals.
EVERY_VALUE = (
    "id: test.values\naction: tag\nrealtime: true\nfeatures:\n"
    + "".join(f"  {name}: {{{definition}}}\n" for name, definition in _FEATURES.items())
    + "when: >-\n  "
    + " + ".join([_SIGNALS, *(f"double(features.{name})" for name in _FEATURES)])
    + " >= 0.0\n"
)


def traffic(seed: int, count: int, customers: int = 12) -> list[dict]:
    """With events, failures, late records and repeats. Customers share no entity, so order is certain."""
    rng, made, now = random.Random(seed), [], START
    for number in range(count):
        customer = rng.choice([0, rng.randrange(customers)])
        now += timedelta(seconds=rng.choice([0, 20, 200, 3000, 20_000]))
        late = timedelta(minutes=rng.choice([0] * 8 + [25, 4000]))
        record = {
            "external_id": f"t-{number}",
            "occurred_at": (now - late).isoformat(),
            "customer_external_id": f"c-{customer}",
            "account_external_id": rng.choice([f"a-{customer}-0", f"a-{customer}-1", None]),
            "device_fingerprint": rng.choice([f"phone-{customer}-{rng.randrange(3)}", None]),
        }
        if rng.random() < 0.08:
            record |= {"direction": "event", "type": "otp_failed"}
        else:
            record |= {
                "direction": rng.choice(["in", "out", "internal"]),
                "type": rng.choice(["cash", "agent", "transfer"]),
                "channel": rng.choice(["momo", "card"]),
                "status": rng.choice(["completed"] * 6 + ["pending", "failed"]),
                "amount": f"{rng.randrange(90_000) / 100:.2f}",
                "counterparty": rng.choice([{"identifier": f"shop-{customer}-{rng.randrange(5)}"}, None]),
                "country": rng.choice(["GH", "NG", None]),
                "ip": f"203.0.{rng.randrange(3)}.7",
                "location": rng.choice([{"lat": rng.uniform(5, 9), "lon": rng.uniform(-2, 2)}, None]),
            }
        made += [record] * rng.choice([1] * 40 + [2])
    return made


def addressed(tenant: str, records: list[dict]) -> list[dict]:
    return [record | {"tenant": tenant} for record in records]


def values_of(stack, tenant: str) -> dict[str, tuple[dict, dict]]:
    """The features and inputs of each transaction's one hit."""
    hits = listing(stack, "hits", "list", "-w", tenant)
    values = {hit["external_id"]: (hit["features"], hit["inputs"]) for hit in hits}
    assert len(values) == len(hits)
    return values


def settle(stack) -> None:
    drain(stack, "stream")
    drain(stack, "persist")


def keep_only_content(stack, tenant: str) -> None:
    """Make the workspace's digests like those that were stored before they had more than `content`."""
    for table in ("record_ids", "decisions"):
        emptying = f"UPDATE {table} SET type = NULL, status = NULL, details = NULL FROM workspaces w"
        sql(stack, f"{emptying} WHERE w.id = workspace_id AND w.name = %s", tenant)


@contextmanager
def running(folders, *roles: str, **env: str) -> Iterator[StackUnderTest]:
    """The stack's `roles` holds the supervisors by name."""
    stack = StackUnderTest(folders.mktemp("stack")).up(kafka=BROKER, durable=False)
    with stack, ExitStack() as exits:
        stack.roles = {role: stack.supervisor(role, **env) for role in roles}
        for supervisor in stack.roles.values():
            exits.callback(supervisor.stop)
        for supervisor in stack.roles.values():
            supervisor.wait_until_ready()
        yield stack


class Client:
    """A new workspace, and a key to it."""

    def __init__(self, stack, rules: str = "", api=None) -> None:
        self.api = api or stack.roles["api"]
        self.name = create_workspace(stack, rules)
        self.key = command(stack, "keys", "create", "-w", self.name).strip()

    def request(self, method: str, path: str, body=None, headers=None) -> tuple[int, dict]:
        connection = HTTPConnection(HOST, self.api.api_port, timeout=60)
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
        try:
            connection.request(
                method, path, payload, {"Authorization": f"Bearer {self.key}"} | (headers or {})
            )
            response = connection.getresponse()
            return response.status, json.loads(response.read())
        finally:
            connection.close()

    def post(self, route: str, body, expect: int, **headers: str) -> dict:
        status, answer = self.request("POST", f"/v1/{route}", body, headers)
        assert status == expect, (status, answer, self.api.log()[-3000:])
        return answer

    def decide(self, record: dict) -> dict:
        return self.post("decisions", record, 200)


@contextmanager
def frozen(pids: list[int]) -> Iterator[None]:
    """Suspend these processes and their children."""
    with ExitStack() as exits:
        for parent in map(psutil.Process, pids):
            for process in (parent, *parent.children()):
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
                    exits.callback(process.resume)
        yield
