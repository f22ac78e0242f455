"""Seeded traffic for the fault suite, and the rules that show every value it leads to."""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta

START = datetime(2026, 2, 1, tzinfo=UTC)
CUSTOMERS, SHOPS, PHONES = 40, 6, 8

RULES = """
id: faults.values
action: tag
realtime: true
features:
  count_1h: {entity: customer, agg: count, window: 1h}
  in_24h: {entity: customer, agg: sum, direction: in, window: 24h}
  max_7d: {entity: account, agg: max, window: 7d}
  count_30d: {entity: account, agg: count, window: 30d}
  parties_30d: {entity: customer, agg: distinct_counterparties, window: 30d}
  otp_7d: {entity: customer, agg: count, direction: event, type: otp_failed, window: 7d}
when: >-
  txn.type != "probe" && customer.hours_since_last_txn >= 0.0 && (device.is_new || true)
  && features.count_1h + features.count_30d + features.parties_30d + features.otp_7d >= 0
  && features.in_24h + features.max_7d >= 0.0
---
id: faults.net
action: tag
statuses: [completed, pending, failed, reversal]
features:
  net_24h: {entity: customer, agg: sum, window: 24h, net: true}
  net_count_30d: {entity: account, agg: count, window: 30d, net: true}
  failed_30d: {entity: customer, agg: count, status: failed, window: 30d}
when: >-
  txn.external_id.startsWith("t-") && features.net_24h >= 0.0
  && features.net_count_30d + features.failed_30d >= 0
---
id: faults.block
action: block
realtime: true
when: txn.external_id.startsWith("d-") && txn.amount > 700.0
---
id: faults.busy_day
features: {in_24h: {entity: customer, agg: sum, direction: in, window: 24h}}
when: txn.type != "probe" && features.in_24h > 1500.0
---
id: faults.record_payment
scope: account
severity: high
features: {largest: {entity: account, agg: max, window: 30d, exclude_current: true}}
when: txn.type != "probe" && features.largest > 0.0 && txn.amount > features.largest
---
id: faults.probe
action: tag
features:
  customer_count: {entity: customer, agg: count, window: 180d}
  customer_sum: {entity: customer, agg: sum, window: 180d}
  customer_net: {entity: customer, agg: sum, window: 180d, net: true}
  events: {entity: customer, agg: count, direction: event, window: 180d}
  account_count: {entity: account, agg: count, window: 180d}
  shop_count: {entity: counterparty, agg: count, window: 180d}
  shop_sum: {entity: counterparty, agg: sum, window: 180d}
  shop_net: {entity: counterparty, agg: sum, window: 180d, net: true}
  shop_accounts: {entity: counterparty, agg: distinct_counterparties, window: 180d}
  by_shop_net: {by: counterparty.identifier, agg: sum, of: txn.amount, window: 180d, net: true}
  by_phone_accounts: {by: device.id, agg: distinct, of: account.external_id, window: 180d}
  phone_count: {entity: device, agg: count, window: 180d}
  phone_net: {entity: device, agg: count, window: 180d, net: true}
  phone_customers: {entity: device, agg: distinct_customers, window: 180d}
when: >-
  txn.type == "probe" && features.customer_sum + features.shop_sum >= 0.0
  && features.customer_net + features.shop_net >= 0.0 && features.phone_net >= 0
  && features.customer_count + features.events + features.account_count + features.shop_count
  + features.shop_accounts + features.phone_count + features.phone_customers >= 0
"""


