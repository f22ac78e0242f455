"""Named SQL statements, kept in a .sql file beside the module that runs them."""

import re
from pathlib import Path

import msgspec


def load_queries(module_file: str) -> dict[str, str]:
    """Each statement of the module's .sql file, by the `-- name: NAME` line above it."""
    text = Path(module_file).with_suffix(".sql").read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return {name: body.strip() for name, body in zip(parts[::2], parts[1::2], strict=True)}


def as_json(value: object) -> str:
    """A parameter for `::json`. For thousands of rows this is far cheaper than psycopg's arrays."""
    return msgspec.json.encode(value).decode()


def text_array(values: list[str]) -> str:
    """An array literal, at a tenth of the cost of psycopg's. There is a value, and none holds a NUL."""
    escaped = "\0".join(values).replace("\\", "\\\\").replace('"', '\\"')
    return '{"' + escaped.replace("\0", '","') + '"}'
