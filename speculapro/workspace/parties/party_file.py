"""Reads a table of what is known about customers, accounts and counterparties."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from speculapro.base.errors import Invalid
from speculapro.files.cells.convention import Ambiguous
from speculapro.files.cells.numbers import NumberColumn
from speculapro.files.cells.text import as_boolean, as_digits, as_reference, as_text
from speculapro.files.cells.times import TimeColumn
from speculapro.files.mapping import Mapping
from speculapro.files.tables import Row
from speculapro.files.tables.model import ATTRIBUTE
from speculapro.records.attributes import MAX_DEPTH, checked_attributes
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.fingerprint import fingerprint
from speculapro.records.model import Workspace
from speculapro.records.normalise import MAX_NAME_LENGTH, MAX_REFERENCE_LENGTH, MAX_WORD_LENGTH
from speculapro.records.wallets import is_wallet, reference_in
from speculapro.records.wire import Unreadable, missing, quoted
from speculapro.workspace.parties.book import Update
from speculapro.workspace.parties.designations import read_designations, source_named
from speculapro.workspace.parties.party_columns import (
    FACTS,
    REFERENCES,
    PartyRows,
    load_party_mapping,
    read_rows,
)

# The columns that name a party as records do, and so imply its kind. An account's row may name its owner.
_KIND_BY_COLUMN = {
    "account_external_id": "account",
    "customer_external_id": "customer",
    "counterparty_identifier": "counterparty",
    "counterparty_name": "counterparty",
}
_TOTAL = re.compile(r"(grand |sub-? ?)?totals?:?", re.IGNORECASE)
_ANSWERS = frozenset({"y", "n", "yes", "no", "true", "false"})


def read_party_file(
    path: Path,
    workspace: Workspace,
    kind: str | None = None,
    on_note: Callable[[str], None] | None = None,
    *,
    source: str | None = None,
    mapping: Path | None = None,
) -> list[Update]:
    """The whole file or nothing. `kind` is for rows that do not give their own."""
    source, layout = source_named(source), load_party_mapping(mapping)
    file = read_rows(path, layout, workspace.country)
    name, notes = file.table.name, file.notes
    if len(file.rows) > 1 and _is_total(file.rows[-1]):
        notes.append(f"{name}: line {file.rows.pop().line} is a total, and was not read")
    reader = _PartyReader(file, layout, workspace, kind)
    found: dict[tuple[str, str], tuple[int, Update]] = {}
    for row in file.rows:
        try:
            update = reader.read(row.values)
        except Unreadable as error:
            raise Invalid(f"{name}:{row.line}: {error}") from None
        except Ambiguous as error:
            remedy = f"write dates as 2026-03-04 and numbers as 1234.50, or set {error.setting} in a mapping"
            raise Invalid(f"{name}:{row.line}: {error}; {remedy}") from None
        update.source = source
        line, first = found.setdefault((update.kind, update.ref), (row.line, update))
        if first != update:
            raise Invalid(f"{name}:{row.line}: line {line} has this {update.kind} too; keep one row")
    if on_note:
        for note in (*notes, *(f"{name}: {doubt}" for doubt in _doubts(list(found.values()), workspace))):
            on_note(note)
    return [update for _, update in found.values()]


def _is_total(row: Row) -> bool:
    """A merchant may be called Total, but then its row says something of it."""
    labels = [row.values[key] for key in REFERENCES if key in row.values]
    return row.values.keys().isdisjoint(FACTS) and any(_TOTAL.fullmatch(str(each)) for each in labels)


def _doubts(updates: list[tuple[int, Update]], workspace: Workspace) -> Iterator[str]:
    """The first of each kind of value that is stored as given, and that rules are unlikely to look for."""
    for line, update in updates:
        if not re.fullmatch("([A-Z]{2})?", given := update.fields.get("nationality", "")):
            yield f"line {line}: nationality {quoted(given)} is not a two-letter code, such as GH"
            break
    for line, update in updates:
        if as_digits(update.ref) != update.ref:
            yield f"line {line}: {quoted(update.ref)} was saved as a number; map it with `type: digits`"
            break
    for line, update in updates:
        if answers := _ANSWERS.intersection(each.name for each in update.fields.get("designations", ())):
            yield f"line {line}: the designation is {quoted(min(answers))}; name it in a mapping's `values`"
            break
    for line, update in updates:
        ref = update.fields.get("label", update.ref).partition(" ")[0]
        if update.fields.get("designations") and ref.isdigit() and is_wallet(workspace, "+" + ref):
            yield f"line {line}: if {quoted(ref)} is a phone number, write its +, or it may be missed"
            break
    if updates and _TOTAL.fullmatch(updates[-1][1].ref):
        yield f"line {updates[-1][0]} was read as a party; if it is a total, `skip` it in a mapping"


class _PartyReader:
    def __init__(self, file: PartyRows, mapping: Mapping, workspace: Workspace, kind: str | None) -> None:
        self._workspace = workspace
        self._kind = kind
        self._timezone = mapping.timezone or workspace.timezone
        # In a grid an empty cell says "none". A line of JSON speaks only of the members that it has.
        self._blanks = {} if file.table.is_json else dict.fromkeys(file.fields)
        self._dates = {
            key: TimeColumn(self._timezone, mapping.date_format) for key in ("opened_at", "birth_date")
        }
        numeric = {
            key for row in file.rows for key in row.values if key.lower().endswith((":number", ":integer"))
        }
        self._numbers = {
            key: NumberColumn(mapping.decimal_mark or "", file.table.separator != ";") for key in numeric
        }
        columns: dict[str, TimeColumn | NumberColumn] = {**self._dates, **self._numbers}
        for key, column in columns.items():
            column.survey(row.values.get(key) for row in file.rows)

    def read(self, values: dict[str, Any]) -> Update:
        update = self._party(values)
        for key, value in (self._blanks | values).items():
            if key in FACTS:
                update.fields[key] = self._fact(key, value)
            elif key.startswith(ATTRIBUTE):
                name, value = self._attribute(key, value)
                update.attributes[name] = checked_attributes({name: value}).get(name)
        return update

    def _party(self, values: dict[str, Any]) -> Update:
        implied = next((kind for column, kind in _KIND_BY_COLUMN.items() if column in values), "customer")
        implied = "customer" if "external_id" in values and implied != "counterparty" else implied
        kind = _text(values, "kind", MAX_WORD_LENGTH).lower() or self._kind or implied
        if kind not in PARTY_KINDS:
            raise Unreadable(
                f"{quoted(kind)} is not {', '.join(PARTY_KINDS[:-1])} or {PARTY_KINDS[-1]}", "kind"
            )
        own_column = "counterparty_identifier" if kind == "counterparty" else f"{kind}_external_id"
        ref = _text(values, "external_id" if "external_id" in values else own_column, MAX_REFERENCE_LENGTH)
        ref = reference_in(self._workspace, ref)
        fields = {}
        if kind == "counterparty":
            provider = _text(values, "counterparty_provider", MAX_REFERENCE_LENGTH)
            name = _text(values, "counterparty_name", MAX_NAME_LENGTH)
            fields["label"] = " ".join(filter(None, (ref, provider, name)))
            ref = fingerprint(self._workspace, ref, provider, name)
        if not ref:
            raise missing(f"external_id or {own_column}")
        if not any(map(str.isalnum, ref)):
            raise Unreadable(f"{quoted(ref)} has no letter or digit, so it names nobody; remove the row")
        return Update(kind, ref, fields)

    def _fact(self, key: str, value: Any) -> Any:
        if key == "designations":
            return [] if value is None else read_designations(value, self._timezone)
        if key == "opened_at":
            return None if value is None else self._dates[key].read(value, key)
        if key == "birth_date":
            return None if value is None else self._birth_date(value, key)
        text = (
            ""
            if value is None
            else _text({key: value}, key, MAX_NAME_LENGTH if key == "name" else MAX_WORD_LENGTH)
        )
        text = " ".join(unicodedata.normalize("NFC" if key == "name" else "NFKC", text).split())
        if key == "name":
            return text
        return text.upper() if key == "nationality" else as_digits(text).lower()

    def _birth_date(self, value: Any, key: str) -> date:
        day = self._dates[key].day(value, key)
        if day > datetime.now(UTC).date():  # which is where a year such as 65 lands
            raise Unreadable(f"{quoted(value)} is read as {day}, in the future; write the year in full", key)
        return day

    def _attribute(self, key: str, value: Any) -> tuple[str, Any]:
        name, _, declared = key.removeprefix(ATTRIBUTE).partition(":")
        declared = declared.lower()
        if declared not in ("", "text", "integer", "number", "boolean"):
            raise Unreadable("the type after the colon must be text, integer, number or boolean", key)
        if value is None:
            return name, None
        if declared == "number":
            return name, float(self._numbers[key].read(value, key))
        if declared == "integer":
            number = self._numbers[key].read(value, key)
            if number.adjusted() > 100 or number != number.to_integral_value():
                raise Unreadable(f"{quoted(value)} is not a whole number", key)
            return name, int(number)
        if declared == "boolean":
            return name, as_boolean(value, key)
        return name, as_text(value, key) if declared or self._blanks else _plain(value, key)


def _plain(value: Any, field: str, depth: int = 0) -> Any:
    """JSON as the topic would decode it."""
    if depth > MAX_DEPTH:
        raise Unreadable(f"is nested more than {MAX_DEPTH} deep", field)
    if isinstance(value, dict):
        return {name: _plain(item, field, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, field, depth + 1) for item in value]
    return float(value) if isinstance(value, Decimal) else value


def _text(values: dict[str, Any], key: str, limit: int) -> str:
    text = as_reference(values.get(key, ""), key).strip()
    if len(text) > limit:
        raise Unreadable(f"must be text of up to {limit} characters", key)
    if "\0" in text:
        raise Unreadable("holds a NUL character", key)
    return text