def records(seed: int, count: int = 1500, changes_from: int = 0) -> list[dict]:
    """Twenty days, with events, late records, repeats and changes. Customer 0 and shop 0 get rolled up."""
    rng, made, due = random.Random(seed), [], defaultdict(list)
    for number in range(count):
        customer = 0 if rng.random() < 0.35 else rng.randrange(CUSTOMERS)
        late = timedelta(minutes=rng.choice([0] * 9 + [rng.randrange(600)]))
        record = _record(f"t-{number}", f"c-{customer}", START + timedelta(days=20 * number / count) - late)
        record["account_external_id"] = f"a-{customer}-{rng.randrange(2)}"
        if rng.random() < 0.6:
            record["device_fingerprint"] = f"phone-{rng.randrange(PHONES)}"
        if rng.random() < 0.05:
            record |= {"direction": "event", "type": "otp_failed"}
        else:
            record |= {
                "direction": rng.choice(["in", "out"]),
                "amount": f"{rng.randrange(1, 90_000) / 100:.2f}",
            }
            record["counterparty"] = {"identifier": f"shop-{rng.choice([0, rng.randrange(SHOPS)])}"}
            when = max(number, changes_from + number % 300 if changes_from else 0)
            for change in _changes(rng, record) if number else []:
                when += rng.choice([0, 1, 5, 60, 400])
                due[when].append(change)
        for each in [record, *due.pop(number, [])]:
            made += [each] * rng.choice([1] * 49 + [2])
    return made


def _changes(rng: random.Random, record: dict) -> list[dict]:
    """What later becomes of the payment. It may change the first record's status."""
    whole, at = dict(record), datetime.fromisoformat(record["occurred_at"])

    def then(minutes: int, **fields: str) -> dict:
        return whole | {"occurred_at": (at + timedelta(minutes=minutes)).isoformat()} | fields

    def reversal(number: int, **fields: str) -> dict:
        own_id = f"{whole['external_id']}-r{number}"
        return then(45, external_id=own_id, status="reversal", reverses=whole["external_id"]) | fields

    part = f"{float(whole['amount']) * 0.6:.2f}"
    first, *changes = rng.choice(
        [[{}]] * 30
        + [
            [{"status": "pending"}, then(1), whole | {"status": "pending"}],
            [{"status": "pending", "amount": "0.01"}, then(30), reversal(1, amount=part)],
            [{"status": "pending"}, then(2, status="failed"), then(9)],
            [{"status": "failed"}, then(3)],
            [{}, then(4, status="failed"), then(4, status="failed")],
            [{}, reversal(1), reversal(1)],
            [{}, reversal(1, amount=part), reversal(2, amount=part)],
            [{}, reversal(1, reverses="unknown")],
        ]
    )
    record |= first
    return changes


def decisions(seed: int, count: int = 24, blocked_from: int = 0) -> list[dict]:
    """Payments of two more customers, which come through the API. The largest are blocked."""
    rng = random.Random(seed)
    return [
        _record(f"d-{number}", f"c-{CUSTOMERS + number % 2}", START + timedelta(hours=3 * number))
        | {
            "direction": "in",
            "amount": f"{rng.randrange(100, 900 if number >= blocked_from else 700)}",
            "counterparty": {"identifier": "shop-1"},
        }
        for number in range(count)
    ]


def probes() -> list[dict]:
    """One payment of nothing to each entity, whose hit shows its final tallies."""
    named = [
        (f"c-{n}", {"account_external_id": f"a-{n}-{k}"}) for n in range(CUSTOMERS + 2) for k in range(2)
    ]
    named += [(f"of-shop-{n}", {"counterparty": {"identifier": f"shop-{n}"}}) for n in range(SHOPS)]
    named += [(f"of-phone-{n}", {"device_fingerprint": f"phone-{n}"}) for n in range(PHONES)]
    return [
        _record(f"probe-{number}", customer, START + timedelta(days=21))
        | {"direction": "internal", "type": "probe", "amount": "0", **entity}
        for number, (customer, entity) in enumerate(named)
    ]


def _record(external_id: str, customer: str, when: datetime) -> dict:
    return {
        "external_id": external_id,
        "customer_external_id": customer,
        "occurred_at": when.isoformat(timespec="seconds"),
        "type": "transfer",
    }
