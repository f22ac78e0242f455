"""Days of seeded traffic, with schemes that show only on a counterparty or a device that customers share."""

import json
import random
from datetime import UTC, datetime, timedelta

RULES = """
id: shared.payers_10m
scope: counterparty
features: {payers: {entity: counterparty, agg: distinct_customers, window: 10m}}
when: features.payers >= 8
---
id: shared.payers_1h
scope: counterparty
features: {payers: {entity: counterparty, agg: distinct_customers, window: 1h}}
when: features.payers >= 11
---
id: shared.users_10m
features: {users: {entity: device, agg: distinct_customers, window: 10m}}
when: features.users >= 8
---
id: shared.users_1h
features: {users: {entity: device, agg: distinct_customers, window: 1h}}
when: features.users >= 11
---
id: shared.by_payee
features: {payers: {by: counterparty.identifier, agg: distinct, of: customer.external_id, window: 10m}}
when: features.payers >= 8
---
id: shared.busy_shop
action: tag
features: {paid: {entity: counterparty, agg: sum, window: 10m}}
when: counterparty.identifier == "shop-0" && txn.amount > 490.0 && features.paid > 0.0
"""
CUSTOMERS, RING = 3000, 14


def traffic(seed: int, count: int, schemes: int, span: timedelta, end: datetime | None = None) -> list[dict]:
    """In time order. A scheme's records have IDs that start with `s<number>-`."""
    rng = random.Random(seed)
    start = (end or datetime(2026, 3, 5, tzinfo=UTC)) - span

    def record(external_id, at, customer, **fields):
        return {
            "external_id": external_id,
            "occurred_at": at.isoformat(timespec="milliseconds"),
            "customer_external_id": f"c-{customer}",
            "direction": "out",
            "type": "transfer",
            "amount": f"{rng.randrange(100, 50_000) / 100:.2f}",
            "counterparty": {"identifier": f"payee-{rng.randrange(20_000)}"},
            "device_fingerprint": f"phone-{customer}",
        } | fields

    made = []
    for number in range(count):
        shop = {"counterparty": {"identifier": "shop-0"}} if rng.random() < 0.002 else {}
        made.append(record(f"t-{number}", start + span * rng.random(), rng.randrange(CUSTOMERS), **shop))
    for number in range(schemes):
        within = timedelta(minutes=(7, 45)[number % 2])
        began = start + (span - within - timedelta(minutes=2)) * rng.random()
        shared = (
            {"counterparty": {"identifier": f"mule-{number}"}},
            {"device_fingerprint": f"farm-{number}"},
        )
        for step, customer in enumerate(rng.sample(range(CUSTOMERS), RING)):
            at = began + within * step / RING
            made.append(record(f"s{number}-{step}", at, customer, **shared[number // 2 % 2]))
    return sorted(made, key=lambda each: each["occurred_at"])


def write(stack, name: str, records: list[dict]):
    path = stack.directory / f"{name}.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def values(hits: list[dict]) -> set[tuple]:
    return {(hit["external_id"], hit["rule"], *hit["features"].values()) for hit in hits}


def backtest(stack, records: list[dict]) -> set[tuple]:
    rules = stack.directory / "shared.yaml"
    rules.write_text(RULES)
    path = write(stack, "backtest", records)
    done = stack.run("backtest", path, "--rules", rules, "--currency", "GHS", "--format", "jsonl")
    return values(list(map(json.loads, done.stdout.splitlines())))


def caught(hits: set[tuple]) -> set[str]:
    return {hit[0].partition("-")[0] for hit in hits if hit[0].startswith("s")}
