"""One sheet of an xlsx workbook."""

import io
import re
import shutil
import tempfile
import warnings
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import islice
from typing import Any

import openpyxl

from speculapro.base.errors import Invalid
from speculapro.files.tables.header import (
    ABSENT,
    Header,
    find_header,
    numbered_columns,
    repeats_header,
    skipped_note,
)
from speculapro.files.tables.model import Layout, Row, Table
from speculapro.files.tables.source import HEAD_LINES, READ_ERRORS, read_failure

_PADDED = re.compile("0{2,}")
_SIGNIFICANT_DIGITS = 15  # all that a spreadsheet keeps


@contextmanager
def workbook_table(
    name: str, stream: io.BufferedIOBase, expected: Collection[str], layout: Layout
) -> Iterator[Table]:
    # A zip file is read from its end, which a pipe does not allow.
    with tempfile.TemporaryFile() as copy:
        try:
            shutil.copyfileobj(stream, copy)
        except READ_ERRORS as error:
            raise Invalid(f"{name}: {read_failure(error)}") from None
        # openpyxl warns of every style and extension that it leaves out.
        warnings.filterwarnings("ignore", module="openpyxl")
        with _as_user_error(name):
            workbook = openpyxl.load_workbook(copy, read_only=True, data_only=True)
        with closing(workbook):
            sheet, header = _chosen_sheet(name, workbook, expected, layout)
            notes = skipped_note(name, header, 1)
            if len(workbook.worksheets) > 1 and not layout.sheet:
                notes.append(f"{name}: only the sheet {sheet.title!r} was read")
            numbered = numbered_columns(name, header, expected)
            yield Table(
                name, header.keys, _rows(name, sheet, header, numbered), notes=notes, numbered=numbered
            )


@contextmanager
def _as_user_error(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl passes on whatever zipfile, the XML parser or a lookup raises
        raise Invalid(
            f"{name}: cut off, or not an xlsx workbook ({error}); save it again as xlsx or CSV, unzipped"
        ) from None


def _chosen_sheet(name: str, workbook: Any, expected: Collection[str], layout: Layout) -> tuple[Any, Header]:
    wanted = layout.sheet
    sheets = [sheet for sheet in workbook.worksheets if sheet.title.casefold() == wanted.casefold()]
    if wanted and not sheets:
        raise Invalid(f"{name}: no sheet {wanted!r}; it has {', '.join(map(repr, workbook.sheetnames))}")
    found = [
        (sheet, header)
        for sheet in sheets or workbook.worksheets
        if (header := find_header(islice(_cells(name, sheet), HEAD_LINES), expected, layout.header))
    ]
    if not found:
        raise Invalid(f"{name}: the {'sheet' if wanted else 'workbook'} is empty")
    most = max(header.matches for _, header in found)
    # Without a header, nothing says that the longest sheet is the one that is meant.
    best = [
        (sheet, header)
        for sheet, header in found
        if header.matches >= (most if header.line else min(most, 1))
    ]
    if most and len(best) > 1:
        titles = ", ".join(repr(sheet.title) for sheet, _ in best)
        raise Invalid(f"{name}: the sheets {titles} all have these columns; set `sheet` in a mapping")
    return best[0]


def _cells(name: str, sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    with _as_user_error(name):
        sheet.reset_dimensions()  # some programs state a size that would hide rows
        for line, cells in enumerate(sheet.iter_rows(), 1):
            yield line, [_value(cell) for cell in cells]


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        value = value.strip()
        return None if value in ABSENT else value
    if type(value) is float or (type(value) is int and abs(value) >= 10**_SIGNIFICANT_DIGITS):
        return Decimal(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    if type(value) is int and _PADDED.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))  # shown, and meant, with its leading zeros
    return value


def _rows(name: str, sheet: Any, header: Header, numbered: dict[str, int]) -> Iterator[Row]:
    for line, cells in islice(_cells(name, sheet), header.line, None):
        values = {key: cell for key, cell in zip(header.keys, cells, strict=False) if cell is not None}
        if values and not repeats_header(values):
            values |= {
                key: cells[at] for key, at in numbered.items() if at < len(cells) and cells[at] is not None
            }
            yield Row(line, values)
