"""A workspace and a message to vary."""

import json
from uuid import UUID

from speculapro.records.model import Record, Workspace
from speculapro.records.normalise import Normaliser
from speculapro.records.wire import parse

RECEIVED_MS = 1_772_548_500_000  # when MESSAGE occurred
MESSAGE = {
    "tenant": "acme",
    "external_id": "t-1",
    "occurred_at": "2026-03-03T14:35:00Z",
    "customer_external_id": "c-1",
    "direction": "in",
    "type": "cash_in",
    "amount": "950.00",
}


def workspace(**changes) -> Workspace:
    return Workspace(**{"id": UUID(int=1), "name": "acme", "currency": "GHS", "exponent": 2} | changes)


def payload(**changes) -> bytes:
    """A change to `...` leaves the member out."""
    return json.dumps({key: value for key, value in (MESSAGE | changes).items() if value is not ...}).encode()


def decode(message: bytes, within: Workspace | None = None) -> Record:
    return Normaliser(within or workspace(), b"key").record(parse(message), RECEIVED_MS)


def record(**changes) -> Record:
    return decode(payload(**changes))
