"""Filtered rows of one workspace, a page at a time. A page starts after a key, so each costs the same."""

import base64
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from uuid import UUID

import msgspec
from psycopg import DataError

from speculapro.base.errors import Field, UsageError
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection

Row = TypeVar("Row")
PAGE_ROWS = 2000
_Key = list[str]


class Page(msgspec.Struct, Generic[Row]):
    items: list[Row]
    next: str | None  # the cursor of the page after this one


@dataclass(frozen=True)
class Listing(Generic[Row]):
    conn: Connection
    workspace_id: UUID
    shape: Callable[..., Row]
    query: str  # a SELECT of the workspace's rows, in no order
    key: Sequence[str]  # its columns that order the rows: never null, unique together, and an index's
    filters: msgspec.Struct | None = None  # a field that is None keeps every row
    # By filter, a condition on the query's columns. Without one, the column of that name must equal it.
    conditions: Mapping[str, str] | None = None

    async def page(self, limit: int, cursor: str | None = None, *, backwards: bool = False) -> Page[Row]:
        if not 1 <= limit <= PAGE_ROWS:
            raise UsageError(Field("limit"), f" must be from 1 to {PAGE_ROWS}")
        try:
            after = (
                msgspec.json.decode(base64.urlsafe_b64decode(f"{cursor}=="), type=_Key) if cursor else None
            )
            found = await self._fetch(limit + 1, after, backwards)
        except (ValueError, msgspec.DecodeError, DataError):
            if not cursor:
                raise
            raise UsageError(Field("cursor"), " is not from this listing") from None
        last = msgspec.json.encode(found[limit - 1][0]) if len(found) > limit else b""
        return Page(
            [row for _, row in found[:limit]], base64.urlsafe_b64encode(last).decode().rstrip("=") or None
        )

    async def first(self) -> Row | None:
        return next((row for _, row in await self._fetch(1)), None)

    async def last(self, count: int | None) -> AsyncIterator[Row]:
        """In order, the last `count` rows, or all. Rows added after the last are left out, so it ends."""
        if not (end := await self._fetch(1, backwards=True)):
            return
        upto = end[0][0]
        before = await self._fetch(1, backwards=True, upto=upto, skip=count) if count else []
        after = before[0][0] if before else None
        while found := await self._fetch(PAGE_ROWS, after, upto=upto):
            for _, row in found:
                yield row
            after = found[-1][0]

    def __aiter__(self) -> AsyncIterator[Row]:
        return self.last(None)

    async def _fetch(
        self,
        limit: int,
        after: _Key | None = None,
        backwards: bool = False,
        upto: _Key | None = None,
        skip: int = 0,
    ) -> list[tuple[_Key, Row]]:
        # Only the filters that are given appear, so that the planner can choose an index for them.
        given = msgspec.structs.asdict(self.filters) if self.filters else {}
        params = {name: value for name, value in given.items() if value is not None}
        wanted = [(self.conditions or {}).get(name, f'"{name}" = %({name})s') for name in params]
        for name, bound, operator in (("after", after, "<" if backwards else ">"), ("upto", upto, "<=")):
            if bound is not None:
                values = {f"{name}_{column}": value for column, value in zip(self.key, bound, strict=True)}
                wanted.append(
                    f"({', '.join(self.key)}) {operator} ({', '.join(f'%({each})s' for each in values)})"
                )
                params |= values
        key = ", ".join(f"{column}::text" for column in self.key)
        where = " AND ".join(f"({each})" for each in wanted) or "true"
        order = ", ".join(f"{column} DESC" if backwards else column for column in self.key)
        query = (
            f"SELECT ARRAY[{key}] AS page_key, * FROM ({self.query.removesuffix(';')}) listed"
            f" WHERE {where} ORDER BY {order} LIMIT {limit:d} OFFSET {skip:d}"
        )
        return await rows.fetch_all(self.conn, self.workspace_id, self._keyed, query, **params)

    def _keyed(self, page_key: _Key, **columns: Any) -> tuple[_Key, Row]:
        return page_key, self.shape(**columns)
