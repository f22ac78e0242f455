"""Picks each field's value out of a row, as the mapping and the table's header say."""

import difflib
from collections.abc import Callable
from typing import Any

from speculapro.base.errors import Field, Invalid
from speculapro.files.cells.text import as_digits, as_reference, loosely
from speculapro.files.mapping import (
    AMOUNT_FIELDS,
    PARTY_FIELDS,
    RECORD_FIELDS,
    REFERENCE_TYPES,
    Mapping,
    Source,
)
from speculapro.files.tables import Table, column_key
from speculapro.files.tables.model import ATTRIBUTE
from speculapro.records.phones import phone_number
from speculapro.records.wire import Unreadable

Values = dict[str, Any]

_NESTED = {"location_lat": "lat", "location_lon": "lon"}
_OBJECTS = ("counterparty", "location", "attributes")


def expected_columns(mapping: Mapping) -> set[str]:
    return {*RECORD_FIELDS, *mapping.columns()}


class Columns:
    def __init__(self, table: Table, mapping: Mapping, country: str) -> None:
        self._table = table
        self._sources = sources = mapping.sources()
        self._mapped = mapping.columns()
        implied = set(sources)
        if "sender" in sources:
            implied.update(PARTY_FIELDS, ["direction"])
        if not implied.isdisjoint(AMOUNT_FIELDS):
            implied.update(["amount", "direction"])
        own = {name: name for name in RECORD_FIELDS} | _NESTED
        own |= {key: key for key in table.columns if key.startswith(ATTRIBUTE)}
        # Any row of JSON may bring a member that the first rows lacked.
        self._own = {
            key: name
            for key, name in own.items()
            if name not in implied and (table.is_json or key in table.columns)
        }
        renamed = {
            name: column_key(source.headers[0]) for name, source in sources.items() if _only_renames(source)
        }
        self._copied = [*self._own.items(), *((key, name) for name, key in renamed.items())]
        self._pickers = [
            (name, picker(name, source, country)) for name, source in sources.items() if name not in renamed
        ]
        self._check(implied, mapping.columns(optional=False))

    def has(self, name: str) -> bool:
        if name in self._sources:
            source = self._sources[name]
            known = {*self._table.columns, *self._table.numbered}
            is_lacking = source.optional and known.isdisjoint(map(column_key, source.headers))
            return source.value != "" and not is_lacking
        return name in self._table.columns

    def pick(self, values: Values) -> Values:
        """The fields that this row has a value for."""
        fields = {name: values[key] for key, name in self._copied if key in values}
        if self._table.is_json:
            self._add_unforeseen(values, fields)
        for name, pick in self._pickers:
            if (value := pick(values)) is not None and value != "":
                fields[name] = value
        return fields

    def unread(self) -> list[str]:
        read, by_number = {"", *self._own, *self._mapped}, self._table.numbered.values()
        return [key for at, key in enumerate(self._table.columns) if key not in read and at not in by_number]

    def likely_typos(self) -> list[str]:
        """Notes on columns that are not read, though their names are nearly a field's."""
        wanted = [name for name in RECORD_FIELDS if not self.has(name) and name not in self._sources]
        return [
            f"{self._table.name}: the column {key!r} is not read; if it is {near[0]}, rename or map it"
            for key in self.unread()[:200]
            if key not in RECORD_FIELDS and (near := difflib.get_close_matches(key, wanted, 1, 0.75))
        ]

    def _add_unforeseen(self, values: Values, fields: Values) -> None:
        for key, value in values.items():
            if key.startswith(ATTRIBUTE) and key not in self._sources:
                fields[key] = value
            elif key in _OBJECTS and key not in self._mapped and value != []:
                raise Unreadable("must be an object", key)

    def _check(self, implied: set[str], mapped: list[str]) -> None:
        table = self._table
        if table.is_json and not table.columns:
            return  # no line is an object, and each will say so
        if table.is_json:
            # A member that is null in the first rows is no mistake, unless every record needs it.
            required = [name for name in ("occurred_at", "customer_external_id") if name in self._sources]
            table.require(column_key(header) for name in required for header in self._sources[name].headers)
        elif not table.holds_rejects:  # which lack the columns that all of them left empty
            table.require(mapped, "; correct the mapping")
            table.refuse_repeated(self._mapped)
        needed = [name for name in ("occurred_at", "customer_external_id") if name not in implied]
        if not table.is_json:
            needed += [name for name in ("direction", "type") if name not in implied]
        table.require(needed, "; say where each comes from in a mapping (", Field("mapping"), ")")
        table.refuse_repeated(self._own)


def _only_renames(source: Source) -> bool:
    return (
        source.column is not None
        and not source.values
        and source.default is None
        and source.type not in REFERENCE_TYPES
    )


def picker(name: str, source: Source, country: str) -> Callable[[Values], Any]:
    """From a row's values to the field's, or to None."""
    pick = _plain_picker(name, source)
    if source.type not in REFERENCE_TYPES:
        return pick
    is_phone = source.type == "phone"
    if is_phone and not country:
        raise Invalid(f"{name}: `type: phone` needs to know the country; give ", Field("country"))

    def pick_reference(values: Values) -> str | None:
        if (value := pick(values)) is None:
            return None
        text = as_reference(value, name)
        return (phone_number(text, country) or text) if is_phone else as_digits(text)

    return pick_reference


def _plain_picker(name: str, source: Source) -> Callable[[Values], Any]:
    keys = [column_key(header) for header in source.headers]
    replacements = {old.strip().casefold(): new for old, new in source.values.items()}
    replacements = {loosely(old): new for old, new in replacements.items()} | replacements

    def pick(values: Values) -> Any:
        if len(keys) == 1:
            value = values.get(keys[0])
        else:
            value = source.join.join(as_reference(values[key], name) for key in keys if key in values) or None
        if value is None:
            return replacements.get("") if source.default is None else source.default
        if type(value) is str and value in source.values:
            return source.values[value]
        if replacements:
            unlisted = value if source.otherwise is None else source.otherwise
            text = as_reference(value, name)
            return replacements.get(text.casefold(), replacements.get(loosely(text), unlisted))
        return value

    return pick if keys else lambda _: source.value
