"""CSV and its relatives."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from speculapro.base.errors import Invalid
from speculapro.files.tables.header import (
    ABSENT,
    Header,
    find_header,
    numbered_columns,
    repeats_header,
    skipped_note,
)
from speculapro.files.tables.model import Layout, MisshapenRow, Row, Table, bad_row
from speculapro.files.tables.source import Lines

SEPARATORS = ",;\t|"
MAX_LINES_IN_A_ROW = 100

_CENTS = re.compile(r"\d[.,]\d\d$")

Split = tuple[int, list[str] | None, str]  # line, cells (None if the quotes do not close), text


def delimited_table(lines: Lines, expected: Collection[str], layout: Layout) -> Table:
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines.head[0][1], re.IGNORECASE)
    found = []
    for separator in layout.separator or (declared[1] if declared else SEPARATORS):
        first = ((line, cells) for line, cells, _ in _Splitter(lines.head, separator) if cells)
        if header := find_header(first, expected, layout.header):
            found.append((header, separator))
    if not found:
        raise Invalid(f"{lines.name}: no header row; the first row should name the columns")
    # With no header to go by, commas may as well be those of amounts, so another separator wins a tie.
    header, separator = max(
        found, key=lambda pair: (pair[0].rank, pair[0].line == 0 and pair[1] != ",", pair[0].width)
    )
    if header.line and (problem := lines.problem(dict(lines.head)[header.line])):
        raise Invalid(f"{lines.name}:{header.line}: {problem}")
    notes = skipped_note(lines.name, header, lines.head[0][0] + bool(declared))
    numbered = numbered_columns(lines.name, header, expected)
    if declared and not header.line:
        header = header._replace(line=lines.head[0][0])
    rows = _rows(lines, header, separator, notes, numbered)
    return Table(lines.name, header.keys, rows, False, separator, notes, numbered)


def _rows(
    lines: Lines, header: Header, separator: str, notes: list[str], numbered: dict[str, int]
) -> Iterator[Row]:
    keys = header.keys
    head = [split for split in _Splitter(lines.head, separator) if split[0] > header.line]
    shape = _Shape(keys, separator, [cells for _, cells, text in head if cells and _is_ended(text)])
    body = islice(lines, head[0][0] - lines.head[0][0] if head else len(lines.head), None)
    for line, cells, text in _Splitter(body, separator, len(keys)):
        if (problem := lines.problem(text)) or cells is None:
            yield bad_row(line, text, problem or "a quote is never closed; the row may be cut off")
            continue
        values = {k: v for k, cell in zip(keys, cells, strict=False) if (v := cell.strip()) not in ABSENT}
        if not values and not "".join(cells[len(keys) :]).strip():
            continue
        ended, is_header = text[-1:] in ("\n", "\r"), repeats_header(values)
        if numbered:
            values |= {
                k: v
                for k, at in numbered.items()
                if at < len(cells) and (v := cells[at].strip()) not in ABSENT
            }
        if (len(cells) != len(keys) or "" in values or not ended) and (
            problem := shape.problem(cells, ended)
        ):
            yield MisshapenRow(line, bad_row(line, text, problem).values, problem, cells=values)
        elif not is_header:
            if not ended and not text.endswith('"'):
                notes.append(f"{lines.name}:{line}: no line ending; check that the file is not cut off")
            yield Row(line, values)


def _is_ended(text: str) -> bool:
    return text.endswith(("\n", "\r"))


class _Shape:
    """What the first rows say that a whole row looks like."""

    def __init__(self, keys: list[str], separator: str, first_rows: list[list[str]]) -> None:
        self._separator = separator
        self._named = max(at for at, key in enumerate(keys) if key) + 1
        rows = [cells for cells in first_rows if len(cells) > 1 and "".join(cells).strip()]
        # Some programs end every row but the header with a separator.
        self._widest = max(len(keys), min(map(len, rows), default=0))
        last_cells = [cells[self._named - 1].strip() for cells in rows if len(cells) >= self._named]
        # Others leave out empty cells at the end of a row. One that writes them never makes a short row.
        self._writes_empty_cells = "" in last_cells
        self._ends_in_cents = len(last_cells) > 1 and all(map(_CENTS.search, last_cells))

    def problem(self, cells: list[str], ended: bool) -> str:
        count = f"{len(cells)} cells for {self._named} columns"
        if len(cells) < self._named and not ended:
            return f"the file is cut off: its last row has {count}"
        if len(cells) < self._named:
            return f"{count}; add those that are missing" if self._writes_empty_cells else ""
        # An unquoted 1,234.50 moves the later cells right, even if only an empty one falls off the end.
        if len(cells) > self._widest or "".join(cells[self._named :]).strip():
            return f"{count}; put quotes around a value that holds {self._separator!r}"
        if not ended and self._ends_in_cents and not _CENTS.search(cells[self._named - 1].strip()):
            return "the file seems cut off inside its last number; if it is whole, end it with a line break"
        return ""


class _Splitter:
    """Splits rows into cells. A stray quote spoils its own line, and does not swallow those after it."""

    def __init__(self, lines: Iterable[tuple[int, str]], separator: str, width: int = 0) -> None:
        self._lines = iter(lines)
        self._given_back: deque[tuple[int, str]] = deque()
        self._separator = separator
        self._width = width

    def __iter__(self) -> Iterator[Split]:
        given_back, lines = self._given_back, self._lines
        while numbered := given_back.popleft() if given_back else next(lines, None):  # `_next`, inlined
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
