"""Writes a batch's hits and merges the new ones into alerts and cases."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

import msgspec

from speculapro.casework import policy, timeline
from speculapro.casework.merge import Exposure, OpenAlert, OpenCase, escalate, extend, same_payment
from speculapro.casework.subjects import Subject, lock_subjects
from speculapro.records.hit import Hit
from speculapro.records.identity import Identity, identity_of
from speculapro.records.model import Record, Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


class Recorded(msgspec.Struct, frozen=True):
    hits: int = 0  # that were not recorded before
    alerts: int = 0  # opened


class _Target(msgspec.Struct):
    """Where a subject's hits go."""

    alert: OpenAlert = msgspec.field(default_factory=lambda: OpenAlert(uuid4()))
    case: OpenCase | None = None
    # Those of the hits' transactions that are in the alert's exposure, and at what amounts.
    counted: list[tuple[Identity, int]] = []


_decode_targets = msgspec.json.Decoder(list[_Target]).decode


async def record_hits(conn: Connection, workspace: Workspace, hits: Sequence[Hit]) -> Recorded:
    """Call inside a transaction, for one workspace after another in the order of their IDs."""
    if not hits:
        return Recorded()
    by, hits = Requester(conn, workspace), _first_of_each(hits)
    alerting = _by_subject(hits)
    await lock_subjects(by, alerting)
    wanted = [(*subject, _payments_in(own, workspace)) for subject, own in alerting.items()]
    [(now, found)] = await _run(by, "targets", subjects=as_json(wanted))
    targets = dict(zip(alerting, _decode_targets(found or "[]"), strict=True))

    written = as_json([_hit_row(position, hit, targets) for position, hit in enumerate(hits)])
    added = {hit_id for (hit_id,) in await _run(by, "insert_hits", hits=written, now=now)}
    hits = [hit for hit in hits if hit.id in added]
    if several := [row for hit in hits if len(hit.records) > 1 for row in _transaction_rows(hit, targets)]:
        await _run(by, "insert_transactions", transactions=as_json(several))

    changes = [(targets[subject], new) for subject, new in _by_subject(hits).items()]
    if changes:
        await _run(
            by, "store_alerts", alerts=as_json([_alert_row(workspace, *each) for each in changes]), now=now
        )
        await _update_cases(by, changes, now)
    return Recorded(len(hits), sum(not target.alert.hit_count for target, _ in changes))


def _payments_in(hits: list[Hit], workspace: Workspace) -> set[Identity]:
    own = (identity_of(record) for hit in hits for record in hit.records)
    return {each for identity in own for each in same_payment(identity, workspace.wallets)}


def _first_of_each(hits: Sequence[Hit]) -> list[Hit]:
    first: dict[UUID, Hit] = {}
    for hit in hits:
        first.setdefault(hit.id, hit)
    return list(first.values())


def _by_subject(hits: Iterable[Hit]) -> dict[Subject, list[Hit]]:
    """Those that raise alerts."""
    grouped = defaultdict(list)
    for hit in hits:
        if hit.raises_alert:
            grouped[hit.subject_type, hit.subject].append(hit)
    return grouped


async def _run(by: Requester, name: str, **params: object) -> list[Any]:
    # Planned each time: a plan made while the tables were small would scan them for every hit.
    cursor = await by.conn.execute(SQL[name], {"workspace": by.workspace.id, **params}, prepare=False)
    return await cursor.fetchall() if cursor.description else []


async def _update_cases(by: Requester, changes: list[tuple[_Target, list[Hit]]], now: datetime) -> None:
    """New hits revise a case even if its priority stays."""
    if not (in_cases := [(target.case, target.alert, hits) for target, hits in changes if target.case]):
        return
    sla_hours = (await policy.show_policy(by)).sla_hours
    revised = [escalate(case, hits, sla_hours, now) for case, _, hits in in_cases]
    await _run(by, "store_cases", cases=as_json(revised))
    for (before, alert, _), after in zip(in_cases, revised, strict=True):
        if after != before or not alert.hit_count:
            old, new = (
                {"priority": case.priority, "sla_due_at": case.sla_due_at} for case in (before, after)
            )
            details = {"alert": alert.id, "new_alert": not alert.hit_count, **new}
            await timeline.add(by, after.id, "alert_linked", details)
            await audit.record(by, "case.link_alert", after.id, old, details)


def _alert_id(hit: Hit, targets: dict[Subject, _Target]) -> UUID | None:
    return targets[hit.subject_type, hit.subject].alert.id if hit.raises_alert else None


def _hit_row(position: int, hit: Hit, targets: dict[Subject, _Target]) -> dict[str, object]:
    return {
        **(_transaction(hit.records[0]) if len(hit.records) == 1 else {}),
        "id": hit.id,
        "position": position,
        "occurred_at": hit.occurred_at,
        "rule_id": hit.rule,
        "version": hit.version,
        "severity": hit.severity,
        "action": hit.action,
        "score": hit.score,
        "shadow": hit.shadow,
        "subject_type": hit.subject_type,
        "subject": hit.subject,
        "subject_name": hit.subject_name,
        "suppression_id": hit.suppression,
        "alert_id": _alert_id(hit, targets),
        "amount_minor": sum(record.amount_minor for record in hit.records),
        "features": hit.features,
        "inputs": _storable(hit.inputs),
        "inexact": hit.inexact,
    }


def _transaction_rows(hit: Hit, targets: dict[Subject, _Target]) -> Iterable[dict[str, object]]:
    owners = {"hit_id": hit.id, "alert_id": _alert_id(hit, targets)}
    return (_transaction(record) | owners | {"position": n} for n, record in enumerate(hit.records))


def _transaction(record: Record) -> dict[str, object]:
    return {
        "external_id": record.external_id,
        "direction": record.direction,
        "occurred_at": record.occurred_at,
        "amount_minor": record.amount_minor,
        "transaction": {
            "customer": record.customer,
            "account": record.account,
            "type": record.type,
            "channel": record.channel,
            "status": record.status,
            "original_amount": record.original_amount,
            "currency": record.currency,
            "counterparty": record.counterparty,
            "device": record.device,
            **({"update": record.update} if record.update else {}),
        },
    }


def _storable(inputs: dict[str, Any]) -> msgspec.Raw:
    """PostgreSQL refuses NUL. Records never hold one, but a rule's own text can make one."""
    text = msgspec.json.encode(inputs)
    if b"\\u0000" in text:
        text = b"\\\\".join(part.replace(b"\\u0000", b"\\ufffd") for part in text.split(b"\\\\"))
    return msgspec.Raw(text)


def _alert_row(workspace: Workspace, target: _Target, hits: list[Hit]) -> dict[str, object]:
    return {
        **msgspec.structs.asdict(extend(target.alert, hits, Exposure(workspace.wallets, target.counted))),
        "subject_type": hits[0].subject_type,
        "subject": hits[0].subject,
        "subject_name": hits[0].subject_name,
        "case_id": target.case.id if target.case else None,
        "assignee": target.case.assignee if target.case else None,
    }
