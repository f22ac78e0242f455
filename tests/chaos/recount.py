"""What the rules of tests/faults/traffic.py must find, from the records as sent and no product code."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from tests.support.payments import MONEY, Book, Row

HOUR, DAY = 3600, 86400
_SEVERITIES = {"faults.busy_day": "medium", "faults.record_payment": "high", "faults.block": "medium"}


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

    def __init__(self, records: list[dict], with_by: bool = True) -> None:
        self.stored: dict[str, Sent] = {}
        self.hits: dict[tuple[str, int, str], dict] = {}  # by record, update and rule: subject and values
        self._amounts: dict[tuple[str, int], int] = {}
        book, histories = Book(), defaultdict(list)
        for record in records:
            sent, status = Sent.of(record), record.get("status", "completed")
            self.stored.setdefault(sent.id, sent)
            row = book.take(sent, sent.id, sent.customer, status, sent.minor, sent.at, record.get("reverses"))
            if row is None:
                continue
            is_again, own = row.sent is not sent, {}
            for entity in ("customer", "account", "shop", "phone"):
                name = getattr(sent, entity)
                own[entity] = histories[entity, name] if name else []
                own[entity] += [row] if name and not is_again else []
            if sent.type == "probe":
                self._hit(
                    row,
                    "faults.probe",
                    _tallies(**own) | (_by_field(own["shop"], own["phone"]) if with_by else {}),
                )
            elif sent.direction != "event":
                self._evaluate(row, is_again, own["customer"], own["account"])
            if (sent.id, 0, "faults.block") in self.hits:
                book.take(sent, sent.id, sent.customer, "blocked", sent.minor, sent.at)
        self.updates = {
            (name, number): {"status": status, "minor": minor}
            for name, payment in book.payments.items()
            for number, (status, minor, _) in enumerate(payment.said)
            if number and status != "blocked"
        }

    def alerts(self) -> dict[str, dict]:
        found = defaultdict(list)
        for key, hit in self.hits.items():
            if key[-1] in _SEVERITIES:
                found[hit["subject"]].append(key)
        return {
            subject: {
                "severity": min(_SEVERITIES[rule] for *_, rule in hits),  # "high" sorts first
                "hit_count": len(hits),
                "linked_hits": len(hits),
                "unannounced_revisions": 0,
                # No amount here is ever amended downwards, so each payment's last is its largest.
                "exposure_minor": sum({name: self._amounts[name, n] for name, n, _ in hits}.values()),
                "rules": sorted({rule for *_, rule in hits}),
            }
            for subject, hits in found.items()
        }

    def _hit(self, row: Row, rule: str, values: dict) -> None:
        self.hits[row.sent.id, row.update, rule] = {"subject": row.sent.customer} | values
        self._amounts[row.sent.id, row.update] = row.minor

    def _evaluate(self, row: Row, is_again: bool, customer: list[Row], account: list[Row]) -> None:
        record, clock = row.sent, max(each.sent.at for each in customer)
        now, money, of_account = record.at, _money(customer), _money(account)

        def kept(rows: list[Row], bucket: int, kept_s: int) -> list[Row]:  # a late record finds some gone
            return [each for each in rows if clock <= (each.sent.at // bucket + 1) * bucket + kept_s]

        day = kept(_within(money, now, DAY, HOUR), HOUR, 50 * HOUR)
        if record.id.startswith("t-"):
            failed = [each for each in customer if each.status == "failed"]
            net = {
                "net_24h": _net_sum(day),
                "net_count_30d": _net_count(_within(of_account, now, 30 * DAY)),
                "failed_30d": len(_within(failed, now, 30 * DAY)),
            }
            self._hit(row, "faults.net", net)
        if row.status not in MONEY:
            return
        in_24h = sum(each.minor for each in day if each.sent.direction == "in") / 100
        events = [each for each in customer if each.sent.direction == "event"]
        before = [each.sent for each in money if each is not row or is_again]
        first_use = min((each.at for each in before if each.phone == record.phone), default=None)
        values = {
            "count_1h": len(kept(_within(money, now, HOUR, 300), 300, 7800)),
            "in_24h": in_24h,
            "max_7d": _largest(_within(of_account, now, 7 * DAY)),
            "count_30d": len(_within(of_account, now, 30 * DAY)),
            "parties_30d": len({each.sent.shop for each in _within(money, now, 30 * DAY)}),
            "otp_7d": len(_within(events, now, 7 * DAY)),
            "customer.hours_since_last_txn": max(0, now - max((m.at for m in before), default=now)) / HOUR,
            "device.is_new": bool(record.phone) and (first_use is None or (row.update and first_use == now)),
        }
        self._hit(row, "faults.values", values)
        if in_24h > 1500:
            self._hit(row, "faults.busy_day", {"in_24h": in_24h})
        largest = _largest(_within([each for each in of_account if each is not row], now, 30 * DAY))
        if 0 < largest < row.minor / 100:
            self._hit(row, "faults.record_payment", {"subject": record.account, "largest": largest})
        if record.id.startswith("d-") and row.minor > 70_000:
            self._hit(row, "faults.block", {})


def _tallies(customer: list[Row], account: list[Row], shop: list[Row], phone: list[Row]) -> dict:
    events = [each for each in customer if each.sent.direction == "event"]
    return {
        "customer_count": len(_money(customer)),
        "customer_sum": sum(each.minor for each in _money(customer)) / 100,
        "customer_net": _net_sum(_money(customer)),
        "events": len(events),
        "account_count": len(_money(account)),
        "shop_count": len(_money(shop)),
        "shop_sum": sum(each.minor for each in _money(shop)) / 100,
        "shop_net": _net_sum(_money(shop)),
        "shop_accounts": len({each.sent.account or each.sent.customer for each in _money(shop)}),
        "phone_count": len(_money(phone)),
        "phone_net": _net_count(_money(phone)),
        "phone_customers": len({each.sent.customer for each in phone if each.status in MONEY}),
    }


def _by_field(shop: list[Row], phone: list[Row]) -> dict:
    return {
        "by_shop_net": _net_sum(_money(shop)),
        "by_phone_accounts": len({each.sent.account for each in _money(phone)} - {None}),
    }


def _money(rows: list[Row]) -> list[Row]:
    return [each for each in rows if each.sent.direction != "event" and each.status in MONEY]


def _within(rows: list[Row], now: int, span: int, bucket: int = DAY) -> list[Row]:
    end = (now // bucket + 1) * bucket
    return [each for each in rows if end - span <= each.sent.at < end]


def _largest(rows: list[Row]) -> float:
    return max((each.minor for each in rows), default=0) / 100


def _net_sum(rows: list[Row]) -> float:
    return sum(each.net_minor or 0 for each in rows) / 100


def _net_count(rows: list[Row]) -> int:
    return sum(each.net_minor is not None for each in rows)
