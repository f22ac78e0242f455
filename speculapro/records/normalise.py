"""From the wire to the normal form. Every path that reads a record comes through here."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import Any

from speculapro.records.attributes import checked_attributes
from speculapro.records.fingerprint import DeviceHasher, Keying, device_key, fingerprint_in, keying_of
from speculapro.records.model import BLOCKED, DIRECTIONS, STATUSES, Counterparty, Record, Workspace
from speculapro.records.money import checked, to_minor
from speculapro.records.phones import phone_number
from speculapro.records.wallets import reference_in
from speculapro.records.wire import Unreadable, Wire, WireLocation, missing, quoted

MAX_REFERENCE_LENGTH = 256
MAX_WORD_LENGTH = 128
MAX_NAME_LENGTH = 1024
MAX_DEVICE_LENGTH = 4096
MAX_AHEAD_MS = 24 * 3600 * 1000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_NO_ATTRIBUTES: dict[str, Any] = {}  # shared, since nobody changes a record's in place
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


class Normaliser:
    def __init__(self, workspace: Workspace, hash_key: bytes, *, reads_topic: bool = False) -> None:
        self.workspace = workspace
        self._reads_topic = reads_topic  # where the API's own notices are too
        self._keying = keying_of(workspace)
        self._hash_device = DeviceHasher(device_key(hash_key, workspace)).hash

    def record(self, wire: Wire, received_ms: int) -> Record:
        """Raises `Unreadable` for anything that a later step would refuse."""
        occurred_at = wire.occurred_at
        occurred_ms = (occurred_at - _EPOCH) // _MILLISECOND
        if not 0 <= occurred_ms <= received_ms + MAX_AHEAD_MS:
            raise _out_of_time(wire, occurred_ms)
        external_id, customer = wire.external_id.strip(), wire.customer_external_id.strip()
        account, device, ip = wire.account_external_id or "", wire.device_fingerprint or "", wire.ip or ""
        # One look at them all clears nearly every record.
        free_text = f"{wire.external_id}{wire.customer_external_id}{account}{device}{ip}"
        if len(free_text) > MAX_REFERENCE_LENGTH or "\0" in free_text or not (external_id and customer):
            _check_each_text(wire)
        direction, kind, channel, country = _words(wire.direction, wire.type, wire.channel, wire.country)
        record = Record(
            external_id=external_id,
            direction=direction,
            type=kind,
            occurred_at=occurred_at.astimezone(UTC),
            occurred_ms=occurred_ms,
            received_ms=received_ms,
            customer=customer,
            account=account.strip(),
            channel=channel,
            country=country,
            attributes=_NO_ATTRIBUTES,
        )
        if self.workspace.wallets:
            record.customer, record.account = references_of(self.workspace, wire)
        if direction != "event":
            self._add_money(record, wire)
        if device := device.strip():
            record.device = self._hash_device(device)
        if ip := ip.strip():
            record.ip, record.network = ip, network_of(ip)
        if wire.location is not None:
            record.location = _location(wire.location)
        if wire.attributes:
            record.attributes = checked_attributes(wire.attributes)
        if wire.backfill:
            record.backfill = True
        return record

    def _add_money(self, record: Record, wire: Wire) -> None:
        workspace = self.workspace
        if wire.amount is None:
            raise missing("amount")
        record.currency = (wire.currency and currency_code(wire.currency)) or workspace.currency
        if record.currency == workspace.currency:
            record.amount_minor = to_minor(wire.amount, workspace.exponent)
            record.original_amount = wire.amount or wire.amount.copy_abs()
        elif wire.base_amount is None:
            reason = f"is required, as the amount is in {record.currency} and not {workspace.currency}"
            raise Unreadable(reason, "base_amount", "no_rate")
        else:
            record.original_amount = checked(wire.amount, "amount")
            record.amount_minor = to_minor(wire.base_amount, workspace.exponent, "base_amount")
        if wire.status:
            record.status = BLOCKED if wire.status == BLOCKED and self._reads_topic else _status(wire.status)
        if wire.reverses:
            record.reverses = _text(wire.reverses, "reverses", MAX_REFERENCE_LENGTH)
        if (other := wire.counterparty) is not None:
            record.counterparty = _counterparty(
                self._keying, other.identifier, other.provider, other.name, other.customer_external_id
            )


def references_of(workspace: Workspace, wire: Wire) -> tuple[str, str]:
    """The customer and the account, as the record will have them."""
    customer = reference_in(workspace, wire.customer_external_id.strip())
    account = reference_in(workspace, (wire.account_external_id or "").strip())
    return customer, account or (customer if workspace.wallets else "")


def clock_ms() -> int:
    """Now, as a time of receipt."""
    return time.time_ns() // 1_000_000


def network_of(ip: str) -> str:
    """The /24 or /48 around an address. What is not an address has none, and the payment still counts."""
    try:
        if ":" not in ip:
            inet_pton(AF_INET, ip)
            return ip.rpartition(".")[0] + ".0/24"
        packed = inet_pton(AF_INET6, ip.partition("%")[0])
    except OSError:
        return ""
    if packed.startswith(_IPV4_IN_IPV6):
        return network_of(inet_ntop(AF_INET, packed[12:]))
    return inet_ntop(AF_INET6, packed[:6] + bytes(10)) + "/48"


def _out_of_time(wire: Wire, occurred_ms: int) -> Unreadable:
    when = wire.occurred_at.isoformat()
    if occurred_ms < 0:
        return Unreadable(f"{when} is before 1970", "occurred_at")
    return Unreadable(f"{when} is more than 24 hours in the future", "occurred_at", "future")


def _text(value: str, field: str, limit: int) -> str:
    if len(value) > limit:
        raise Unreadable(f"is longer than {limit} characters", field, "limit")
    if "\0" in value:
        raise Unreadable("holds a NUL character", field)
    return value.strip()


def _check_each_text(wire: Wire) -> None:
    for field in ("external_id", "customer_external_id"):
        if not _text(getattr(wire, field), field, MAX_REFERENCE_LENGTH):
            raise missing(field)
    _text(wire.account_external_id or "", "account_external_id", MAX_REFERENCE_LENGTH)
    _text(wire.device_fingerprint or "", "device_fingerprint", MAX_DEVICE_LENGTH)
    _text(wire.ip or "", "ip", MAX_REFERENCE_LENGTH)


def _one_of(value: str, field: str, choices: tuple[str, ...]) -> str:
    word = _text(value, field, MAX_WORD_LENGTH).lower()
    if word and word not in choices:
        raise Unreadable(f"{quoted(value)} is not {', '.join(choices[:-1])} or {choices[-1]}", field)
    return word


@lru_cache(8192)
def _words(direction: str, kind: str, channel: str | None, country: str | None) -> tuple[str, str, str, str]:
    if not (direction := _one_of(direction, "direction", DIRECTIONS)):
        raise missing("direction")
    if not (kind := _text(kind, "type", MAX_WORD_LENGTH).lower()):
        raise missing("type")
    return direction, kind, _text(channel or "", "channel", MAX_WORD_LENGTH).lower(), _country(country or "")


@lru_cache(64)
def _status(value: str) -> str:
    return _one_of(value, "status", STATUSES) or "completed"


@lru_cache(1024)
def currency_code(value: str) -> str:
    """Not only ISO 4217: withdrawn currencies and crypto-assets are fine where there is a rate."""
    code = _text(value, "currency", MAX_WORD_LENGTH).upper()
    if code and not (3 <= len(code) <= 12 and code.isascii() and code.isalnum() and not code.isdigit()):
        raise Unreadable(f"{quoted(value)} is not a currency code, such as GHS or EUR", "currency")
    return code


def _country(value: str) -> str:
    code = _text(value, "country", MAX_WORD_LENGTH).upper()
    if code and not (len(code) == 2 and code.isascii() and code.isalpha()):
        raise Unreadable(f"{quoted(value)} is not a two-letter country code, such as GH", "country")
    return code


@lru_cache(32768)
def _counterparty(
    keying: Keying, identifier: str | None, provider: str | None, name: str | None, customer: str | None
) -> Counterparty | None:
    identifier = _text(identifier, "counterparty.identifier", MAX_REFERENCE_LENGTH) if identifier else ""
    provider = _text(provider, "counterparty.provider", MAX_REFERENCE_LENGTH) if provider else ""
    name = _text(name, "counterparty.name", MAX_NAME_LENGTH) if name else ""
    customer = _text(customer, "counterparty.customer_external_id", MAX_REFERENCE_LENGTH) if customer else ""
    if keying.wallets:
        customer = phone_number(customer, keying.country) or customer
        identifier = phone_number(identifier, keying.country) or identifier or customer
    elif not (identifier or name):
        identifier = customer
    fingerprint = fingerprint_in(keying, identifier, provider, name)
    return Counterparty(fingerprint, identifier, provider, name, customer) if fingerprint else None


def _location(location: WireLocation) -> tuple[float, float] | None:
    lat, lon = location.lat, location.lon
    if lat is None and lon is None:
        return None
    if lat is None or lon is None:
        raise Unreadable("needs both lat and lon", "location", "missing")
    if not (-90.0 <= lat <= 90.0 and -180.0 <= lon <= 180.0):
        raise Unreadable("lat must be within -90 to 90, and lon within -180 to 180", "location")
    return lat, lon
