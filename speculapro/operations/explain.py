"""Lists the stored transactions behind each feature of a hit."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from msgspec.structs import replace

from speculapro.base.errors import Action, Field, NotFound, UsageError
from speculapro.casework.hits import HitFilter, HitTransaction, StoredHit, list_hits
from speculapro.casework.reasons import Reason, reason_for
from speculapro.features.definitions import Feature
from speculapro.features.windows import bounds, first_kept_s
from speculapro.operations.explain_feature import break_down, entity_of, reconciles
from speculapro.records.identity import identity_of
from speculapro.records.lifecycle import Payments
from speculapro.records.model import Counterparty, Record, StoredRecord, Workspace
from speculapro.records.money import to_major
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import stored_records
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.transactions import Transaction
from speculapro.workspace.rules.rule_versions import load_version
from speculapro.workspace.stored_payments import find_changed

SQL = load_queries(__file__)
MAX_RECORDS = 10_000
_ID_PREFIX = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]){0,23}-?", re.IGNORECASE)
_NEVER = datetime.max.replace(tzinfo=UTC)
_NOT_STORED = "This hit's transaction is not stored yet, or no longer is, so no transactions can be listed."
_NOT_ONE = "This hit is not about a single transaction, so its figures cannot be recounted."


class Explanation(msgspec.Struct):
    hit: UUID
    rule: str
    version: int
    feature: str
    definition: dict[str, Any]
    window_start: datetime
    window_end: datetime
    value: int | float  # as the rule read it
    recount: int | float | None = None  # from `transactions`, if they are complete
    reconciled: bool | None = None  # None without a recount
    transactions: list[Transaction] = []  # oldest first
    later_transactions: list[Transaction] = []  # candidates for the difference, if there is one
    undone_transactions: list[Transaction] = []  # that a net feature leaves out whole
    is_complete: bool = False  # every stored record of the window was read


class _History(NamedTuple):
    records: list[StoredRecord]  # an entity's, oldest first
    changed: list[StoredRecord]  # all that is stored of those that were updated or reversed, as it arrived
    unread_ms: int | None  # the time of the newest one that the limit left out


class ExplainedHit(msgspec.Struct):
    hit: StoredHit
    rule: dict[str, Any]  # as it was written
    reason: Reason
    features: list[Explanation]
    note: str | None = None  # why no transactions are listed


async def explain_hit(by: Requester, id: str, limit: int = 1000) -> ExplainedHit:
    """Why a hit fired, and the transactions behind it among each entity's newest `limit` records."""
    if limit < 1:
        raise UsageError(Field("limit", limit), " must be at least 1")
    if hit := await _find_hit(by, id):
        return await _explain(by, hit, min(limit, MAX_RECORDS))
    raise _no_hit(by, id)


async def explain_hits(by: Requester, reference: str) -> list[ExplainedHit]:
    """In full: the hit with this ID, or else this transaction's hits, or else the hit whose ID starts so."""
    hits = []
    with suppress(ValueError):
        hits = [hit async for hit in list_hits(by, HitFilter(id=UUID(reference)))]
    hits = hits or [hit async for hit in list_hits(by, HitFilter(external_id=reference))]
    if not hits and _ID_PREFIX.fullmatch(reference) and (found := await _find_hit(by, reference)):
        hits = [found]
    if not hits:
        raise _no_hit(by, reference)
    explained = [await _explain(by, hit, None) for hit in hits]
    if missing := next((each.hit for each in explained if each.note == _NOT_STORED), None):
        raise NotFound(
            f"transaction {missing.external_id!r} is not stored; run `speculapro-supervisor --role persist`."
            " If its month was dropped, ",
            Action("hits list"),
            " still has the values",
        )
    return explained


async def _find_hit(by: Requester, id_text: str) -> StoredHit | None:
    with suppress(NotFound):
        wanted = await rows.find_id(by.conn, by.workspace.id, "hits", "hit", id_text)
        return await list_hits(by, HitFilter(id=wanted)).first()
    return None


def _no_hit(by: Requester, reference: str) -> NotFound:
    return NotFound(f"{by.workspace.name} has no hit {reference!r}; see ", Action("hits list"))


async def _explain(by: Requester, hit: StoredHit, limit: int | None) -> ExplainedHit:
    rule = await load_version(by.conn, by.workspace, hit.rule, hit.version)
    explained = ExplainedHit(hit, rule.document, reason_for(by.workspace, rule, hit), [])
    features = rule.features_in(by.workspace)
    if not features:
        return explained
    if len(hit.transactions) != 1:  # a feature is read as of one transaction
        explained.note = _NOT_ONE
        return explained
    own = await _own_record(by, hit.transactions[0])
    if own is None:
        explained.note = _NOT_STORED
    histories: dict[str, _History] = {}
    for name, feature in features.items():
        each = _unexplained(by.workspace, explained, name, feature)
        explained.features.append(each)
        if own:
            if feature.entity not in histories:
                sharing = [other for other in features.values() if other.entity == feature.entity]
                histories[feature.entity] = await _history(by, hit, sharing, own, limit)
            _add_transactions(by.workspace, each, feature, own, histories[feature.entity])
    return explained


