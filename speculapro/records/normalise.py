"""From the wire to the normal form. Every path that reads a record comes through here."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton

from speculapro.records.attributes import checked_attributes
from speculapro.records.fingerprint import DeviceHasher, fingerprint_in
from speculapro.records.model import DIRECTIONS, STATUSES, Counterparty, Record, Workspace
from speculapro.records.money import checked, to_minor
from speculapro.records.wire import Unreadable, Wire, WireLocation, missing, quoted

MAX_REFERENCE_LENGTH = 256
MAX_WORD_LENGTH = 128
MAX_NAME_LENGTH = 1024
MAX_DEVICE_LENGTH = 4096
MAX_AHEAD_MS = 24 * 3600 * 1000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


class Normaliser:
    def __init__(self, workspace: Workspace, hash_key: bytes) -> None:
        self.workspace = workspace
        self._hash_device = DeviceHasher(hash_key, workspace.name).hash

    def record(self, wire: Wire, received_ms: int) -> Record:
        """Raises `Unreadable` for anything that a later step would refuse."""
        occurred_ms = (wire.occurred_at - _EPOCH) // _MILLISECOND
        if not 0 <= occurred_ms <= received_ms + MAX_AHEAD_MS:
            raise _out_of_time(wire, occurred_ms)
        record = Record(
            external_id=_reference(wire.external_id, "external_id"),
            direction=_direction(wire.direction),
            type=_type(wire.type),
            occurred_at=wire.occurred_at.astimezone(UTC),
            occurred_ms=occurred_ms,
            received_ms=received_ms,
            customer=_reference(wire.customer_external_id, "customer_external_id"),
        )
        if wire.account_external_id:
            record.account = _text(wire.account_external_id, "account_external_id", MAX_REFERENCE_LENGTH)
        if wire.channel:
            record.channel = _channel(wire.channel)
        if record.direction != "event":
            self._add_money(record, wire)
        if wire.device_fingerprint and (
            device := _text(wire.device_fingerprint, "device_fingerprint", MAX_DEVICE_LENGTH)
        ):
            record.device = self._hash_device(device)
        if wire.ip:
            record.ip = _text(wire.ip, "ip", MAX_REFERENCE_LENGTH)
            record.network = network_of(record.ip)
        if wire.country:
            record.country = _country(wire.country)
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
            record.status = _status(wire.status)
        if wire.reverses:
            record.reverses = _text(wire.reverses, "reverses", MAX_REFERENCE_LENGTH)
        if (other := wire.counterparty) is not None:
            record.counterparty = _counterparty(
                workspace.country, workspace.counterparty_key, other.identifier, other.provider, other.name
            )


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


def _reference(value: str, field: str) -> str:
    if reference := _text(value, field, MAX_REFERENCE_LENGTH):
        return reference
    raise missing(field)


def _one_of(value: str, field: str, choices: tuple[str, ...]) -> str:
    word = _text(value, field, MAX_WORD_LENGTH).lower()
    if word and word not in choices:
        raise Unreadable(f"{quoted(value)} is not {', '.join(choices[:-1])} or {choices[-1]}", field)
    return word


@lru_cache(64)
def _direction(value: str) -> str:
    if direction := _one_of(value, "direction", DIRECTIONS):
        return direction
    raise missing("direction")


@lru_cache(64)
def _status(value: str) -> str:
    return _one_of(value, "status", STATUSES) or "completed"


@lru_cache(1024)
def _type(value: str) -> str:
    if word := _text(value, "type", MAX_WORD_LENGTH).lower():
        return word
    raise missing("type")


@lru_cache(1024)
def _channel(value: str) -> str:
    return _text(value, "channel", MAX_WORD_LENGTH).lower()


@lru_cache(1024)
def currency_code(value: str) -> str:
    """Not only ISO 4217: withdrawn currencies and crypto-assets are fine where there is a rate."""
    code = _text(value, "currency", MAX_WORD_LENGTH).upper()
    if code and not (3 <= len(code) <= 12 and code.isascii() and code.isalnum() and not code.isdigit()):
        raise Unreadable(f"{quoted(value)} is not a currency code, such as GHS or EUR", "currency")
    return code


@lru_cache(1024)
def _country(value: str) -> str:
    code = _text(value, "country", MAX_WORD_LENGTH).upper()
    if code and not (len(code) == 2 and code.isascii() and code.isalpha()):
        raise Unreadable(f"{quoted(value)} is not a two-letter country code, such as GH", "country")
    return code


@lru_cache(32768)
def _counterparty(
    country: str, counterparty_key: str, identifier: str | None, provider: str | None, name: str | None
) -> Counterparty | None:
    identifier = _text(identifier, "counterparty.identifier", MAX_REFERENCE_LENGTH) if identifier else ""
    provider = _text(provider, "counterparty.provider", MAX_REFERENCE_LENGTH) if provider else ""
    name = _text(name, "counterparty.name", MAX_NAME_LENGTH) if name else ""
    fingerprint = fingerprint_in(country, counterparty_key, identifier, provider, name)
    return Counterparty(fingerprint, identifier, provider, name) if fingerprint else None


def _location(location: WireLocation) -> tuple[float, float] | None:
    lat, lon = location.lat, location.lon
    if lat is None and lon is None:
        return None
    if lat is None or lon is None:
        raise Unreadable("needs both lat and lon", "location", "missing")
    if not (-90 <= lat <= 90 and -180 <= lon <= 180):
        raise Unreadable("lat must be within -90 to 90, and lon within -180 to 180", "location")
    return lat, lon
