"""A party file's rows under the names that an import reads, by its header and by a mapping."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from speculapro.base.errors import Field, Invalid
from speculapro.files.columns import picker
from speculapro.files.mapping import REFERENCE_TYPES, Mapping, Source, load_mapping
from speculapro.files.row_filter import RowFilter
from speculapro.files.tables import Row, Table, column_key, open_table
from speculapro.files.tables.model import ATTRIBUTE
from speculapro.records.wire import Unreadable, quoted

REFERENCES = ("external_id", "customer_external_id", "account_external_id", "counterparty_identifier")
_PERSONAL = ("name", "segment", "birth_date", "nationality")
_RISK = ("risk_rating", "kyc_level", "opened_at", "designations")
FACTS = (*_PERSONAL, *_RISK)
_FIELDS = ("kind", *REFERENCES, "counterparty_provider", "counterparty_name", *FACTS)
_ONLY_FOR_PAYMENTS = ("positive", "debit_sign", "ours", "neither_ours", "reversals", "fees")


class PartyRows(NamedTuple):
    table: Table
    fields: list[str]  # those that the file has. An attribute's may end in its type, as in `:number`
    rows: list[Row]
    notes: list[str]


def load_party_mapping(path: Path | None) -> Mapping:
    mapping = load_mapping(path, _FIELDS)
    for key in _ONLY_FOR_PAYMENTS:
        if getattr(mapping, key) != getattr(Mapping(), key):
            raise Invalid(f"{path}: {key} is for a file of payments; remove it from a mapping of parties")
    return mapping


def read_rows(path: Path, mapping: Mapping, country: str) -> PartyRows:
    skip, skipped = RowFilter(mapping.skip), 0
    with open_table(path, {*_FIELDS, *mapping.columns()}, mapping) as table:
        sources = _sources(table, mapping)
        own = _own_fields(mapping)
        unread = _checked_unread(table, mapping, own)
        pickers = {_typed(name, source): picker(name, source, country) for name, source in sources.items()}
        rows = []
        for row in table.rows:
            if skip.picks(row):
                skipped += 1
                continue
            try:
                if row.problem:
                    raise Unreadable(row.problem)
                values = {key: value for key, value in row.values.items() if _is_read(key, own)}
                picked = {name: pick(row.values) for name, pick in pickers.items()}
            except Unreadable as error:
                raise Invalid(f"{table.name}:{row.line}: {error}") from None
            rows.append(Row(row.line, values | {k: v for k, v in picked.items() if v not in (None, "")}))
    notes = [*table.notes, *(f"{table.name}: {each}" for each in _unlisted_values(sources, rows))]
    if skipped:
        notes.append(f"{table.name}: skipped {skipped:,} row{'s' * (skipped != 1)}, as the mapping says")
    if unread:
        known = f"{', '.join(FACTS)} and {ATTRIBUTE}NAME"
        notes.append(f"{table.name}: ignored {', '.join(unread)}; the columns read are {known}")
    return PartyRows(table, [*(key for key in table.columns if _is_read(key, own)), *pickers], rows, notes)


def _unlisted_values(sources: dict[str, Source], rows: list[Row]) -> Iterator[str]:
    """The first of each field. A code that passes as it is makes a segment that no rule looks for."""
    for name, source in sources.items():
        if source.values and source.otherwise is None:
            listed, key = (None, source.default, *source.values.values()), _typed(name, source)
            if row := next((row for row in rows if row.values.get(key) not in listed), None):
                yield f"line {row.line}: {name} {quoted(row.values[key])} is not among the mapping's `values`"


def _sources(table: Table, mapping: Mapping) -> dict[str, Source]:
    """Without those whose optional column the file lacks, which must not clear what is stored."""
    present = {*table.columns, *table.numbered}
    return {
        name: source
        for name, source in mapping.sources().items()
        if table.is_json
        or not source.optional
        or source.default is not None
        or not present.isdisjoint(map(column_key, source.headers))
    }


def _own_fields(mapping: Mapping) -> set[str]:
    """Those that are read from a column of their own name."""
    names_party = not mapping.fields.keys().isdisjoint(REFERENCES)
    return set(_FIELDS).difference(mapping.fields, REFERENCES if names_party else ())


def _is_read(key: str, own: Collection[str]) -> bool:
    return key in own or key.startswith(ATTRIBUTE)


def _typed(name: str, source: Source) -> str:
    return (
        f"{name}:{source.type}"
        if name.startswith(ATTRIBUTE) and source.type not in (None, *REFERENCE_TYPES)
        else name
    )


def _checked_unread(table: Table, mapping: Mapping, own: Collection[str]) -> list[str]:
    """The columns that nothing reads. Refuses a header that would be misread."""
    if not table.columns:
        return []
    table.require(mapping.columns(optional=False), "; correct the mapping")
    given = {*table.columns, *mapping.fields}
    if given.isdisjoint((*REFERENCES, "counterparty_name")):
        table.require(
            ["external_id"], "; call the column of references external_id, or give ", Field("mapping")
        )
    table.refuse_repeated(key for key in table.columns if _is_read(key, own))
    mapped = {*mapping.columns(), *(table.columns[at] for at in table.numbered.values())}
    unread = [key for key in table.columns if key and key not in mapped and not _is_read(key, own)]
    # Passing over a column called "designation" would leave every party without one.
    absent = [key for key in _RISK if key not in given]
    for key in unread:
        if nearest := get_close_matches(key, absent, n=1, cutoff=0.8):
            raise Invalid(f"{table.name}: column {quoted(key)} is not read; did you mean {nearest[0]}?")
    return unread
