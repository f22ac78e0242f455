"""A record as it travels on the topic: one JSON object."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

import msgspec

MAX_RECORD_BYTES = 256 * 1024

# Why a record can be unreadable. These are metric labels, so the set stays small.
KINDS = ("malformed", "missing", "invalid", "limit", "future", "no_rate")


class Unreadable(Exception):
    """No amount of retrying will make this record readable."""

    def __init__(self, reason: str, field: str = "", kind: str = "invalid") -> None:
        super().__init__(reason, field, kind)
        self.reason = reason
        self.field = field
        self.kind = kind

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}" if self.field else self.reason


def missing(field: str) -> Unreadable:
    return Unreadable("is required", field, "missing")


def quoted(value: object) -> str:
    """A user's value as it may appear in a message: short, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


class WireCounterparty(msgspec.Struct, omit_defaults=True, gc=False):
    identifier: str | None = None
    provider: str | None = None
    name: str | None = None
    customer_external_id: str | None = None


class WireLocation(msgspec.Struct, gc=False):
    lat: float | None = None
    lon: float | None = None


class Wire(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """Only the types are checked here; `Normaliser` checks the values."""

    tenant: str = ""
    external_id: str
    occurred_at: Annotated[datetime, msgspec.Meta(tz=True)]
    customer_external_id: str
    account_external_id: str | None = None
    direction: str
    type: str
    channel: str | None = None
    status: str | None = None
    reverses: str | None = None
    amount: Decimal | None = None
    currency: str | None = None
    base_amount: Decimal | None = None
    counterparty: WireCounterparty | None = None
    device_fingerprint: str | None = None
    ip: str | None = None
    country: str | None = None
    location: WireLocation | None = None
    attributes: dict[str, Any] | None = None
    backfill: bool | None = None


_decode = msgspec.json.Decoder(Wire).decode
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode

_REFERENCES = frozenset(
    {"external_id", "customer_external_id", "account_external_id", "reverses", "identifier"}
)
_BLANK = re.compile(rb'null|"(?:\s|\\[nrt])*"')
_MAX_TENANT_LENGTH = 256


def parse(payload: bytes, tenant: str = "") -> Wire:
    """Decode one message. `tenant` stands in for a missing one, where the sender's workspace is known."""
    if len(payload) > MAX_RECORD_BYTES:
        raise _too_large()
    try:
        try:
            wire = _decode(payload)
        except msgspec.ValidationError:
            wire = _decode(_tidied(payload))
    except msgspec.ValidationError as error:
        raise _explained(str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreadable(f"not valid JSON in UTF-8 ({error})", kind="malformed") from None
    except RecursionError:
        raise Unreadable("nested too deeply", kind="limit") from None
    wire.tenant = name = wire.tenant.strip() or tenant
    if not name:
        raise missing("tenant")
    if len(name) > _MAX_TENANT_LENGTH or "\0" in name:
        raise Unreadable("is not a workspace's name", "tenant")
    return wire


def encode(wire: Wire) -> bytes:
    """The message for a record; refuses one that `parse` would."""
    payload = _encode(wire)
    if len(payload) > MAX_RECORD_BYTES:
        raise _too_large()
    return payload


def _too_large() -> Unreadable:
    return Unreadable(f"the record is larger than {MAX_RECORD_BYTES // 1024} KiB", kind="limit")


def _tidied(payload: bytes) -> bytes:
    """The same object without its blank members, and with whole-number references as text."""
    members = {}
    for key, raw in _decode_members(payload).items():
        value = bytes(raw)
        if _BLANK.fullmatch(value):
            continue
        if key in _REFERENCES and value.isdigit():
            value = b'"%s"' % value
        elif key in ("counterparty", "location") and value.startswith(b"{"):
            value = _tidied(value)
        members[key] = msgspec.Raw(value)
    return _encode(members)


def _explained(message: str) -> Unreadable:
    if absent := re.match(r"Object missing required field `(\w+)`", message):
        return missing(absent[1])
    reason, _, path = message.partition(" - at `$")
    field = path.strip(".`")
    if not field:
        return Unreadable("a record must be one JSON object", kind="malformed")
    if field == "occurred_at":
        return Unreadable("must be a time with an offset, such as 2026-03-03T14:35:00Z", field)
    if field in ("amount", "base_amount"):
        return Unreadable('must be a decimal number, such as "950.00"', field)
    return Unreadable(reason[0].lower() + reason[1:].replace("`", ""), field)
