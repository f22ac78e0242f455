"""One JSON object a line. Nested members become columns: counterparty.name is counterparty_name."""

import re
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import msgspec

from speculapro.base.errors import Invalid
from speculapro.files.tables.model import ATTRIBUTE, Row, Table, bad_row, column_key
from speculapro.files.tables.source import Lines
from speculapro.records.wire import Wire, WireCounterparty, WireLocation

ROWS_THAT_NAME_COLUMNS = 1000

_OPENING = re.compile(r'(\[\s*)?\{\s*"')
_decode = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode


class MessageRow(Row, kw_only=True):
    """A line that is exactly a message of the topic, decoded in one step and without `values`."""

    wire: Wire
    text: str


# Any other key might be a field under another spelling, which only the longer way would find.
class _ExactCounterparty(WireCounterparty, forbid_unknown_fields=True):
    pass


class _ExactLocation(WireLocation, forbid_unknown_fields=True):
    pass


class _ExactWire(Wire, kw_only=True, forbid_unknown_fields=True):
    counterparty: _ExactCounterparty | None = None
    location: _ExactLocation | None = None


_decode_message = msgspec.json.Decoder(_ExactWire).decode


def is_json(lines: Lines) -> bool:
    starts = [line.lstrip()[:20] for _, line in lines.head if line.strip()]
    return bool(_OPENING.match("".join(starts[:3]))) or sum(s[0] == "{" for s in starts) * 2 > len(starts)


def json_table(lines: Lines, messages: bool) -> Table:
    opening = lines.head[0][1].strip()
    if opening == "{" or opening.startswith("["):
        query = "." if opening == "{" else ".[]"
        raise Invalid(f"{lines.name}: JSON, but not one object a line; convert it with jq -c '{query}'")
    numbered = ((line, text) for line, text in lines if text.strip())
    first = [_row(lines, line, text) for line, text in islice(numbered, ROWS_THAT_NAME_COLUMNS)]
    columns = dict.fromkeys(key for row in first if not row.problem for key in row.values)
    read = _message_or_row if messages else _row
    rest = (read(lines, line, text) for line, text in numbered)
    return Table(lines.name, list(columns), chain(first, rest), is_json=True)


def values_of(row: Row) -> dict[str, Any]:
    """Also of a row that was read as a message."""
    if not isinstance(row, MessageRow):
        return row.values
    try:
        return _flattened(_decode(row.text), "", {})
    except (RecursionError, ArithmeticError):
        return {"_text": row.text}


def _message_or_row(lines: Lines, line: int, text: str) -> Row:
    try:
        return MessageRow(line, {}, wire=_decode_message(text), text=text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return _row(lines, line, text)


def _row(lines: Lines, line: int, text: str) -> Row:
    if problem := lines.problem(text):
        return bad_row(line, text, problem)
    try:
        return Row(line, _flattened(_decode(text.strip()), "", {}))
    except (RecursionError, ArithmeticError):
        return bad_row(line, text, "the JSON is nested too deeply or holds an impossible number")
    except msgspec.ValidationError as error:
        return bad_row(line, text, f"each line must be one JSON object ({error})")
    except msgspec.DecodeError as error:
        cut_off = not text.endswith(("\n", "\r")) and "truncated" in str(error)
        return bad_row(line, text, "the file is cut off" if cut_off else f"not valid JSON ({error})")


def _flattened(members: dict[str, Any], prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    for name, value in members.items():
        key = prefix + column_key(name) if len(name) < 300 else name
        if type(value) is str:
            value = value.strip() or None
        elif type(value) is dict and not key.startswith(ATTRIBUTE):
            if key == "attributes":
                values.update((ATTRIBUTE + inner, item) for inner, item in value.items() if item is not None)
            else:
                _flattened(value, key + "_", values)
            continue
        # Of "amount" and "Amount", the one spelled as on the topic wins.
        if value is not None and (key == name or key not in values):
            values[key] = value
    return values
