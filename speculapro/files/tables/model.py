"""What every format is read into."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec

from speculapro.base.errors import Invalid, Phrase

ATTRIBUTE = "attributes."
REJECT_COLUMNS = ("reject_file", "reject_line", "reject_reason")  # a file of rejected rows starts with these


class Layout(msgspec.Struct, kw_only=True):
    """What a mapping may say about the file itself."""

    separator: str = ""
    encoding: str = ""
    sheet: str = ""
    header: bool = True


class Row(msgspec.Struct, gc=False):
    line: int
    values: dict[str, Any]  # by column key, without empty cells; `cells.text.as_text` makes text of any
    problem: str = ""  # why the row cannot be read; `values` then holds its text as `_text`


class MisshapenRow(Row, kw_only=True):
    """Has too few cells or too many. A filter may still know it, as a total or a page's footer."""

    cells: dict[str, Any]


def bad_row(line: int, text: str, problem: str) -> Row:
    return Row(line, {"_text": text.rstrip("\r\n").encode(errors="backslashreplace").decode()}, problem)


@lru_cache(4096)
def column_key(header: str) -> str:
    """A header without its case and punctuation: `Customer External-ID` is customer_external_id."""
    header = header.strip()
    if header.startswith(ATTRIBUTE):
        return header  # rules read attributes by their exact name
    header = unicodedata.normalize("NFKC", header.replace("\ufeff", ""))
    key = re.sub(r"[\s_.\-]+", "_", header.casefold()).strip("_*:")
    return ATTRIBUTE + key[len(ATTRIBUTE) :] if header.lower().startswith(ATTRIBUTE) else key


@dataclass
class Table:
    name: str
    columns: list[str]  # keys; for JSON Lines, those of the first rows
    rows: Iterator[Row]
    is_json: bool = False
    separator: str = ""
    notes: list[str] = field(default_factory=list)  # worth telling the user; complete once rows are read
    numbered: dict[str, int] = field(default_factory=dict)  # further keys of columns, with their indexes

    @property
    def holds_rejects(self) -> bool:
        return REJECT_COLUMNS[-1] in self.columns

    def require(self, keys: Iterable[str], *remedy: Phrase) -> None:
        keys = list(dict.fromkeys(keys))
        if absent := [key for key in keys if key not in self.columns and key not in self.numbered]:
            found = ", ".join(repr(column[:40])[1:-1] for column in self.columns[:40] if column)
            raise Invalid(f"{self.name}: no column {', '.join(absent)}; it has {found}", *remedy)
        self.refuse_repeated(keys)

    def refuse_repeated(self, keys: Iterable[str]) -> None:
        for key in keys:
            if self.columns.count(key) > 1:
                numbers = " or ".join(str(at) for at, each in enumerate(self.columns, 1) if each == key)
                remedy = f"rename one, or in a mapping call it by its number, {numbers}"
                raise Invalid(f"{self.name}: two columns are called {key!r}; {remedy}")

    def sound_rows(self) -> Iterator[Row]:
        for row in self.rows:
            if row.problem:
                raise Invalid(f"{self.name}:{row.line}: {row.problem}")
            yield row
