"""Finds the header of a grid of cells, under whatever title stands above it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from speculapro.base.errors import Invalid
from speculapro.files.tables.model import REJECT_COLUMNS, column_key

# How exports and spreadsheets write "nothing". Taken as text, NULL would be a device that everyone shares.
ABSENT = frozenset({"", "NULL", "null", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "-", "\x1a"})

_NUMBER = re.compile(r"[1-9][0-9]{0,3}")
_DATE_OR_AMOUNT = re.compile(r"\W*\d")


class Header(NamedTuple):
    matches: int  # how many of the expected columns it has
    width: int
    line: int
    keys: list[str]

    @property
    def rank(self) -> tuple[int, int, int]:
        return self.matches, 0 if self.matches else self.width, -self.line


def find_header(
    rows: Iterable[tuple[int, Sequence[Any]]], expected: Collection[str], is_written: bool = True
) -> Header | None:
    """The first row with the most expected columns, or failing that the first of the widest.

    If none is written, the columns get numbers for names, on line 0.
    """
    numbers = set(filter(_NUMBER.fullmatch, expected))
    names, candidates, widths = set(expected) - numbers, [], Counter[int]()
    for line, cells in rows:
        keys = keys_of(cells)
        if width := sum(map(bool, keys)):
            # Rejected rows have their columns' names, or numbers, in a header, whatever the file had.
            if tuple(keys[: len(REJECT_COLUMNS)]) == REJECT_COLUMNS:
                return Header(len(expected) + 1, width, line, keys)
            # One number in a row is as likely an amount as a column's name.
            matches = len(names.intersection(keys)) + (len(numbers) if numbers.issubset(keys) else 0)
            candidates.append(Header(matches, width, line, keys))
            widths[len(keys)] += 1
    if is_written or not widths:
        return max(candidates, key=lambda header: header.rank, default=None)
    highest = max(map(int, numbers), default=1)
    if fitting := [(count, width) for width, count in widths.items() if width >= highest]:
        count, width = max(fitting)
    else:
        count, width = 0, max(widths)
    return Header(count, width, 0, [str(number) for number in range(1, width + 1)])


def numbered_columns(name: str, header: Header, expected: Collection[str]) -> dict[str, int]:
    """The index of each expected column that is given by its number, which is also the name of none."""
    if REJECT_COLUMNS[-1] in header.keys:
        return {}
    numbers = (key for key in expected if _NUMBER.fullmatch(key) and key not in header.keys)
    numbered = {key: int(key) - 1 for key in sorted(numbers, key=int) if int(key) <= len(header.keys)}
    if numbered and not header.matches and any(map(_DATE_OR_AMOUNT.match, header.keys)):
        raise Invalid(
            f"{name}:{header.line}: this is a row and no header; set `header: false` in the mapping"
        )
    return numbered


def keys_of(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else column_key(str(cell)[:300].lstrip("#")) for cell in cells]


def repeats_header(values: dict[str, Any]) -> bool:
    """Joined exports and printed pages say the header again."""
    # The first loop dismisses nearly every row at its first cell.
    for key, value in values.items():
        if key and (type(value) is not str or not len(key) <= len(value) < 300):
            return False
    return len(values) > 1 and all(column_key(value) == key for key, value in values.items() if key)


def skipped_note(name: str, header: Header, first_line: int) -> list[str]:
    if header.line in (0, first_line):
        return []
    return [f"{name}: the header is line {header.line}; what stands above it was not read"]
