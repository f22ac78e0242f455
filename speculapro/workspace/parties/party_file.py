"""Reads a table of what is known about customers, accounts and counterparties."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from speculapro.base.errors import Invalid
from speculapro.files.cells.convention import Ambiguous
from speculapro.files.cells.numbers import NumberColumn
from speculapro.files.cells.text import as_boolean, as_reference, as_text
from speculapro.files.cells.times import TimeColumn
from speculapro.files.tables import Row, Table, open_table
from speculapro.files.tables.model import ATTRIBUTE
from speculapro.records.attributes import MAX_DEPTH, checked_attributes
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.fingerprint import fingerprint
from speculapro.records.model import Workspace
from speculapro.records.normalise import MAX_NAME_LENGTH, MAX_REFERENCE_LENGTH, MAX_WORD_LENGTH
from speculapro.records.wallets import reference_in
from speculapro.records.wire import Unreadable, missing, quoted
from speculapro.workspace.parties.book import Update
from speculapro.workspace.parties.designations import read_designations, source_named

# The columns that name a party as records do, and so imply its kind. An account's row may name its owner.
_KIND_BY_COLUMN = {
    "account_external_id": "account",
    "customer_external_id": "customer",
    "counterparty_identifier": "counterparty",
    "counterparty_name": "counterparty",
}
_NAMING = ("external_id", *_KIND_BY_COLUMN)
_FACTS = (
    "risk_rating",
    "kyc_level",
    "opened_at",
    "designations",
    "name",
    "segment",
    "birth_date",
    "nationality",
)
_COLUMNS = ("kind", *_NAMING, "counterparty_provider", *_FACTS)


def read_party_file(
    path: Path,
    workspace: Workspace,
    kind: str | None = None,
    on_note: Callable[[str], None] | None = None,
    *,
    source: str | None = None,
) -> list[Update]:
    """The whole file or nothing. `kind` is for rows that do not give their own."""
    source = source_named(source)
    with open_table(path, _COLUMNS) as table:
        _check_columns(table)
        rows = list(table.sound_rows())
    reader = _PartyReader(table, rows, workspace, kind)
    found: dict[tuple[str, str], tuple[int, Update]] = {}
    for row in rows:
        try:
            update = reader.read(row.values)
        except Unreadable as error:
            raise Invalid(f"{table.name}:{row.line}: {error}") from None
        except Ambiguous as error:
            remedy = "write dates as 2026-03-04 and numbers as 1234.50"
            raise Invalid(f"{table.name}:{row.line}: {error}; {remedy}") from None
        update.source = source
        line, first = found.setdefault((update.kind, update.ref), (row.line, update))
        if first != update:
            raise Invalid(f"{table.name}:{row.line}: line {line} has this {update.kind} too; keep one row")
    if on_note:
        for note in (*table.notes, *_ignored(table)):
            on_note(note)
    return [update for _, update in found.values()]


def _check_columns(table: Table) -> None:
    if table.columns and not set(table.columns).intersection(_NAMING):
        table.require(["external_id"], "; call the column of references external_id")
    table.refuse_repeated(key for key in table.columns if key in _COLUMNS or key.startswith(ATTRIBUTE))
    # Passing over a column called "designation" would leave every party without one.
    absent = [key for key in _FACTS[:4] if key not in table.columns]
    for key in _unknown_columns(table):
        if nearest := get_close_matches(key, absent, n=1, cutoff=0.8):
            raise Invalid(f"{table.name}: column {quoted(key)} is not read; did you mean {nearest[0]}?")


def _unknown_columns(table: Table) -> list[str]:
    return [key for key in table.columns if key and key not in _COLUMNS and not key.startswith(ATTRIBUTE)]


def _ignored(table: Table) -> list[str]:
    unknown = _unknown_columns(table)
    known = f"{', '.join(_FACTS)} and {ATTRIBUTE}NAME"
    return [f"{table.name}: ignored {', '.join(unknown)}; the columns read are {known}"] if unknown else []


class _PartyReader:
    def __init__(self, table: Table, rows: list[Row], workspace: Workspace, kind: str | None) -> None:
        self._workspace = workspace
        self._kind = kind
        # In a grid an empty cell says "none". A line of JSON speaks only of the members that it has.
        self._blanks = {} if table.is_json else dict.fromkeys(table.columns)
        self._dates = TimeColumn(workspace.timezone)
        self._dates.survey(row.values.get("opened_at") for row in rows)
        self._births = TimeColumn(workspace.timezone)
        self._births.survey(row.values.get("birth_date") for row in rows)
        numeric = {key for row in rows for key in row.values if key.lower().endswith(":number")}
        self._numbers = {key: NumberColumn(likely_dot=table.separator != ";") for key in numeric}
        for key, column in self._numbers.items():
            column.survey(row.values.get(key) for row in rows)

    def read(self, values: dict[str, Any]) -> Update:
        update = self._party(values)
        for key, value in (self._blanks | values).items():
            if key in _FACTS:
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
        return Update(kind, ref, fields)

    def _fact(self, key: str, value: Any) -> Any:
        if key == "designations":
            return [] if value is None else read_designations(value, self._workspace.timezone)
        if key == "opened_at":
            return None if value is None else self._date(value, key)
        if key == "birth_date":
            return None if value is None else self._births.day(value, key)
        if key == "name":
            return "" if value is None else _text({key: value}, key, MAX_NAME_LENGTH)
        if key == "nationality":
            return "" if value is None else _text({key: value}, key, MAX_WORD_LENGTH).upper()
        return "" if value is None else _text({key: value}, key, MAX_WORD_LENGTH).lower()

    def _date(self, value: Any, key: str) -> datetime:
        try:
            return self._dates.read(value, key)
        except Unreadable:
            # Its own remedy is a mapping, which a party file does not have.
            raise Unreadable(f"{quoted(value)} is not a date; write it as 2026-03-04", key) from None

    def _attribute(self, key: str, value: Any) -> tuple[str, Any]:
        name, _, declared = key.removeprefix(ATTRIBUTE).partition(":")
        declared = declared.lower()
        if declared not in ("", "number", "boolean"):
            raise Unreadable("the type after the colon must be number or boolean", key)
        if value is None:
            return name, None
        if declared == "number":
            return name, float(self._numbers[key].read(value, key))
        if declared == "boolean":
            return name, as_boolean(value, key)
        return name, as_text(value, key) if self._blanks else _plain(value, key)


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
    if len(text) > limit or "\0" in text:
        raise Unreadable(f"must be text of up to {limit} characters", key)
    return text