def _unexplained(workspace: Workspace, explained: ExplainedHit, name: str, feature: Feature) -> Explanation:
    hit = explained.hit
    start_s, end_s = bounds(feature, workspace.timezone, int(hit.occurred_at.timestamp()))
    return Explanation(
        hit=hit.id,
        rule=hit.rule,
        version=hit.version,
        feature=name,
        definition=explained.rule["features"][name],
        window_start=datetime.fromtimestamp(start_s, UTC),
        window_end=datetime.fromtimestamp(end_s, UTC),
        value=hit.features[name],
    )


def _add_transactions(
    workspace: Workspace, explanation: Explanation, feature: Feature, own: StoredRecord, history: _History
) -> None:
    parts = break_down(workspace, feature, own, history.records, history.changed, explanation.value)
    explanation.window_start = datetime.fromtimestamp(parts.start_s, UTC)
    explanation.transactions = [_as_it_stood(workspace, parts.payments, *each) for each in parts.records]
    explanation.undone_transactions = [
        _as_it_stood(workspace, parts.payments, each, each.amount_minor) for each in parts.undone
    ]
    explanation.is_complete = history.unread_ms is None or history.unread_ms // 1000 < parts.start_s
    if explanation.is_complete:
        explanation.recount = parts.recount
        explanation.reconciled = reconciles(feature, explanation.value, parts.recount)
        if not explanation.reconciled:
            explanation.later_transactions = [_shown(workspace, record) for record in parts.later]


async def _select(by: Requester, query: str, params: dict[str, Any]) -> list[StoredRecord]:
    return [
        each async for page in stored_records.select(by.conn, by.workspace, query, params) for each in page
    ]


async def _own_record(by: Requester, hit: HitTransaction) -> StoredRecord | None:
    params = {"external_id": hit.external_id, "direction": hit.direction, "occurred_at": hit.occurred_at}
    update = hit.transaction.get("update", 0)
    found = await _select(
        by, SQL["record"], params | {"customer": hit.transaction["customer"], "update": update}
    )
    if len(found) <= update:
        return None
    counted = Payments(each.record for each in found[:-1]).take(found[-1].record).counted
    if counted is None:
        return None
    return StoredRecord(replace(counted, received_ms=found[-1].record.received_ms), found[-1].place)


async def _history(
    by: Requester, hit: StoredHit, features: list[Feature], own: StoredRecord, limit: int | None
) -> _History:
    """One read for all the features of an entity."""
    if (columns := entity_of(features[0], own.record)) is None:
        return _History([], [], None)
    windows = [bounds(each, by.workspace.timezone, own.record.occurred_ms // 1000) for each in features]
    # The broker's clock may be ahead of the worker's.
    evaluated_at = max(hit.evaluated_at, _received_at(own.record))
    # Records after the window matter only to a late record: they may have moved the entity's clock past it.
    is_late = any(
        first_kept_s(feature, int(evaluated_at.timestamp() + 1) * 1000) > start_s
        for feature, (start_s, _) in zip(features, windows, strict=True)
    )
    params = {
        "start": datetime.fromtimestamp(min(start_s for start_s, _ in windows), UTC),
        "end": _NEVER if is_late else datetime.fromtimestamp(max(end_s for _, end_s in windows), UTC),
        "evaluated_at": evaluated_at,
        "limit": limit and limit + 1,  # one more shows where the rest begin
    }
    query = SQL["entity"].replace("{entity}", " AND ".join(f"{name} = %({name})s" for name in columns))
    newest = await _select(by, query, columns | params | msgspec.structs.asdict(own.place))
    unread_ms = newest.pop().record.occurred_ms if limit and len(newest) > limit else None
    async with by.transaction():
        changed = await find_changed(by.conn, by.workspace, [each.record for each in newest])
    return _History(newest[::-1], changed, unread_ms)


def _received_at(record: Record) -> datetime:
    return stored_records.EPOCH + record.received_ms * stored_records.MILLISECOND


def _as_it_stood(workspace: Workspace, payments: Payments, record: Record, undone_minor: int) -> Transaction:
    shown, payment = _shown(workspace, record), payments.by_identity.get(identity_of(record))
    if undone_minor:
        shown.undone = to_major(undone_minor, workspace.exponent)
        shown.amount -= shown.undone
    if payment and record is payment.money and len(payment.versions) > 1:
        first = payment.versions[0]
        shown.status, shown.first_status = payment.status, first.status
        if first.amount_minor != record.amount_minor:
            shown.first_amount = to_major(first.amount_minor, workspace.exponent)
    return shown


def _shown(workspace: Workspace, record: Record) -> Transaction:
    other = record.counterparty or Counterparty("")
    return Transaction(
        *(
            record.occurred_at,
            record.external_id,
            record.direction,
            record.type,
            record.channel,
            record.status,
        ),
        amount=to_major(record.amount_minor, workspace.exponent),
        original_amount=record.original_amount,
        currency=record.currency,
        customer=record.customer,
        account=record.account,
        counterparty_identifier=other.identifier,
        counterparty_provider=other.provider,
        counterparty_name=other.name,
        device=record.device,
        received_at=_received_at(record),
        counterparty_fingerprint=other.fingerprint,
        reverses=record.reverses,
    )
