"""Removes and rewrites rows that no login may touch directly. It needs the system role, and a transaction."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from itertools import groupby
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec

from speculapro.base.errors import Unavailable
from speculapro.rules.built_in import LISTED_CUSTOMER
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
# What goes with a row: each table, and its column that has the row's ID.
PARTS = {
    "cases": dict.fromkeys(("alerts", "case_events", "attachments", "reports", "overdue_notices"), "case_id"),
    "alerts": {"hits": "alert_id"},
    "hits": {"hit_transactions": "hit_id"},
}
_REOPENED = ("alerts", "cases")  # locked before their parts go
_PAGE_ROWS = {"attachments": 4, "reports": 4, "backtests": 4, "audit_log": 100}
_USUAL_PAGE_ROWS = 2000
# As people know them.
NOUNS = {
    "record_updates": "updates",
    "record_ids": "ids",
    "feed": "events",
    "scheduled_runs": "runs",
    "audit_log": "audit_entries",
}

Fields = dict[str, msgspec.Raw]  # each as JSON, so that what is not rewritten stays byte for byte
Change = Callable[[Fields], Mapping[str, object] | None]
decode_fields = msgspec.json.Decoder(Fields).decode


class _Found(NamedTuple):
    source: str  # the table, or its partition
    place: str
    id: Any
    json: str


class StoredRows:
    """Conditions call the table `t`, and may use `params`. It counts what it does, by table."""

    def __init__(
        self, by: Requester, params: Mapping[str, Any], keep: Callable[[str, list[str]], None] | None = None
    ) -> None:
        """`keep` is given the rows that are about to be removed, as JSON."""
        self.by = by
        self.params = dict(params)
        self._keep = keep
        self.removed, self.changed = Counter[str](), Counter[str]()

    async def remove(self, table: str, condition: str, **params: Any) -> None:
        """With their parts."""
        fields = "t.*" if self._keep else ""
        async with aclosing(self._pages(table, condition, fields, params, locks=table in _REOPENED)) as pages:
            async for page in pages:
                await self._remove(table, page)

    async def rewrite(self, table: str, columns: str, condition: str, change: Change, **params: Any) -> None:
        """`change` gives new values for any of a row's `columns`, or None to remove the row.

        The condition may match far more rows than change, so it locks none.
        """
        async with aclosing(self._pages(table, condition, columns, params)) as pages:
            async for page in pages:
                doomed, revised = [], []
                for row in page:
                    old = decode_fields(row.json)
                    if (changes := change(dict(old))) is None:
                        doomed.append(row)
                    elif new := {
                        name: value for name, value in changes.items() if _differs(old[name], value)
                    }:
                        revised.append((sorted(new), row._replace(json=as_json(new))))
                await self._remove(table, doomed)
                for names, alike in groupby(sorted(revised), lambda each: each[0]):
                    await self._apply("rewrite", [row for _, row in alike], columns=names)
                self.changed += Counter({table: len(revised)})

    async def _pages(
        self, table: str, condition: str, fields: str, params: Mapping[str, Any], *, locks: bool = False
    ) -> AsyncGenerator[list[_Found], None]:
        query = SQL["select"].format(
            table=table,
            id="t.id" if table in PARTS else "NULL",
            fields=fields,
            condition=condition,
            lock="FOR UPDATE OF t" if locks else "",
        )
        await self.by.execute(SQL["read_to_the_end"])
        async with self.by.conn.cursor(uuid4().hex) as cursor:
            await cursor.execute(query, {"workspace": self.by.workspace.id, **self.params, **params})
            while page := await cursor.fetchmany(_PAGE_ROWS.get(table, _USUAL_PAGE_ROWS)):
                yield [_Found(*row) for row in page]

    async def _remove(self, table: str, page: list[_Found]) -> None:
        if not page:
            return
        ids = [row.id for row in page]
        for part, column in PARTS.get(table, {}).items():
            await self.remove(part, f"t.{column} = ANY(%(ids)s)", ids=ids)
        if table in PARTS:
            await self.by.execute(SQL[f"forget_{table}"], ids=ids, listed_customer=LISTED_CUSTOMER)
        if self._keep:
            self._keep(table, [row.json for row in page])
        await self._apply("remove", page)
        self.removed[table] += len(page)

    async def _apply(self, verb: str, page: list[_Found], **params: Any) -> None:
        for source, group in groupby(sorted(page), lambda row: row.source):
            rows = list(group)
            params |= {"source": source, "places": [row.place for row in rows]}
            params["rows"] = f"[{','.join(row.json for row in rows)}]"
            if await (await self.by.conn.execute(SQL[verb], params)).fetchone() != (len(rows),):
                raise Unavailable(
                    f"rows of {source} changed while they were being read; it will be tried again"
                )


def _differs(old: msgspec.Raw, new: object) -> bool:
    return bytes(old) != msgspec.json.encode(new)


def named(counts: Mapping[str, int]) -> dict[str, int]:
    return {NOUNS.get(table, table): count for table, count in counts.items()}
