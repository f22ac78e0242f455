"""From a request's body to checked records. One bad record refuses the whole request."""

from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from speculapro.records.model import Record
from speculapro.records.normalise import Normaliser, clock_ms
from speculapro.records.rates import Rates
from speculapro.records.wire import Unreadable, Wire, encode, parse, quoted
from speculapro.roles.api.answers import MAX_RECORDS
from speculapro.roles.api.outbox import Keyed
from speculapro.services.kafka.producer import message_key
from speculapro.web.problems import Fault, Refusal

Purpose = Literal["transactions", "events", "decisions"]

_MAX_FAULTS = 100
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Submitted(NamedTuple):
    record: Record
    message: Keyed


class MissingRate(Refusal):
    """Among the faults is a rate that the workspace may have been given a moment ago."""


def read_body(
    body: bytes, purpose: Purpose, normaliser: Normaliser, rates: Rates, partition_by: str
) -> list[Submitted]:
    workspace, now_ms = normaliser.workspace, clock_ms()
    body = body.removeprefix(b"\xef\xbb\xbf").lstrip()
    is_array = body.startswith(b"[")
    checked: list[Submitted] = []
    errors: list[tuple[int | None, Unreadable]] = []
    for index, payload in enumerate(_payloads(body, purpose) if is_array else [body]):
        try:
            wire = _wire(payload, purpose, workspace.name)
            rates.fill(wire, workspace)
            record = normaliser.record(wire, now_ms)
            _require_suited(record, purpose)
            key = message_key(workspace.name, record.customer, record.account, partition_by)
            checked.append(Submitted(record, (key, encode(wire))))
        except Unreadable as error:
            errors.append((index if is_array else None, error))
    if errors:
        raise _refusal(errors)
    return checked


def _payloads(body: bytes, purpose: Purpose) -> list[bytes]:
    if purpose == "decisions":
        raise Refusal(422, "invalid_record", "a decision takes one record, not an array")
    try:
        items = _split(body)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refusal(400, "invalid_json", f"the body is not valid JSON ({error})") from None
    if len(items) > MAX_RECORDS:
        raise Refusal(413, "too_large", f"{len(items):,} records; send at most {MAX_RECORDS:,} at a time")
    return [bytes(item) for item in items]


def _wire(payload: bytes, purpose: Purpose, tenant: str) -> Wire:
    if purpose == "events":
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):  # `parse` explains these
            payload = msgspec.json.encode({"direction": "event"} | _members(payload))
    wire = parse(payload, tenant)
    if wire.tenant != tenant:
        fault = Fault(f"{quoted(wire.tenant)} is not this key's workspace; leave it out", "tenant")
        raise Refusal(403, "wrong_workspace", f"tenant: {fault.message}", faults=[fault])
    return wire


def _require_suited(record: Record, purpose: Purpose) -> None:
    if purpose == "events" and record.direction != "event":
        raise Unreadable("must be event here; send money to /v1/transactions", "direction")
    if purpose == "decisions" and record.direction == "event":
        raise Unreadable("only money is decided on; send events to /v1/events", "direction")
    if purpose == "decisions" and record.backfill:
        raise Unreadable("history is not decided on; send it to /v1/transactions", "backfill")


def _refusal(errors: list[tuple[int | None, Unreadable]]) -> Refusal:
    index, first = errors[0]
    if index is None and first.kind == "malformed":
        return Refusal(400, "invalid_json", str(first))
    message = str(first) if index is None else f"record {index}: {first}"
    if len(errors) > 1:
        message += f" (and {len(errors) - 1:,} more)"
    faults = [Fault(error.reason, error.field or None, at) for at, error in errors[:_MAX_FAULTS]]
    kind = MissingRate if any(error.kind == "no_rate" for _, error in errors) else Refusal
    return kind(422, "invalid_record", message, faults=faults)
