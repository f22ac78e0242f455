"""Lists the stored transactions behind each feature of a hit."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from speculapro.base.errors import Action, NotFound
from speculapro.casework.hits import HitFilter, HitTransaction, StoredHit, list_hits
from speculapro.features.definitions import Feature
from speculapro.features.windows import bounds
from speculapro.operations.explain_feature import break_down, entity_of, reconciles
from speculapro.records.model import Counterparty, Record, Workspace
from speculapro.records.money import to_major
from speculapro.rules.definition import Rule
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import stored_records
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules.rule_versions import load_version
from speculapro.workspace.stored_records import StoredRecord

SQL = load_queries(__file__)


class Transaction(msgspec.Struct):
    occurred_at: datetime
    external_id: str
    direction: str
    type: str
    channel: str
    status: str
    amount: Decimal  # in the base currency
    original_amount: Decimal
    currency: str
    customer: str
    account: str
    counterparty_identifier: str
    counterparty_provider: str
    counterparty_name: str
    device: str
    received_at: datetime


class Explanation(msgspec.Struct):
    hit: UUID
    rule: str
    version: int
    feature: str
    definition: dict[str, Any]
    window_start: datetime
    window_end: datetime
    value: int | float  # as the rule read it
    recount: int | float  # from `transactions`
    reconciled: bool
    transactions: list[Transaction]
    later_transactions: list[Transaction]  # candidates for the difference, if there is one


class ExplainedHit(msgspec.Struct):
    hit: StoredHit
    rule: Rule
    features: list[Explanation]


async def explain_hits(by: Requester, reference: str) -> list[ExplainedHit]:
    """The hit with this ID, or else the hits of the transaction with this external ID."""
    searches = [HitFilter(external_id=reference)]
    with suppress(ValueError):
        searches.insert(0, HitFilter(id=UUID(reference)))
    for search in searches:
        if hits := [hit async for hit in list_hits(by, search)]:
            return [await _explain(by, hit) for hit in hits]
    raise NotFound(f"{by.workspace.name} has no hit {reference!r}; see ", Action("hits list"))


async def _explain(by: Requester, hit: StoredHit) -> ExplainedHit:
    rule = await load_version(by.conn, by.workspace, hit.rule, hit.version)
    features = rule.features_in(by.workspace)
    if not features or len(hit.transactions) != 1:  # a feature is read as of one transaction
        return ExplainedHit(hit, rule, [])
    own = await _own_record(by, hit.transactions[0])
    explanations = []
    for name, feature in features.items():
        entity = await _entity(by, hit, feature, own)
        parts = break_down(by.workspace, feature, own, entity, hit.features[name])
        reconciled = reconciles(feature, hit.features[name], parts.recount)
        explanations.append(
            Explanation(
                hit=hit.id,
                rule=hit.rule,
                version=hit.version,
                feature=name,
                definition=rule.document["features"][name],
                window_start=datetime.fromtimestamp(parts.start_s, UTC),
                window_end=datetime.fromtimestamp(parts.end_s, UTC),
                value=hit.features[name],
                recount=parts.recount,
                reconciled=reconciled,
                transactions=[_shown(by.workspace, record) for record in parts.records],
                later_transactions=[] if reconciled else [_shown(by.workspace, each) for each in parts.later],
            )
        )
    return ExplainedHit(hit, rule, explanations)


async def _select(by: Requester, query: str, params: dict[str, Any]) -> list[StoredRecord]:
    return [
        each async for page in stored_records.select(by.conn, by.workspace, query, params) for each in page
    ]


async def _own_record(by: Requester, hit: HitTransaction) -> StoredRecord:
    params = {"external_id": hit.external_id, "direction": hit.direction, "occurred_at": hit.occurred_at}
    if found := await _select(by, SQL["record"], params | {"customer": hit.transaction["customer"]}):
        return found[0]
    raise NotFound(
        f"transaction {hit.external_id!r} is not stored; run `speculapro-supervisor --role persist`."
        " If its month was dropped, ",
        Action("hits list"),
        " still has the values",
    )


async def _entity(by: Requester, hit: StoredHit, feature: Feature, own: StoredRecord) -> list[StoredRecord]:
    if (columns := entity_of(feature, own.record)) is None:
        return []
    start_s, _ = bounds(feature, by.workspace.timezone, own.record.occurred_ms // 1000)
    # The broker's clock may be ahead of the worker's.
    evaluated_at = max(hit.evaluated_at, _received_at(own.record))
    params = {"start": datetime.fromtimestamp(start_s, UTC), "evaluated_at": evaluated_at}
    place = msgspec.structs.asdict(own.place)
    query = SQL["entity"].replace("{entity}", " AND ".join(f"{name} = %({name})s" for name in columns))
    return await _select(by, query, columns | params | place)


def _received_at(record: Record) -> datetime:
    return stored_records.EPOCH + record.received_ms * stored_records.MILLISECOND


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
    )
