"""One JSON object a line. Nested members become columns: counterparty.name is counterparty_name."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import msgspec

from speculapro.errors import UserError
from speculapro.records.tables.model import ATTRIBUTE, Row, Table, bad_row, column_key
from speculapro.records.tables.source import Lines

ROWS_THAT_NAME_COLUMNS = 1000

_OPENING = re.compile(r'(\[\s*)?\{\s*"')
_decode = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode


def is_json(lines: Lines) -> bool:
    starts = [line.lstrip()[:20] for _, line in lines.head if line.strip()]
    return bool(_OPENING.match("".join(starts[:3]))) or sum(s[0] == "{" for s in starts) * 2 > len(starts)


def json_table(lines: Lines) -> Table:
    opening = lines.head[0][1].strip()
    if opening == "{" or opening.startswith("["):
        query = "." if opening == "{" else ".[]"
        raise UserError(f"{lines.name}: JSON, but not one object a line; convert it with jq -c '{query}'")
    rows = _rows(lines)
    first = list(islice(rows, ROWS_THAT_NAME_COLUMNS))
    columns = dict.fromkeys(key for row in first if not row.problem for key in row.values)
    return Table(lines.name, list(columns), chain(first, rows), is_json=True)


def _rows(lines: Lines) -> Iterator[Row]:
    for line, text in lines:
        if problem := lines.problem(text):
            yield bad_row(line, text, problem)
        elif stripped := text.strip():
            try:
                yield Row(line, _flattened(_decode(stripped), "", {}))
            except (RecursionError, ArithmeticError):
                yield bad_row(line, text, "the JSON is nested too deeply or holds an impossible number")
            except msgspec.ValidationError as error:
                yield bad_row(line, text, f"each line must be one JSON object ({error})")
            except msgspec.DecodeError as error:
                cut_off = not text.endswith(("\n", "\r")) and "truncated" in str(error)
                yield bad_row(line, text, "the file is cut off" if cut_off else f"not valid JSON ({error})")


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
