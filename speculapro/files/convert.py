"""From the fields of one row to the one or two records that it stands for."""

from decimal import Decimal
from typing import Any

import msgspec

from speculapro.files.amounts import Amounts
from speculapro.files.cells.numbers import NumberColumn, coordinate
from speculapro.files.cells.symbols import code_of
from speculapro.files.cells.text import as_boolean, as_reference, as_text
from speculapro.files.cells.times import TimeColumn
from speculapro.files.columns import Values
from speculapro.files.mapping import AMOUNT_FIELDS, RECORD_FIELDS, REFERENCE_TYPES, REFERENCES, Mapping
from speculapro.files.sides import Sides
from speculapro.files.tables.model import ATTRIBUTE
from speculapro.records.model import Workspace
from speculapro.records.rates import Rates
from speculapro.records.wire import Unreadable, Wire, WireCounterparty, WireLocation, missing, quoted

_REFERENCES = frozenset(REFERENCES)
_TEXTS = _REFERENCES | frozenset(
    {"tenant", "type", "channel", "status", "currency", "ip", "country", "counterparty_provider"}
    | {"counterparty_name", "sender_provider", "sender_name", "receiver_provider", "receiver_name"}
)
_READ_LATER = frozenset(RECORD_FIELDS + AMOUNT_FIELDS) - _TEXTS
_NAMING_COUNTERPARTY = frozenset(
    {"counterparty_identifier", "counterparty_name", "counterparty_customer_external_id"}
)
_encode_numbers = msgspec.json.Encoder(decimal_format="number").encode


class Converter:
    """`sample` is the file's first rows, which show how it writes dates and numbers."""

    def __init__(
        self, mapping: Mapping, workspace: Workspace, rates: Rates, is_json: bool, sample: list[Values]
    ) -> None:
        self._is_json = is_json
        self._rates = rates
        self._base_currency = workspace.currency
        self._amounts = Amounts(mapping, workspace.currency, is_json, sample)
        self._times = TimeColumn(mapping.timezone or workspace.timezone, mapping.date_format)
        self._times.survey(fields.get("occurred_at") for fields in sample)
        self._types = {name: source.type for name, source in mapping.sources().items() if source.type}
        self._numbers = {
            name: NumberColumn(mapping.decimal_mark or "", is_json)
            for name, kind in self._types.items()
            if kind in ("number", "integer")
        }
        for name, numbers in self._numbers.items():
            numbers.survey(fields.get(name) for fields in sample)

    def wires(self, fields: Values, sides: Sides | None) -> list[Wire]:
        text: dict[str, str] = {}
        attributes = {}
        of_sides: dict[str, Values] = {}
        for name, value in fields.items():
            if name in _TEXTS:
                if type(value) is str and (value[:1].isalpha() or value.isdigit()):
                    text[name] = value  # most cells, and nothing that a spreadsheet guards or damages
                else:
                    text[name] = as_reference(value, name) if name in _REFERENCES else as_text(value, name)
            elif name not in _READ_LATER:
                if name.startswith(ATTRIBUTE):
                    attributes[name[len(ATTRIBUTE) :]] = self._attribute(name, value)
                else:
                    side, _, key = name.partition("_" + ATTRIBUTE)
                    of_sides.setdefault(side, {})[key] = self._attribute(name, value)
        wire = self._wire(fields, text)
        wire.attributes = attributes or None
        return sides.wires(wire, text, of_sides) if sides else [wire]

    def _wire(self, fields: Values, text: dict[str, str]) -> Wire:
        if "occurred_at" not in fields:
            raise missing("occurred_at")
        get = text.get
        occurred_at = self._times.read(fields["occurred_at"], "occurred_at")
        # A word that has a rate, such as RMB, is the user's own code, and payments are stored under it.
        if (currency := get("currency")) and currency.upper() not in self._rates:
            currency = code_of(currency, self._base_currency, "base_amount" in fields)
        direction, amount, base_amount = self._amounts.read(fields, currency or "")
        wire = Wire(
            tenant=get("tenant", ""),
            external_id=get("external_id", ""),
            occurred_at=occurred_at,
            customer_external_id=get("customer_external_id", ""),
            account_external_id=get("account_external_id"),
            direction=direction,
            type=get("type", ""),
            channel=get("channel"),
            status=get("status"),
            reverses=get("reverses"),
            amount=amount,
            currency=currency,
            base_amount=base_amount,
            device_fingerprint=get("device_fingerprint"),
            ip=get("ip"),
            country=get("country"),
        )
        if not _NAMING_COUNTERPARTY.isdisjoint(text):
            wire.counterparty = WireCounterparty(
                get("counterparty_identifier"),
                get("counterparty_provider"),
                get("counterparty_name"),
                get("counterparty_customer_external_id"),
            )
        if "lat" in fields or "lon" in fields:
            lat, lon = (coordinate(fields[name], name) if name in fields else None for name in ("lat", "lon"))
            wire.location = WireLocation(lat, lon)
        if "backfill" in fields:
            wire.backfill = as_boolean(fields["backfill"], "backfill") or None
        return wire

    def _attribute(self, name: str, value: Any) -> Any:
        kind = self._types.get(name)
        if kind is None and self._is_json:
            return _as_on_the_topic(name, value) if isinstance(value, Decimal | list | dict) else value
        if kind in (None, "text", *REFERENCE_TYPES):
            return as_text(value, name)
        if kind == "boolean":
            return as_boolean(value, name)
        number = self._numbers[name].read(value, name)
        if kind == "number":
            return float(number)
        if number.adjusted() > 100 or number != number.to_integral_value():
            raise Unreadable(f"{quoted(value)} is not a whole number", name)
        return int(number)


def _as_on_the_topic(name: str, value: Any) -> Any:
    """JSON's fractions were read as decimals, for the amounts' sake. In attributes they are doubles."""
    try:
        return msgspec.json.decode(_encode_numbers(value))
    except (msgspec.DecodeError, RecursionError):
        raise Unreadable("holds a number out of range, or is nested too deeply", name) from None
