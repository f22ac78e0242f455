"""Named sets of text that rules read as `lists.NAME`."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from speculapro.base.errors import Action, Invalid, NotFound, UsageError, with_fields
from speculapro.files.cells.text import as_reference
from speculapro.files.tables import column_key, read_table
from speculapro.files.tables.source import Lines, open_source
from speculapro.records.model import Workspace
from speculapro.records.wire import Unreadable, quoted
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.registry import changing_setup

SQL = load_queries(__file__)
MAX_ITEM_CHARS = 512  # of up to four bytes each, which an index entry can hold
MAX_ITEMS = 5_000_000
_ITEMS_PER_AUDIT_ENTRY = 10_000
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


class Summary(msgspec.Struct):
    name: str
    items: int
    updated_at: datetime


class Item(msgspec.Struct):
    item: str


class _ItemFilter(msgspec.Struct):
    list: str


class Change(msgspec.Struct):
    added: int
    removed: int


def checked_item(text: str) -> str:
    if len(text) > MAX_ITEM_CHARS or "\0" in text:
        raise Invalid(f"{quoted(text)} cannot be a list item; give text of up to {MAX_ITEM_CHARS} characters")
    return text


def read_list_file(path: Path, column: str | None = None) -> frozenset[str]:
    """One item a line, or one column of a table."""
    items = set()
    for line, value in _column_cells(path, column_key(column)) if column else _lines(path):
        try:
            items.add(checked_item(as_reference(value, "item")))
        except (Unreadable, Invalid) as error:
            raise Invalid(f"{path}:{line}: {error}") from None
        if len(items) > MAX_ITEMS:
            raise Invalid(f"{path}: a list holds at most {MAX_ITEMS:,} items")
    return frozenset(items - {""})


def _column_cells(path: Path, key: str) -> Iterator[tuple[int, object]]:
    return ((row.line, row.values[key]) for row in read_table(path, [key]) if key in row.values)


def _lines(path: Path) -> Iterator[tuple[int, object]]:
    as_table = with_fields("name the column to read with {column}")
    with open_source(path, str(path), None) as (stream, start):
        if start == b"PK\x03\x04":
            raise Invalid(f"{path}: this is a workbook; ", *as_table)
        lines = Lines(str(path), stream, start, "")
        is_csv = ".csv" in path.name.lower()
        for line, text in lines:
            if problem := lines.problem(text):
                raise Invalid(f"{path}:{line}: {problem}")
            text = text.strip()
            if is_csv and re.fullmatch(r'"(?:[^"]|"")*"', text):
                text = text[1:-1].replace('""', '"').strip()
            elif "\t" in text or text.startswith('{"') or (is_csv and re.search("[,;]", text)):
                raise Invalid(f"{path}:{line}: this line has several columns; ", *as_table)
            yield line, text
        for damage in lines.with_damage(iter(())):
            raise Invalid(f"{path}:{damage.line}: {damage.problem}")


async def add(
    by: Requester,
    name: str,
    items: Iterable[str],
    *,
    replace: bool = False,
) -> Change:
    """Creates the list if need be. `replace` also removes every other item, in the same instant."""
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"rules could not read a list called {name!r}; use letters, digits and _, a letter first"
        )
    wanted = set(map(checked_item, items))
    async with changing_setup(by):
        await by.execute(SQL["create"], name=name)
        stored = await load_items(by.conn, by.workspace, name)
        if len(wanted if replace else wanted | stored) > MAX_ITEMS:
            raise Invalid(f"a list holds at most {MAX_ITEMS:,} items")
        return await _change(by, name, wanted - stored, stored - wanted if replace else ())


async def remove(by: Requester, name: str, items: Iterable[str]) -> Change:
    async with changing_setup(by):
        await _require(by, name)
        stored = await load_items(by.conn, by.workspace, name)
        return await _change(by, name, (), stored.intersection(items))


async def _change(
    by: Requester,
    name: str,
    added: Iterable[str],
    removed: Iterable[str],
) -> Change:
    changes = {"add": sorted(added), "remove": sorted(removed)}
    for verb, items in changes.items():
        for start in range(0, len(items), _ITEMS_PER_AUDIT_ENTRY):
            chunk = items[start : start + _ITEMS_PER_AUDIT_ENTRY]
            await by.execute(SQL[verb], name=name, items=as_json(chunk))
            values = (None, {"items": chunk}) if verb == "add" else ({"items": chunk}, None)
            await audit.record(by, f"list.{verb}", name, *values)
    if any(changes.values()):
        await by.execute(SQL["advance"], name=name)
    return Change(len(changes["add"]), len(changes["remove"]))


async def _require(by: Requester, name: str) -> None:
    if name not in await revisions(by.conn, by.workspace):
        raise NotFound(f"{by.workspace.name} has no list {name!r}; see ", Action("lists list"))


async def list_items(by: Requester, name: str) -> Listing[Item]:
    await _require(by, name)
    return by.listing(lambda item, **_: Item(item), SQL["list_items"], ("item",), _ItemFilter(name))


async def revisions(conn: Connection, workspace: Workspace) -> dict[str, int]:
    """A list's revision moves only when its items change."""
    found = await rows.fetch_all(conn, workspace.id, rows.untyped, SQL["revisions"])
    return {row["name"]: row["revision"] for row in found}


async def load_items(conn: Connection, workspace: Workspace, name: str) -> frozenset[str]:
    [row] = await rows.fetch_all(conn, workspace.id, rows.untyped, SQL["items"], name=name)
    return msgspec.json.decode(row["items"] or "[]", type=frozenset[str])


async def summaries(by: Requester) -> list[Summary]:
    return await by.fetch_all(Summary, SQL["summaries"])
