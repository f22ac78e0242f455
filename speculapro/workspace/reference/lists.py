"""Named sets of text that rules read as `lists.NAME`."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from speculapro.base.errors import Action, Invalid, NotFound, UsageError, with_fields
from speculapro.base.text import fault_in
from speculapro.files.cells.text import as_reference
from speculapro.files.tables import column_key, read_table
from speculapro.files.tables.source import Lines, open_source
from speculapro.records.model import Workspace
from speculapro.records.wallets import reference_in, stored_list_in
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
    prefix: str | None


class Change(Summary):
    added: int
    removed: int


def checked_item(text: str) -> str:
    if fault_in(text, MAX_ITEM_CHARS):
        raise Invalid(f"{quoted(text)} cannot be a list item; give text of up to {MAX_ITEM_CHARS} characters")
    return text


def read_list_file(path: Path, column: str | None = None) -> frozenset[str]:
    """One item a line, or one column of a table."""
    items = set()
    for line, value in _column_cells(path, column_key(column)) if column else read_lines(path):
        try:
            if item := as_reference(value, "item"):
                items.add(checked_item(item))
        except (Unreadable, Invalid) as error:
            raise Invalid(f"{path}:{line}: {error}") from None
        if len(items) > MAX_ITEMS:
            raise Invalid(f"{path}: a list holds at most {MAX_ITEMS:,} items")
    return frozenset(items)


def _column_cells(path: Path, key: str) -> Iterator[tuple[int, object]]:
    return ((row.line, row.values[key]) for row in read_table(path, [key]) if key in row.values)


def read_lines(path: Path) -> Iterator[tuple[int, object]]:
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


async def add(by: Requester, name: str, items: list[str], *, replace: bool = False) -> Change:
    """Creates the list if need be. `replace` also removes every other item, in the same instant."""
    by.require("write_rules")
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"rules could not read a list called {name!r}; use letters, digits and _, a letter first"
        )
    wanted = {reference_in(by.workspace, checked_item(item.strip())) for item in items}
    async with changing_setup(by):
        await by.execute(SQL["create"], name=name)
        stored = await load_items(by.conn, by.workspace, name) if replace else frozenset()
        change = await _change(by, name, wanted - stored, stored - wanted)
        if change.items > MAX_ITEMS:
            raise Invalid(f"a list holds at most {MAX_ITEMS:,} items")
        return change


async def remove(by: Requester, name: str, items: list[str]) -> Change:
    """Items that are not in the list are passed over."""
    by.require("write_rules")
    async with changing_setup(by):
        await show_list(by, name)
        unwanted = {reference_in(by.workspace, item.strip()) for item in items if not fault_in(item)}
        return await _change(by, name, (), unwanted)


async def _change(by: Requester, name: str, to_add: Collection[str], to_remove: Collection[str]) -> Change:
    added, removed = await _write(by, name, "add", to_add), await _write(by, name, "remove", to_remove)
    if added or removed:
        await by.execute(SQL["advance"], name=name, growth=added - removed)
    return Change(**msgspec.structs.asdict(await show_list(by, name)), added=added, removed=removed)


async def _write(by: Requester, name: str, verb: str, items: Collection[str]) -> int:
    """Returns how many of the items made a difference. Only those are audited."""
    ordered, count = sorted(items), 0
    for start in range(0, len(ordered), _ITEMS_PER_AUDIT_ENTRY):
        chunk = as_json(ordered[start : start + _ITEMS_PER_AUDIT_ENTRY])
        [row] = await by.fetch_all(rows.untyped, SQL[verb], name=name, items=chunk)
        if row["items"]:
            await audit.record(by, f"list.{verb}", name, *((None, row) if verb == "add" else (row, None)))
            count += len(row["items"])
    return count


async def show_list(by: Requester, name: str) -> Summary:
    for summary in await summaries(by):
        if summary.name == name:
            return summary
    raise NotFound(f"{by.workspace.name} has no list {name!r}; see ", Action("lists list"))


async def list_items(by: Requester, name: str, prefix: str | None = None) -> Listing[Item]:
    """A list's items, or those that start with `prefix`, in which case matters."""
    await show_list(by, name)
    # A range, since LIKE cannot use the index under row-level security. 1114111 is the last character.
    in_range = "item >= %(prefix)s AND item < %(prefix)s::text || chr(1114111)"
    prefix = prefix and reference_in(by.workspace, prefix)
    wanted = _ItemFilter(name, prefix or None)
    return by.listing(lambda item, **_: Item(item), SQL["list_items"], ("item",), wanted, prefix=in_range)


async def revisions(conn: Connection, workspace: Workspace) -> dict[str, int]:
    """A list's revision moves only when its items change."""
    found = await rows.fetch_all(conn, workspace.id, rows.untyped, SQL["revisions"])
    return {row["name"]: row["revision"] for row in found}


async def load_items(conn: Connection, workspace: Workspace, name: str) -> frozenset[str]:
    [row] = await rows.fetch_all(conn, workspace.id, rows.untyped, SQL["items"], name=name)
    return stored_list_in(workspace, msgspec.json.decode(row["items"] or "[]", type=frozenset[str]))


async def summaries(by: Requester) -> list[Summary]:
    return await by.fetch_all(Summary, SQL["summaries"])
