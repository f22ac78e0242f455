"""Users' text: checked when it comes, and only ever text when it is shown in a terminal or a spreadsheet."""

import re

import msgspec

from speculapro.base.errors import Field, UsageError

MAX_TEXT_CHARS = 10_000
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Control characters, line separators, and the marks that reorder or hide text.
_INVISIBLE = "\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
_UNSAFE = re.compile(f"[\x00-\x1f\ud800-\udfff{_INVISIBLE}]")
_UNSAFE_IN_JSON = re.compile(f"[{_INVISIBLE}]")


class File(msgspec.Struct):
    name: str
    content: bytes


def fault_in(text: str, most: int = MAX_TEXT_CHARS) -> str:
    """What is wrong with it, if anything."""
    if not text.strip():
        return "is blank"
    if len(text) > most:
        return f"is longer than {most:,} characters"
    return "is not UTF-8 text" if _UNSTORABLE.search(text) else ""


def checked_text(field: str, text: str, most: int = MAX_TEXT_CHARS) -> str:
    """Text that PostgreSQL can hold, without the spaces around it."""
    if fault := fault_in(text := text.strip(), most):
        raise UsageError(Field(field), f" {fault}")
    return text


def safe_text(value: object) -> str:
    """One line that a terminal shows as it is: control characters are spelled out."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def json_line(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def csv_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        text = safe_text(value)
        # A spreadsheet would run these as formulas.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return json_line(value).strip('"')
