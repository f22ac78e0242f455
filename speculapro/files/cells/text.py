"""Cells as text, references and truth values."""

import re
import unicodedata
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from speculapro.records.wire import Unreadable, quoted

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
# The two ways of making a spreadsheet keep a cell as text.
_GUARDED = re.compile(r"""="([^"]*)"|'([-+=@0-9][^']*)""")
_FORMATTED = re.compile(r"([0-9]+|[1-9][0-9]{0,2}([,.' \xa0\u202f])[0-9]{3}(?:\2[0-9]{3})*)(?:[.,]00?)?")
_MANGLED = re.compile(r"\d[.,]\d+E\+?\d\d|\dE\+\d\d|#(REF!|VALUE!|NAME\?|DIV/0!|NUM!|#+)", re.IGNORECASE)


def as_text(value: Any, field: str = "") -> str:
    """What a CSV file would have held."""
    if type(value) is str:
        if value.startswith(("=", "'")) and (guarded := _GUARDED.fullmatch(value)):
            return guarded[1] or guarded[2] or ""
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Decimal) and value.as_tuple().exponent in range(-20, 1):
        return str(int(value)) if value == value.to_integral_value() else f"{value:f}"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | Decimal | date | time | timedelta):
        return str(value)
    raise Unreadable("must be text or a number", field)


def as_reference(value: Any, field: str) -> str:
    """An ID. One that a spreadsheet has rounded would silently merge different parties."""
    if type(value) is str and value.isdigit():
        return value
    text = as_text(value, field)
    if _MANGLED.fullmatch(text):
        raise Unreadable(f"{quoted(text)} was damaged by a spreadsheet; export the column as text", field)
    return text


def as_digits(text: str) -> str:
    """A reference that was saved as a number, such as 4821.0 or 4,821,003, without what that added."""
    if text.isdigit() or not (number := _FORMATTED.fullmatch(text)):
        return text
    return re.sub(r"\D", "", number[1])


@lru_cache(4096)
def loosely(text: str) -> str:
    """For comparing a cell with a word in a mapping: without its case, Unicode form and kind of spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_boolean(value: Any, field: str) -> bool:
    try:
        return _TRUTH[as_text(value, field).lower()]
    except KeyError:
        raise Unreadable(f"{quoted(value)} is not true or false", field) from None
