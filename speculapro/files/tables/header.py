"""Finds the header of a grid of cells, under whatever title stands above it."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from speculapro.files.tables.model import column_key

# How exports and spreadsheets write "nothing". Taken as text, NULL would be a device that everyone shares.
ABSENT = frozenset({"", "NULL", "null", "\\N", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "-", "\x1a"})


class Header(NamedTuple):
    matches: int  # how many of the expected columns it has
    width: int
    line: int
    keys: list[str]

    @property
    def rank(self) -> tuple[int, int, int]:
        return self.matches, 0 if self.matches else self.width, -self.line


def find_header(rows: Iterable[tuple[int, Sequence[Any]]], expected: Collection[str]) -> Header | None:
    """The first row with the most expected columns, or failing that the first of the widest."""
    candidates = []
    for line, cells in rows:
        keys = keys_of(cells)
        if width := sum(map(bool, keys)):
            candidates.append(Header(len(set(keys).intersection(expected)), width, line, keys))
    return max(candidates, key=lambda header: header.rank, default=None)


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
    if header.line == first_line:
        return []
    return [f"{name}: the header is line {header.line}; what stands above it was not read"]
