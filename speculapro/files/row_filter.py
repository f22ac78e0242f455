"""Picks rows by their cells, for a mapping's `skip`, `reversals` and `fees`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from speculapro.cel.errors import EvaluationError
from speculapro.cel.meter import compile_pattern
from speculapro.files.cells.text import as_text, loosely
from speculapro.files.tables import Row, column_key
from speculapro.files.tables.header import ABSENT
from speculapro.files.tables.model import MisshapenRow
from speculapro.records.wire import Unreadable


class Pattern(msgspec.Struct):
    matches: str

    def compiled(self) -> Callable[[str], bool]:
        """RE2, as in rules, so that no pattern can run for long. Raises `ValueError`."""
        try:
            search = compile_pattern(self.matches).search
        except EvaluationError as error:
            raise ValueError(str(error)) from None
        return lru_cache(1024)(lambda text: search(text) is not None)


Wanted = str | list[str] | Pattern
Conditions = dict[str, Wanted] | list[dict[str, Wanted]]  # any one of the list, with all of its columns


class RowFilter:
    """Raises `ValueError` for conditions that cannot be meant."""

    def __init__(self, conditions: Conditions) -> None:
        choices = [conditions] if isinstance(conditions, dict) else conditions
        if not all(choices):
            raise ValueError("name a column and its value, as in {Type: Total}")
        self._choices = [
            [(column_key(header), _test(wanted)) for header, wanted in choice.items()] for choice in choices
        ]
        self.columns = [key for choice in self._choices for key, _ in choice]

    def __bool__(self) -> bool:
        return bool(self._choices)

    def picks(self, row: Row) -> bool:
        if isinstance(row, MisshapenRow):
            # A total is often a short row. But so is one that is cut off, so its gaps prove nothing.
            whole = (choice for choice in self._choices if all(key in row.cells for key, _ in choice))
            return any(_holds(choice, row.cells) for choice in whole)
        for choice in self._choices:
            if _holds(choice, row.values):
                return not row.problem
        return False


def _holds(choice: list[tuple[str, Callable[[str], bool]]], values: dict[str, Any]) -> bool:
    try:
        for key, test in choice:
            if not test(as_text(values.get(key, ""))):
                return False
    except Unreadable:  # a list or an object in JSON
        return False
    return True


def _test(wanted: Wanted) -> Callable[[str], bool]:
    if isinstance(wanted, Pattern):
        matches = wanted.compiled()
        return lambda text: matches(text) or (not text.isascii() and matches(" ".join(text.split())))
    texts = (text.strip() for text in ([wanted] if isinstance(wanted, str) else wanted))
    folded = {"" if text in ABSENT else loosely(text) for text in texts}
    return lambda text: loosely(text) in folded
