"""Lists the stored transactions behind each feature of a hit."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import msgspec
from msgspec.structs import replace

from speculapro.base.errors import Action, Field, NotFound, UsageError
from speculapro.casework.hits import HitFilter, HitTransaction, StoredHit, list_hits
from speculapro.casework.reasons import Reason, reason_for
from speculapro.features.definitions import Feature
from speculapro.features.expressions import key_of
from speculapro.features.windows import bounds
from speculapro.operations.explain_feature import History, break_down, reconciles
from speculapro.operations.explain_finding import ExplainedFinding, explain_finding
from speculapro.operations.explain_history import read_history, received_at
from speculapro.records.hit import Value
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

SQL = load_queries(__file__)
MAX_RECORDS = 10_000
_ID_PREFIX = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]){0,23}-?", re.IGNORECASE)
_NOT_STORED = "This hit's transaction is not stored yet, or no longer is, so no transactions can be listed."
_NOT_ONE = "This hit is not about a single transaction, so its figures cannot be recounted."


class Counted(Transaction):
    of: str | None = ""  # what the feature's `of` gave for it; None if that failed


class Explanation(msgspec.Struct):
    hit: UUID
    rule: str
    version: int
    feature: str
    definition: dict[str, Any]
    window_start: datetime
    window_end: datetime
    value: Value  # as the rule read it
    recount: Value | None = None  # from `transactions`, if they are complete
    reconciled: bool | None = None  # None without a recount
    transactions: list[Counted] = []  # oldest first
    later_transactions: list[Counted] = []  # candidates for the difference, if there is one
    undone_transactions: list[Counted] = []  # that a net feature leaves out whole
    is_complete: bool = False  # every stored record of the window was read
    by: list[str] = []  # what each part of the feature's `by` gives for the hit's transaction


class ExplainedHit(msgspec.Struct):
    hit: StoredHit
    rule: dict[str, Any]  # as it was written
    reason: Reason
    features: list[Explanation]
    note: str | None = None  # why no transactions are listed
    finding: ExplainedFinding | None = None  # if the rule is scheduled


async def explain_hit(by: Requester, id: str, limit: int = 1000) -> ExplainedHit:
    """Why a hit fired, and the transactions behind it among each entity's newest `limit` records."""
    if limit < 1:
        raise UsageError(Field("limit", limit), " must be at least 1")
    if hit := await _find_hit(by, id):
        return await explain_stored(by, hit, min(limit, MAX_RECORDS))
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
    explained = [await explain_stored(by, hit, None) for hit in hits]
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


async def explain_stored(by: Requester, hit: StoredHit, limit: int | None) -> ExplainedHit:
    rule = await load_version(by.conn, by.workspace, hit.rule, hit.version)
    explained = ExplainedHit(hit, rule.document, reason_for(by.workspace, rule, hit), [])
    if rule.schedule:
        explained.finding = await explain_finding(by, explained.rule, hit, explained.reason.sentence)
    features = rule.features_in(by.workspace)
    if not features:
        return explained
    if len(hit.transactions) != 1:  # a feature is read as of one transaction
        explained.note = _NOT_ONE
        return explained
    own = await _own_record(by, hit.transactions[0])
    if own is None:
        explained.note = _NOT_STORED
    histories: dict[object, History] = {}
    for name, feature in features.items():
        each = _unexplained(by.workspace, explained, name, feature)
        explained.features.append(each)
        if own:
            if (entity := _entity_of(feature)) not in histories:
                sharing = [other for other in features.values() if _entity_of(other) == entity]
                histories[entity] = await read_history(by, sharing, own, hit.evaluated_at, limit)
            _add_transactions(by.workspace, each, feature, own, histories[entity])
    return explained


def _entity_of(feature: Feature) -> tuple[str, ...]:
    return feature.entity, *(part.text for part in feature.by)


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
    workspace: Workspace, explanation: Explanation, feature: Feature, own: StoredRecord, history: History
) -> None:
    def listed(record: Record, undone_minor: int = 0) -> Counted:
        shown = _as_it_stood(workspace, parts.payments, record, undone_minor)
        shown.of = key_of(feature.value_of(record, history.parties)) if "of" in explanation.definition else ""
        return shown

    parts = break_down(workspace, feature, own, history, explanation.value)
    explanation.by = [key_of(part.value(own.record, history.parties)) or "" for part in feature.by]
    explanation.window_start = datetime.fromtimestamp(parts.start_s, UTC)
    explanation.transactions = [listed(*each) for each in parts.records]
    explanation.undone_transactions = [listed(each, each.amount_minor) for each in parts.undone]
    # A full list needs nothing older than its own oldest record.
    is_full = len(parts.records) == feature.limit
    needed_ms = parts.records[0][0].occurred_ms if is_full else parts.start_s * 1000
    explanation.is_complete = history.unread_ms is None or history.unread_ms < needed_ms
    if explanation.is_complete:
        explanation.recount = parts.recount
        explanation.reconciled = reconciles(feature, explanation.value, parts.recount)
        if not explanation.reconciled:
            explanation.later_transactions = list(map(listed, parts.later))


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


def _as_it_stood(workspace: Workspace, payments: Payments, record: Record, undone_minor: int) -> Counted:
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


def _shown(workspace: Workspace, record: Record) -> Counted:
    other = record.counterparty or Counterparty("")
    return Counted(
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
        received_at=received_at(record),
        counterparty_fingerprint=other.fingerprint,
        reverses=record.reverses,
    )
