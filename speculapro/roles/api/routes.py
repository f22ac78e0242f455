"""The routes. The router and the OpenAPI document are both made from this table."""

from collections.abc import Awaitable, Callable
from functools import partial

from speculapro.roles.api.answers import MAX_BODY_BYTES, MAX_RECORDS, Decision, Receipt
from speculapro.roles.api.bodies import Purpose
from speculapro.roles.api.call import Call
from speculapro.roles.api.intake import STEP_LIMIT_S, accept
from speculapro.roles.api.schemas import one_or_many
from speculapro.web import waiting
from speculapro.web.openapi import Operation, ref

_REFUSALS = {
    400: "The body is not JSON.",
    403: "A record names another workspace.",
    413: f"The body is over {MAX_BODY_BYTES >> 20} MiB, or has more than {MAX_RECORDS} records.",
    422: "A record is invalid. Nothing was accepted.",
}


async def _take(purpose: Purpose, call: Call) -> Receipt:
    caller = await call.caller()
    sent = await call.records(caller, purpose, await call.body(), waiting.now() + STEP_LIMIT_S)
    return await accept(call.backend, caller, sent)


async def _decide(call: Call) -> Decision:
    allowed_s = call.backend.settings.decision_deadline_s
    caller = await call.caller(allowed_s)
    body = await call.body()
    deadline = waiting.now() + allowed_s
    [payment] = await call.records(caller, "decisions", body, deadline)
    return await call.decisions.decide(caller, payment, deadline)


_RECEIPT = (202, Receipt, "Kafka has the records.")
ROUTES: dict[str, tuple[Callable[[Call], Awaitable[object]], Operation]] = {
    "POST /v1/transactions": (
        partial(_take, "transactions"),
        Operation("sendTransactions", "Send records", _RECEIPT, one_or_many("Record"), _REFUSALS),
    ),
    "POST /v1/events": (
        partial(_take, "events"),
        Operation("sendEvents", "Send account events", _RECEIPT, one_or_many("Event"), _REFUSALS),
    ),
    "POST /v1/decisions": (
        _decide,
        Operation(
            "decide",
            "Count a payment and decide on it",
            (200, Decision, "The decision. Kafka has the record."),
            ref("Record"),
            _REFUSALS | {409: "The ID belongs to another payment, or to one stored long ago."},
        ),
    ),
}
