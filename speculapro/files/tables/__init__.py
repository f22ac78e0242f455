"""Rows from CSV, TSV, JSON Lines and xlsx files, as people and programs really save them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from speculapro.base.errors import Invalid
from speculapro.files.tables.delimited import delimited_table
from speculapro.files.tables.json_lines import is_json, json_table
from speculapro.files.tables.model import Layout, Row, Table, column_key
from speculapro.files.tables.source import Lines, open_source

__all__ = ["Layout", "Row", "Table", "column_key", "open_table", "read_table"]

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


@contextmanager
def open_table(
    path: Path,
    expected: Collection[str] = (),
    layout: Layout | None = None,
    on_bytes: Callable[[int], None] | None = None,
    messages: bool = False,
) -> Iterator[Table]:
    """The format is told by content, never by name. `expected` are column keys that mark the header.

    With `messages`, JSON in the topic's own format may come as `MessageRow`, which is much quicker.
    """
    layout = layout or Layout()
    name = "standard input" if str(path) == "-" else bytes(path).decode(errors="backslashreplace")
    with open_source(path, name, on_bytes) as (stream, start):
        if start.startswith(_ZIP):
            from speculapro.files.tables.workbook import workbook_table  # openpyxl is slow to import

            with workbook_table(name, stream, expected, layout) as table:
                yield table
        elif start.startswith(_OLD_OFFICE):
            raise Invalid(f"{name}: an .xls or password-protected workbook; save it as plain .xlsx or CSV")
        else:
            lines = Lines(name, stream, start, layout.encoding)
            table = (
                json_table(lines, messages) if is_json(lines) else delimited_table(lines, expected, layout)
            )
            table.rows = lines.with_damage(table.rows)
            yield table


def read_table(path: Path, required: Collection[str] = (), optional: Collection[str] = ()) -> Iterator[Row]:
    """For files that are taken whole or not at all: the first bad row raises `Invalid`."""
    with open_table(path, {*required, *optional}) as table:
        table.require(required)
        table.refuse_repeated(optional)
        yield from table.sound_rows()
