"""Prints listings. Whatever users wrote stays text, in a terminal and in a spreadsheet."""

import csv
import sys
from collections.abc import AsyncIterable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import click
import msgspec

from speculapro.base.text import csv_cell
from speculapro.base.text import json_line as json_line
from speculapro.base.text import safe_text as safe_text

FORMATS = ("table", "jsonl", "csv")
Row = Mapping[str, Any] | msgspec.Struct
Columns = type[msgspec.Struct] | Sequence[str]  # the rows' declared type, or a choice of its fields

_MAX_CELL_CHARS = 100
_TABLE_PAGE_ROWS = 2000


def note(message: str) -> None:
    """Tell the user something that is not data."""
    click.echo(safe_text(message), err=True)


def display(value: object) -> str:
    """A value as a table shows it."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case datetime():
            return value.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%SZ")
        case Decimal():
            return f"{value:f}"
        case float():
            return repr(float(f"{value:.15g}"))
        case Mapping():
            return " ".join(f"{safe_text(key)}={_nested(item)}" for key, item in value.items())
        case list() | tuple():
            return ", ".join(map(_nested, value))
    return safe_text(value)


def _nested(value: object) -> str:
    return json_line(value) if isinstance(value, Mapping | list | tuple | bool | None) else display(value)


class Printer:
    """JSON Lines and CSV are written row by row; a table a page at a time, to learn its widths."""

    def __init__(self, columns: Columns, output_format: str, table: Sequence[str] | None = None) -> None:
        columns = columns.__struct_fields__ if isinstance(columns, type) else columns
        self._format = output_format
        self._columns = table if table and output_format == "table" else columns
        self._cells = [[column.upper() for column in self._columns]]
        self._widths = [0] * len(self._columns)
        self._csv = csv.writer(sys.stdout, lineterminator="\n")
        if output_format == "csv":
            self._csv.writerow(columns)

    def add(self, row: Row) -> None:
        if isinstance(row, msgspec.Struct):
            values = [getattr(row, column) for column in self._columns]
        else:
            values = [row.get(column) for column in self._columns]
        if self._format == "jsonl":
            sys.stdout.write(json_line(dict(zip(self._columns, values, strict=True))) + "\n")
        elif self._format == "csv":
            self._csv.writerow(map(csv_cell, values))
        else:
            self._cells.append([*map(_shorten, map(display, values[:-1])), display(values[-1])])
            if len(self._cells) >= _TABLE_PAGE_ROWS:
                self.finish()

    def finish(self) -> None:
        if self._format == "table":
            from rich.cells import cell_len

            for cells in self._cells:
                self._widths = list(map(max, self._widths, map(cell_len, cells)))
            for cells in self._cells:
                padded = (
                    c + " " * (width - cell_len(c)) for c, width in zip(cells, self._widths, strict=True)
                )
                sys.stdout.write("  ".join(padded).rstrip() + "\n")
            self._cells = []
        sys.stdout.flush()


def _shorten(text: str) -> str:
    """For all but the last column, so that one long cell does not widen every line."""
    return text if len(text) <= _MAX_CELL_CHARS else text[: _MAX_CELL_CHARS - 3] + "..."


def print_rows(
    rows: Iterable[Row], columns: Columns, output_format: str, table: Sequence[str] | None = None
) -> None:
    """Print the columns of each row. `table` is a narrower choice of columns for people."""
    printer = Printer(columns, output_format, table)
    for row in rows:
        printer.add(row)
    printer.finish()


async def print_stream(
    rows: AsyncIterable[Row], columns: Columns, output_format: str, table: Sequence[str] | None = None
) -> None:
    printer = Printer(columns, output_format, table)
    async for row in rows:
        printer.add(row)
    printer.finish()


def print_fields(fields: Mapping[str, object], indent: str = "") -> None:
    """One thing's details, a label to a line. Empty ones are left out."""
    shown = {safe_text(label): text for label, value in fields.items() if (text := display(value))}
    width = max(map(len, shown), default=0)
    for label, text in shown.items():
        click.echo(f"{indent}{label:<{width}}  {text}")


def print_yaml(document: object) -> None:
    from speculapro.base.yaml_file import dump_yaml

    for line in dump_yaml(document).split("\n")[:-1]:
        click.echo(safe_text(line))
