"""Reads the files of a screening list, and files of names to check. A format is told by its content."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, cast

import msgspec

from speculapro.base.errors import Invalid
from speculapro.base.text import fault_in
from speculapro.files.cells.text import as_text
from speculapro.files.tables import open_table
from speculapro.files.tables.source import READ_ERRORS, open_source, read_failure
from speculapro.names.entries import MAX_NAME_CHARS, Entry
from speculapro.records.wire import Unreadable
from speculapro.workspace.reference.lists import read_lines
from speculapro.workspace.screening import publishers
from speculapro.workspace.screening.publishers import Published, texts

MAX_NAMES = 300_000  # aliases included; every worker that screens holds them in memory
MAX_FILE_BYTES = 512 << 20
_MAX_REFERENCE_CHARS = 500
_COLUMNS = {
    "name": ("name", "full_name", "fullname", "names", "customer_name", "whole_name"),
    "given": ("first_name", "firstname", "given_name", "given_names", "forename", "forenames"),
    "middle": ("middle_name", "middle_names", "other_names", "other_name", "second_name"),
    "third": ("third_name",),
    "family": ("last_name", "lastname", "surname", "family_name"),
    "entry": ("entry", "id", "reference", "ref", "uid", "external_id"),
    "kind": ("schema", "kind", "type"),
    "aliases": ("aliases", "alias", "aka"),
    "birth_dates": ("birth_date", "birth_dates", "date_of_birth", "birthdate", "dob"),
    "nationalities": ("nationality", "nationalities", "countries", "country"),
    "programmes": ("program_ids", "programmes", "programme", "programs", "program", "dataset"),
}
_NUMBERED_ALIASES = [
    f"{word}{gap}{n}" for word in ("alias", "aka") for gap in ("", "_") for n in range(1, 21)
]
_KEYS = {*_NUMBERED_ALIASES, *(key for keys in _COLUMNS.values() for key in keys)}


def read_list(paths: Sequence[Path]) -> Published:
    """The files together are the whole list. Raises Invalid for one that is cut off or empty."""
    parts, ofac = [], []
    for path in paths:
        with open_source(path, str(path), None) as (stream, _):
            try:
                start = cast(Any, stream).peek(4096)[:4096]
                if re.match(rb"\s*<", start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")):
                    parts.append(publishers.read_xml(str(path), cast(IO[bytes], stream)))
                elif publishers.is_ofac_csv(start):
                    ofac.append((str(path), stream.read(MAX_FILE_BYTES).decode("utf-8-sig")))
                    continue
                elif str(path) == "-":
                    raise Invalid("a table cannot come from standard input; name its file")
                else:
                    parts.append(Published(list(read_names(path)), is_sealed=False))
            except UnicodeDecodeError:
                raise Invalid(f"{path}: the text is not UTF-8; get the file again") from None
            except READ_ERRORS as error:
                raise Invalid(f"{path}: {read_failure(error)}") from None
        if not parts[-1].entries:
            raise Invalid(f"{path}: the file has no entries; a list is never replaced by an empty one")
    parts += [publishers.read_ofac_csv(ofac)] if ofac else []
    return Published(
        _merged([entry for part in parts for entry in part.entries]),
        next((part.date for part in parts if part.date), ""),
        [doubt for part in parts for doubt in part.doubts],
        all(part.is_sealed for part in parts),
        any(part.lacks_end for part in parts),
    )


def _merged(entries: list[Entry]) -> list[Entry]:
    """Rows with one reference are one party. Without a reference, a party goes by its name and birth date."""
    by_reference: dict[str, Entry] = {}
    for entry in entries:
        reference = entry.entry or ", ".join((entry.name, *entry.birth_dates[:1]))[:_MAX_REFERENCE_CHARS]
        names = (entry.name, *entry.aliases, *entry.weak_aliases)
        if fault := fault_in(reference, _MAX_REFERENCE_CHARS) or next(
            filter(None, (fault_in(each, MAX_NAME_CHARS) for each in names)), ""
        ):
            raise Invalid(f"entry {reference[:100]!r}: its reference or one of its names {fault}")
        first = by_reference.get(reference) or Entry(entry=reference, name=entry.name, kind=entry.kind)
        several = ("weak_aliases", "birth_dates", "nationalities", "programmes")
        aliases = (*first.aliases, entry.name, *entry.aliases)
        by_reference[reference] = msgspec.structs.replace(
            first,
            aliases=tuple(sorted(texts(each for each in aliases if each != first.name))),
            **{field: tuple(sorted({*getattr(first, field), *getattr(entry, field)})) for field in several},
        )
    if sum(each.name_count for each in by_reference.values()) > MAX_NAMES:
        raise _too_long()
    return list(by_reference.values())


def _too_long() -> Invalid:
    return Invalid(f"a list holds at most {MAX_NAMES:,} names, aliases included; split it")


def read_names(path: Path) -> Iterator[Entry]:
    """A table with a column of names, such as OpenSanctions' targets.simple.csv, or else a name a line."""
    with open_table(path, _KEYS) as table:
        found = {
            field: key for field, keys in _COLUMNS.items() for key in reversed(keys) if key in table.columns
        }
        found |= {key: key for key in _NUMBERED_ALIASES if key in table.columns}
        if "name" in found or {"given", "family"} <= found.keys():
            table.refuse_repeated(found.values())
            for count, row in enumerate(table.sound_rows()):
                if count == MAX_NAMES:
                    raise _too_long()
                try:
                    yield _entry({field: row.values.get(key) for field, key in found.items()})
                except Unreadable as error:
                    raise Invalid(f"{table.name}:{row.line}: {error}") from None
            return
        if found or table.is_json or len(table.columns) > 2 or path.suffix.lower() not in (".txt", ""):
            table.require(["name"], "; for a name on each line and no header, call the file NAME.txt")
    yield from (Entry(entry="", name=str(text)) for _, text in read_lines(path) if text)


def _entry(cells: dict[str, Any]) -> Entry:
    def several(field: str) -> tuple[str, ...]:
        value = cells.get(field)
        values = [] if value is None else value if isinstance(value, list) else [value]
        return texts(part for each in values for part in re.split("[;|]", as_text(each, field)))

    def one(*fields: str) -> str:
        return " ".join(
            texts([" ".join(as_text(cells[it], it) for it in fields if cells.get(it) is not None)])
        )

    name = one("name") or one("given", "middle", "third", "family")
    if one("family").casefold() not in name.casefold():  # beside a surname, `name` may be only the first
        name = one("name", "middle", "third", "family")
    if fault := fault_in(name, MAX_NAME_CHARS):
        raise Unreadable(f"it {fault}", "name")
    return Entry(
        entry=one("entry"),
        name=name,
        kind=one("kind").lower(),
        aliases=tuple(
            it for field in cells if field in ("aliases", *_NUMBERED_ALIASES) for it in several(field)
        ),
        **{field: several(field) for field in ("birth_dates", "nationalities", "programmes")},
    )
