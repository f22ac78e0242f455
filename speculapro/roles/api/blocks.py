"""Undoes a payment that was answered with `block`."""

from contextlib import suppress

from msgspec.structs import replace

from speculapro.records.lifecycle import Payments
from speculapro.records.model import BLOCKED, MONEY_STATUSES
from speculapro.records.wire import encode, parse
from speculapro.roles.api.backend import OUTAGES, Backend
from speculapro.roles.api.outbox import Keyed
from speculapro.roles.api.payment import Payment
from speculapro.workspace.access.keys import Caller
from speculapro.workspace.registry import StaleSetup

LIMIT_S = 12.0  # longer than Kafka takes to fail a delivery


async def undo(backend: Backend, caller: Caller, payment: Payment, message: Keyed) -> bool:
    """Puts a notice on the topic, behind the payment. Returns whether Kafka has it."""
    record, (key, value) = payment.record, message
    if record.status not in MONEY_STATUSES:
        return True
    notice = replace(parse(value), status=BLOCKED, attributes=None)
    if failure := await backend.outbox.send([(key, encode(notice))]):
        backend.warn(caller, "api: Kafka did not confirm a block, so the payment still counts", err=failure)
        return False
    # The next decision cannot wait for the stream, which makes the same rows and finds them there.
    if payment.counted_with:
        rows = Payments([record]).take(replace(record, status=BLOCKED)).adjustments
        with suppress(*OUTAGES, StaleSetup):
            await backend.read(caller, rows, payment.counted_with, count=True)
    return True
