"""What the rules of tests/faults/traffic.py must find, from the records as sent and no product code."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

HOUR, DAY = 3600, 86400
_SEVERITIES = {"faults.busy_day": "medium", "faults.record_payment": "high"}


@dataclass
class Sent:
    id: str
    direction: str
    type: str
    at: int
    minor: int
    customer: str
    account: str | None
    shop: str | None
    phone: str | None

    @classmethod
    def of(cls, record: dict) -> "Sent":
        return cls(
            record["external_id"],
            record["direction"],
            record["type"],
            int(datetime.fromisoformat(record["occurred_at"]).timestamp()),
            int(Decimal(record.get("amount", 0)) * 100),
            record["customer_external_id"],
            record.get("account_external_id"),
            record.get("counterparty", {}).get("identifier"),
            record.get("device_fingerprint"),
        )


class Recount:
    """`records` are in the order of sending, which matters only within a customer, and before the probes."""

    def __init__(self, records: list[dict]) -> None:
        self.stored = {record["external_id"]: Sent.of(record) for record in records}
        self.hits: dict[tuple[str, str], dict] = {}  # by record and rule: the subject and every value
        histories = defaultdict(list)
        for record in self.stored.values():
            own = {entity: [] for entity in ("customer", "account", "shop", "phone")}
            for entity in own:
                if name := getattr(record, entity):
                    own[entity] = histories[entity, name]
                    own[entity].append(record)
            if record.type == "probe":
                self.hits[record.id, "faults.probe"] = {"subject": record.customer} | _tallies(**own)
            elif record.direction != "event":
                self._evaluate(record, own["customer"], own["account"])

    def alerts(self) -> dict[str, dict]:
        found = defaultdict(list)
        for (external_id, rule), hit in self.hits.items():
            if rule in _SEVERITIES:
                found[hit["subject"]].append((external_id, rule))
        return {
            subject: {
                "severity": min(_SEVERITIES[rule] for _, rule in hits),  # "high" sorts first
                "hit_count": len(hits),
                "linked_hits": len(hits),
                "unannounced_revisions": 0,
                "exposure_minor": sum(self.stored[each].minor for each in {each for each, _ in hits}),
                "rules": sorted({rule for _, rule in hits}),
            }
            for subject, hits in found.items()
        }

    def _evaluate(self, record: Sent, customer: list[Sent], account: list[Sent]) -> None:
        now, clock = record.at, max(each.at for each in customer)
        money, of_account = _money(customer), _money(account)
        # Only the five-minute buckets are kept so briefly that a late record can find them gone.
        hour = [each for each in _within(money, now, HOUR, 300) if clock <= each.at // 300 * 300 + 300 + 7800]
        in_24h = sum(each.minor for each in _within(money, now, DAY, HOUR) if each.direction == "in") / 100
        events = [each for each in customer if each.direction == "event"]
        self.hits[record.id, "faults.values"] = {
            "subject": record.customer,
            "count_1h": len(hour),
            "in_24h": in_24h,
            "max_7d": _largest(_within(of_account, now, 7 * DAY)),
            "count_30d": len(_within(of_account, now, 30 * DAY)),
            "parties_30d": len({each.shop for each in _within(money, now, 30 * DAY)}),
            "otp_7d": len(_within(events, now, 7 * DAY)),
            "customer.hours_since_last_txn": max(0, now - max((m.at for m in money[:-1]), default=now))
            / HOUR,
            "device.is_new": bool(record.phone) and all(each.phone != record.phone for each in money[:-1]),
        }
        if in_24h > 1500:
            self.hits[record.id, "faults.busy_day"] = {"subject": record.customer, "in_24h": in_24h}
        largest = _largest(_within(of_account[:-1], now, 30 * DAY))
        if 0 < largest < record.minor / 100:
            self.hits[record.id, "faults.record_payment"] = {"subject": record.account, "largest": largest}


def _tallies(customer: list[Sent], account: list[Sent], shop: list[Sent], phone: list[Sent]) -> dict:
    return {
        "customer_count": len(_money(customer)),
        "customer_sum": sum(each.minor for each in customer) / 100,
        "events": len(customer) - len(_money(customer)),
        "account_count": len(_money(account)),
        "shop_count": len(shop),
        "shop_sum": sum(each.minor for each in shop) / 100,
        "shop_accounts": len({each.account or each.customer for each in shop}),
        "phone_count": len(_money(phone)),
        "phone_customers": len({each.customer for each in phone}),
    }


def _money(records: list[Sent]) -> list[Sent]:
    return [each for each in records if each.direction != "event"]


def _within(records: list[Sent], now: int, span: int, bucket: int = DAY) -> list[Sent]:
    end = (now // bucket + 1) * bucket
    return [each for each in records if end - span <= each.at < end]


def _largest(records: list[Sent]) -> float:
    return max((each.minor for each in records), default=0) / 100
