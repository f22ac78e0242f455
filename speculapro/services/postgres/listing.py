"""Filtered rows of one workspace, a page at a time. A page starts after a key, so each costs the same."""

import base64
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

import msgspec
from psycopg import DataError
from psycopg.rows import dict_row

from speculapro.base.errors import Field, UsageError
from speculapro.services.postgres.connect import Connection, workspace_transaction

Row = TypeVar("Row")
PAGE_ROWS = 2000
FEW_CANDIDATES = 1000
_Key = list[str]


class Page(msgspec.Struct, Generic[Row]):
    items: list[Row]
    next: str | None  # the cursor of the page after this one

    @classmethod
    def of(cls, rows: Sequence[Row], limit: int, cursor: str | None) -> "Page[Row]":
        """For the few listings that are always read whole."""
        check_limit(limit)
        if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
            raise UsageError(Field("cursor"), " is not from this listing")
        end = int(cursor or 0) + limit
        return cls(list(rows[end - limit : end]), str(end) if end < len(rows) else None)


class Either(NamedTuple):
    """One condition written twice, where the planner cannot know which way is cheap."""

    candidates: str  # a query that gives a row for each thing that may match, and takes a LIMIT
    if_few: str  # starts from those
    if_many: str  # checks rows in order, which soon fills a page


def check_limit(limit: int) -> None:
    if not 1 <= limit <= PAGE_ROWS:
        raise UsageError(Field("limit"), f" must be from 1 to {PAGE_ROWS}")


@dataclass(frozen=True)
class Listing(Generic[Row]):
    conn: Connection
    workspace_id: UUID
    shape: Callable[..., Row]  # takes every column of the query, by name
    query: str  # a SELECT of the workspace's rows, in no order
    key: Sequence[str]  # its columns that order the rows: never null, unique together, and an index's
    filters: msgspec.Struct | None = None  # a field that is None keeps every row
    # By filter, a condition on the query's columns. Without one, the column of that name must equal it.
    # Under row-level security only leakproof operators use an index: = and < are, LIKE and @> are not.
    conditions: Mapping[str, str | Either] = field(default_factory=dict)
    is_reversed: bool = False  # the highest key first
    most_rows: int | None = (
        None  # to read at once, if they can be large. A page may then be shorter than asked
    )

    async def page(self, limit: int, cursor: str | None = None, *, backwards: bool = False) -> Page[Row]:
        check_limit(limit)
        limit = min(limit, self.most_rows or limit)
        after = await self._key_in(cursor) if cursor else None
        found = await self._fetch(limit + 1, after, backwards=backwards)
        following = _as_cursor(found[limit - 1][0]) if len(found) > limit else None
        return Page([row for _, row in found[:limit]], following)

    async def first(self) -> Row | None:
        return next((row for _, row in await self._fetch(1)), None)

    async def last(self, count: int | None) -> AsyncIterator[Row]:
        """In order, the last `count` rows, or all. Rows added after the last are left out, so it ends."""
        step = self.most_rows or PAGE_ROWS
        final = await self._fetch(step if count is None else min(count, step), backwards=True)
        if len(final) == step:
            end, after = final[-1][0], None
            if count and (left_out := await self._fetch(1, end, backwards=True, skip=count - step)):
                after = left_out[0][0]
            while found := await self._fetch(step, after, end):
                for _, row in found:
                    yield row
                after = found[-1][0]
        for _, row in reversed(final):
            yield row

    async def leading(self, count: int | None) -> AsyncIterator[Row]:
        """The first `count` rows, or all."""
        async for row in self:
            if count == 0:
                return
            yield row
            count = count and count - 1

    def __aiter__(self) -> AsyncIterator[Row]:
        return self.last(None)

    async def _key_in(self, cursor: str) -> _Key:
        try:
            key = msgspec.json.decode(base64.urlsafe_b64decode(f"{cursor}=="), type=_Key)
            await self._fetch(0, key)  # only the server knows the columns' types
        except (ValueError, msgspec.DecodeError, DataError):
            raise UsageError(Field("cursor"), " is not from this listing") from None
        return key

    async def _fetch(
        self,
        limit: int,
        after: _Key | None = None,
        before: _Key | None = None,
        *,
        backwards: bool = False,
        skip: int = 0,
    ) -> list[tuple[_Key, Row]]:
        """`after` and `before` are in the direction of reading."""
        # Only the filters that are given appear, so that the planner can choose an index for them.
        params, backwards = self._given_filters(), backwards != self.is_reversed
        wanted = [await self._condition(name, params) for name in params]
        columns = [f'"{column}"' for column in self.key]
        for name, bound, operator in zip(
            ("after", "before"), (after, before), "<>" if backwards else "><", strict=True
        ):
            if bound is not None:
                values = {f"{name} {column}": value for column, value in zip(self.key, bound, strict=True)}
                placeholders = ", ".join(f"%({each})s" for each in values)
                wanted.append(f"({', '.join(columns)}) {operator} ({placeholders})")
                params |= values
        key = ", ".join(f"{column}::text" for column in columns)
        where = " AND ".join(f"({each})" for each in wanted) or "true"
        order = ", ".join(f"{column} DESC" if backwards else column for column in columns)
        query = (
            f"SELECT ARRAY[{key}] AS page_key, * FROM ({self.query.removesuffix(';')}) listed"
            f" WHERE {where} ORDER BY {order} LIMIT {limit:d} OFFSET {skip:d}"
        )
        async with workspace_transaction(self.conn, self.workspace_id):
            # Planned each time: the best index depends on how rare a filter's value is.
            cursor = self.conn.cursor(row_factory=dict_row)
            await cursor.execute(query, params | {"workspace": self.workspace_id}, prepare=False)
            return [(row.pop("page_key"), self.shape(**row)) for row in await cursor.fetchall()]

    async def _condition(self, name: str, params: dict[str, Any]) -> str:
        condition = self.conditions.get(name, f'"{name}" = %({name})s')
        if isinstance(condition, str):
            return condition
        probe = f"SELECT count(*) FROM ({condition.candidates} LIMIT {FEW_CANDIDATES}) found"
        async with workspace_transaction(self.conn, self.workspace_id):
            given = params | {"workspace": self.workspace_id, "few": FEW_CANDIDATES}
            [(count,)] = await (await self.conn.execute(probe, given, prepare=False)).fetchall()
        return condition.if_few if count < FEW_CANDIDATES else condition.if_many

    def _given_filters(self) -> dict[str, Any]:
        filters = msgspec.structs.asdict(self.filters) if self.filters else {}
        for name, value in filters.items():
            if isinstance(value, str) and any(char == "\0" or "\ud800" <= char <= "\udfff" for char in value):
                raise UsageError(Field(name), " is not UTF-8 text")
        return {name: value for name, value in filters.items() if value is not None}


def _as_cursor(key: _Key) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")
