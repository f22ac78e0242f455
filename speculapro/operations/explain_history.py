"""Reads the stored records of the entity that a hit's features cover."""

import re
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import psycopg

from speculapro.features.definitions import Feature
from speculapro.features.expressions import key_of
from speculapro.features.windows import bounds, first_kept_s
from speculapro.operations.explain_feature import History, arrival
from speculapro.records.entities import ENTITIES
from speculapro.records.model import Record, StoredRecord
from speculapro.records.party import Parties
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import stored_records
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.lookup import PartyCache, look_up
from speculapro.workspace.stored_payments import find_changed

SQL = load_queries(__file__)
MOST_SEARCHED = 20_000  # records that a page looks through, for those with the key of a `by`
_NEVER = datetime.max.replace(tzinfo=UTC)
_COLUMNS = {"customer.external_id": "customer", "account.external_id": "account", "device.id": "device"}
_ATTRIBUTE = re.compile(r"(txn|customer|account)\.attributes\.(\w+)")


async def read_history(
    by: Requester, features: list[Feature], own: StoredRecord, evaluated_at: datetime, limit: int | None
) -> History:
    """One read for all the features of an entity. With `limit`, only its newest records."""
    reader = _Reader(by, features, own)
    await reader.find_parties([own.record])
    if not features[0].name_of(own.record, reader.parties):
        return History([], [], reader.parties, None)
    windows = [bounds(each, by.workspace.timezone, own.record.occurred_ms // 1000) for each in features]
    # The broker's clock may be ahead of the worker's.
    evaluated_at = max(evaluated_at, received_at(own.record))
    # Records after the window matter only to a late record: they may have moved the entity's clock past it.
    is_late = any(
        first_kept_s(feature, int(evaluated_at.timestamp() + 1) * 1000) > start_s
        for feature, (start_s, _) in zip(features, windows, strict=True)
    )
    params = msgspec.structs.asdict(own.place) | {
        "start": datetime.fromtimestamp(min(start_s for start_s, _ in windows), UTC),
        "end": _NEVER if is_late else datetime.fromtimestamp(max(end_s for _, end_s in windows), UTC),
        "evaluated_at": evaluated_at,
    }
    newest, unread_ms = await (reader.search if features[0].by else reader.read)(params, limit)
    async with by.transaction():
        changed = await find_changed(by.conn, by.workspace, [each.record for each in newest])
    if features[0].by:  # an update may have given a payment this key, which its first record lacks
        newest = sorted({each.place: each for each in (*changed, *newest)}.values(), key=_order, reverse=True)
    await reader.find_parties([each.record for each in newest])
    return History(newest[::-1], changed, reader.parties, unread_ms)


def received_at(record: Record) -> datetime:
    return stored_records.EPOCH + record.received_ms * stored_records.MILLISECOND


def _order(each: StoredRecord) -> tuple[int, ...]:
    return each.record.occurred_ms, *arrival(each)


class _Reader:
    """`read` and `search` give the newest records first, and the time of the newest that they left out."""

    def __init__(self, by: Requester, features: list[Feature], own: StoredRecord) -> None:
        self._by, self._feature, self._own = by, features[0], own.record
        self._cache = PartyCache()
        self.parties: Parties = {kind: {} for each in features for kind in each.party_kinds}

    async def find_parties(self, records: list[Record]) -> None:
        if self.parties:
            by, kinds = self._by, self.parties.keys()
            async with by.transaction():
                found = await look_up(
                    by.conn, by.workspace, records, self._cache, kinds=kinds, read_only=True
                )
            for kind, parties in found.items():
                self.parties[kind] |= parties

    async def read(self, params: dict[str, Any], limit: int | None) -> tuple[list[StoredRecord], int | None]:
        kind = self._feature.kind
        columns = {part: ENTITIES[part].reference(self._own) for part in kind.pair_of or [kind.name]}
        query = _query(["occurred_at < %(end)s", *(f"{name} = %({name})s" for name in columns)])
        # One more shows where the rest begin.
        params = params | columns | {"limit": limit and limit + 1}
        pages = stored_records.select(self._by.conn, self._by.workspace, query, params)
        newest = [each async for page in pages for each in page]
        return newest, newest.pop().record.occurred_ms if limit and len(newest) > limit else None

    async def search(
        self, params: dict[str, Any], limit: int | None
    ) -> tuple[list[StoredRecord], int | None]:
        """No index leads to most keys, so a search with a limit is also bounded in records and in time."""
        keys = self._keys(self._own)
        conditions, named = self._narrowing(keys)
        params = params | named | {"limit": limit and MOST_SEARCHED + 1}
        params["received_from"] = params["start"] - timedelta(days=1)  # none is dated further ahead
        conn, newest, searched = self._by.conn, list[StoredRecord](), 0
        pages = stored_records.select(conn, self._by.workspace, _query(conditions), params)
        try:
            async with conn.transaction(force_rollback=True), aclosing(pages):
                if limit:
                    await conn.execute(SQL["patience"])
                async for page in pages:
                    await self.find_parties([each.record for each in page])
                    for each in page:
                        searched += 1
                        if limit and (len(newest) == limit or searched > MOST_SEARCHED):
                            return newest, each.record.occurred_ms
                        same = map(str.__eq__, keys, self._keys(each.record))
                        # An update need not repeat its payment's attributes.
                        if any(same) if each.record.update else all(same):
                            newest.append(each)
        except psycopg.errors.QueryCanceled:
            if not limit:
                raise
            return newest, self._own.occurred_ms
        return newest, None

    def _keys(self, record: Record) -> list[str]:
        return [key_of(part.value(record, self.parties)) or "" for part in self._feature.by]

    def _narrowing(self, keys: list[str]) -> tuple[list[str], dict[str, str]]:
        """Conditions that leave out no record with these keys, and their parameters."""
        conditions = ["received_at >= %(received_from)s", "(occurred_at < %(end)s OR number > 0)"]
        named = {}
        for at, (part, key) in enumerate(zip(self._feature.by, keys, strict=True)):
            named[f"key{at}"] = key
            if part.text in _COLUMNS:
                conditions.append(f"{_COLUMNS[part.text]} = %(key{at})s")
            elif found := _ATTRIBUTE.fullmatch(part.text):
                owner, named[f"name{at}"] = found.groups()
                source = "attributes" if owner == "txn" else "details -> 'attributes'"
                may_be = SQL["may_be"].replace("{value}", f"({source} -> %(name{at})s::text)")
                may_be = may_be.replace("{key}", f"%(key{at})s::text")
                if owner == "txn":
                    conditions.append(f"({may_be} OR number > 0)" if len(keys) > 1 else may_be)
                elif not self._by.workspace.wallets:  # a wallet has the attributes of several parties
                    parties = (
                        f"SELECT ref FROM parties WHERE workspace_id = %(workspace)s AND kind = '{owner}'"
                    )
                    conditions.append(f"{owner} IN ({parties} AND {may_be})")
        return conditions, named


def _query(conditions: list[str]) -> str:
    return SQL["entity"].replace("{entity}", " AND ".join(conditions))
