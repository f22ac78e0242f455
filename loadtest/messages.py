"""The workload's records as a producer would put them on the topic."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from loadtest.workload import ABSENT, COUNTRY, CURRENCY, KINDS, MINOR_UNITS, STATUSES, Table, Workload

_encode = msgspec.json.Encoder().encode
_SLICE = 500  # rows made ready at once; a whole day would hold up a paced sender


def payloads(
    workload: Workload, start: int, stop: int, tenants: Sequence[str] = ("loadtest",)
) -> Iterator[bytes]:
    """The JSON of each record from position `start` up to `stop`. History is marked as backfill."""
    for day in workload.days(start, stop):
        for first in range(0, len(day), _SLICE):
            yield from table_payloads(day.take(slice(first, first + _SLICE)), tenants, workload.history)


def table_payloads(table: Table, tenants: Sequence[str], history: int) -> Iterator[bytes]:
    times = np.datetime_as_string(table.at_ms.astype("datetime64[ms]"), timezone="UTC").tolist()
    rows = zip(times, *(column.tolist() for column in table.columns), strict=True)
    for at, position, _, workspace, customer, account, counterparty, device, kind, status, minor in rows:
        direction, type_, channel, _, _ = KINDS[kind]
        record: dict[str, Any] = {
            "tenant": tenants[workspace],
            "external_id": f"t-{position}",
            "occurred_at": at,
            "customer_external_id": customer_reference(customer),
            "account_external_id": f"a-{account}",
            "direction": direction,
            "type": type_,
        }
        if direction != "event":
            record["channel"] = channel
            record["status"] = STATUSES[status]
            record["amount"] = f"{minor // MINOR_UNITS}.{minor % MINOR_UNITS:02}"
            record["currency"] = CURRENCY
        if counterparty != ABSENT:
            record["counterparty"] = {
                "identifier": f"+23324{counterparty:07}",
                "provider": "mtn",
                "name": f"Party {counterparty}",
            }
        if device != ABSENT:
            record["device_fingerprint"] = f"device-{device:09}"
            record["ip"] = f"10.{device % 250}.{(device // 250 + position % 3) % 250}.{position % 250}"
            abroad = position % 499 == 0
            record["country"] = "NG" if abroad else COUNTRY
            record["location"] = {
                "lat": (5000 + customer % 3000 + position % 20) / 1000,
                "lon": 3.38 if abroad else -(customer % 2000) / 1000,
            }
        if position < history:
            record["backfill"] = True
        yield _encode(record)


def customer_reference(customer: int) -> str:
    return f"c-{customer}"


def position_of(external_id: str) -> int:
    return int(external_id.removeprefix("t-"))
