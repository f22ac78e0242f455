"""CSV and its relatives."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from speculapro.errors import UserError
from speculapro.records.tables.header import ABSENT, Header, find_header, repeats_header, skipped_note
from speculapro.records.tables.model import Layout, Row, Table, bad_row
from speculapro.records.tables.source import Lines

SEPARATORS = ",;\t|"
MAX_LINES_IN_A_ROW = 100

Split = tuple[int, list[str] | None, str]  # line, cells (None if the quotes do not close), text


def delimited_table(lines: Lines, expected: Collection[str], layout: Layout) -> Table:
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines.head[0][1], re.IGNORECASE)
    found = []
    for separator in layout.separator or (declared[1] if declared else SEPARATORS):
        rows = ((line, cells) for line, cells, _ in _Splitter(lines.head, separator) if cells)
        if header := find_header(rows, expected):
            found.append((header, separator))
    if not found:
        raise UserError(f"{lines.name}: no header row; the first row should name the columns")
    header, separator = max(found, key=lambda pair: (pair[0].rank, pair[0].width))
    if problem := lines.problem(dict(lines.head)[header.line]):
        raise UserError(f"{lines.name}:{header.line}: {problem}")
    notes = skipped_note(lines.name, header, lines.head[0][0] + bool(declared))
    return Table(lines.name, header.keys, _rows(lines, header, separator, notes), False, separator, notes)


def _rows(lines: Lines, header: Header, separator: str, notes: list[str]) -> Iterator[Row]:
    keys = header.keys
    width = _usual_width(lines, header, separator)
    unnamed = "" in keys
    for line, cells, text in _Splitter(_after(header, lines, separator), separator, width):
        problem = lines.problem(text)
        if cells is None:
            problem = problem or "a quote is never closed; the row may be cut off"
        elif not problem:
            values = {k: v for k, cell in zip(keys, cells, strict=False) if (v := cell.strip()) not in ABSENT}
            if not values and not any(cell.strip() for cell in cells[len(keys) :]):
                continue
            ended = text.endswith(("\n", "\r"))
            if len(cells) != len(keys) or (unnamed and "" in values):
                problem = _misshapen(cells, keys, width, ended, separator)
            if not problem:
                if not ended and not text.endswith(('"', separator)):
                    notes.append(f"{lines.name}:{line}: no line ending; check that the file is not cut off")
                if not repeats_header(values):
                    yield Row(line, values)
                continue
        yield bad_row(line, text, problem)


def _after(header: Header, lines: Lines, separator: str) -> Iterator[tuple[int, str]]:
    starts = (line for line, _, _ in _Splitter(lines.head, separator) if line > header.line)
    first = next(starts, lines.head[-1][0] + 1)
    return islice(lines, first - lines.head[0][0], None)


def _usual_width(lines: Lines, header: Header, separator: str) -> int:
    """Some programs end every row but the header with a separator."""
    rows = _Splitter(lines.head, separator)
    widths = (len(cells) for line, cells, _ in rows if line > header.line and cells and len(cells) > 1)
    return max(len(header.keys), min(widths, default=0))


def _misshapen(cells: list[str], keys: list[str], width: int, ended: bool, separator: str) -> str:
    if len(cells) < len(keys) and not ended:
        return f"the file is cut off: its last row has {len(cells)} of {len(keys)} columns"
    named = max(at for at, key in enumerate(keys) if key) + 1
    # An unquoted 1,234.50 moves the later cells right, even if only an empty one falls off the end.
    if len(cells) > width or any(cell.strip() for cell in cells[named:]):
        return f"{len(cells)} cells for {named} columns; put quotes around a value that holds {separator!r}"
    return ""  # spreadsheets leave out empty cells at the end of a row


class _Splitter:
    """Splits rows into cells. A stray quote spoils its own line, and does not swallow those after it."""

    def __init__(self, lines: Iterable[tuple[int, str]], separator: str, width: int = 0) -> None:
        self._lines = iter(lines)
        self._given_back: deque[tuple[int, str]] = deque()
        self._separator = separator
        self._width = width

    def __iter__(self) -> Iterator[Split]:
        while numbered := self._next():
            line, text = numbered
            if '"' in text:
                yield self._quoted(line, text)
            else:
                yield line, text.split(self._separator), text

    def _next(self) -> tuple[int, str] | None:
        return self._given_back.popleft() if self._given_back else next(self._lines, None)

    def _quoted(self, line: int, text: str) -> Split:
        further: list[tuple[int, str]] = []
        cells = self._cells(self._feed(text, further), strict=True)
        if cells is not None and not further:
            return line, cells, text
        if cells is not None and not self._swallows_rows(cells):
            return line, cells, text + "".join(more for _, more in further)
        self._given_back.extendleft(reversed(further))
        # Strict reading also refuses a space after a closing quote, which does no harm.
        return line, None if text.count('"') % 2 else self._cells([text], strict=False), text

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether a cell of several lines is really whole rows between two stray quotes."""
        return self._width > 3 and any(
            "\n" in cell and cell.count(self._separator) >= (self._width - 1) * cell.count("\n")
            for cell in cells
        )

    def _feed(self, text: str, further: list[tuple[int, str]]) -> Iterator[str]:
        yield text
        while len(further) < MAX_LINES_IN_A_ROW and (numbered := self._next()):
            further.append(numbered)
            yield numbered[1]

    def _cells(self, texts: Iterable[str], strict: bool) -> list[str] | None:
        try:
            return next(csv.reader(texts, delimiter=self._separator, skipinitialspace=True, strict=strict))
        except csv.Error:
            return None
