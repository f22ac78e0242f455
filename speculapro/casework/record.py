"""Writes a batch's hits and merges the new ones into alerts and cases."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

import msgspec

from speculapro.casework import cases
from speculapro.casework.merge import Identity, OpenAlert, OpenCase, escalate, extend
from speculapro.casework.subjects import Subject, lock_subjects
from speculapro.records.entities import label_of
from speculapro.records.hit import Hit
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries

SQL = load_queries(__file__)


class Recorded(msgspec.Struct, frozen=True):
    hits: int = 0  # that were not recorded before
    alerts: int = 0  # opened


class _Target(msgspec.Struct):
    """Where a subject's hits go."""

    alert: OpenAlert = msgspec.field(default_factory=lambda: OpenAlert(uuid4()))
    case: OpenCase | None = None


_decode_targets = msgspec.json.Decoder(list[_Target]).decode


async def record_hits(conn: Connection, workspace: Workspace, hits: Sequence[Hit]) -> Recorded:
    """Call inside a transaction, for one workspace after another in the order of their IDs."""
    if not hits:
        return Recorded()
    hits = _first_of_each(hits)
    subjects = list({(hit.subject_type, hit.subject) for hit in hits if hit.raises_alert})
    await lock_subjects(conn, workspace, subjects)
    [(now, found)] = await _run(conn, workspace, "targets", subjects=as_json(subjects))
    targets = dict(zip(subjects, _decode_targets(found or "[]"), strict=True))

    written = as_json([_hit_row(position, hit, targets) for position, hit in enumerate(hits)])
    was_counted: dict[UUID, bool] = dict(await _run(conn, workspace, "insert_hits", hits=written, now=now))
    new_hits: dict[Subject, list[Hit]] = defaultdict(list)
    counted: dict[Subject, set[Identity]] = defaultdict(set)
    for hit in hits:
        if hit.id in was_counted and hit.raises_alert:
            new_hits[hit.subject_type, hit.subject].append(hit)
            if was_counted[hit.id]:
                counted[hit.subject_type, hit.subject].add((hit.record.external_id, hit.record.direction))

    if new_hits:
        alerts = [_alert_row(targets[subject], new, counted[subject]) for subject, new in new_hits.items()]
        await _run(conn, workspace, "store_alerts", alerts=as_json(alerts), now=now)
        await _update_cases(
            conn, workspace, [(targets[subject], new) for subject, new in new_hits.items()], now
        )
    return Recorded(len(was_counted), sum(not targets[subject].alert.hit_count for subject in new_hits))


def _first_of_each(hits: Sequence[Hit]) -> list[Hit]:
    first: dict[UUID, Hit] = {}
    for hit in hits:
        first.setdefault(hit.id, hit)
    return list(first.values())


async def _run(conn: Connection, workspace: Workspace, name: str, **params: object) -> list[Any]:
    # Planned each time: a plan made while the tables were small would scan them for every hit.
    cursor = await conn.execute(SQL[name], {"workspace": workspace.id, **params}, prepare=False)
    return await cursor.fetchall() if cursor.description else []


async def _update_cases(
    conn: Connection, workspace: Workspace, changes: list[tuple[_Target, list[Hit]]], now: datetime
) -> None:
    in_cases = [(target.case, target.alert, hits) for target, hits in changes if target.case]
    sla_hours = await cases.sla_hours(conn, workspace) if in_cases else {}
    for case, alert, hits in in_cases:
        escalated = escalate(case, hits, sla_hours, now)
        if escalated != case or not alert.hit_count:
            await cases.link_alert(conn, workspace, case, escalated, alert.id, is_new=not alert.hit_count)


def _hit_row(position: int, hit: Hit, targets: dict[Subject, _Target]) -> dict[str, object]:
    record = hit.record
    return {
        "id": hit.id,
        "position": position,
        "external_id": record.external_id,
        "direction": record.direction,
        "occurred_at": record.occurred_at,
        "rule_id": hit.rule,
        "version": hit.version,
        "severity": hit.severity,
        "action": hit.action,
        "score": hit.score,
        "shadow": hit.shadow,
        "subject_type": hit.subject_type,
        "subject": hit.subject,
        "subject_name": label_of(hit.subject_type, hit.record),
        "suppression_id": hit.suppression,
        "alert_id": targets[hit.subject_type, hit.subject].alert.id if hit.raises_alert else None,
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
        },
        "features": hit.features,
        "inputs": _storable(hit.inputs),
        "inexact": hit.inexact,
    }


def _storable(inputs: dict[str, Any]) -> msgspec.Raw:
    """PostgreSQL refuses NUL. Records never hold one, but a rule's own text can make one."""
    text = msgspec.json.encode(inputs)
    if b"\\u0000" in text:
        text = b"\\\\".join(part.replace(b"\\u0000", b"\\ufffd") for part in text.split(b"\\\\"))
    return msgspec.Raw(text)


def _alert_row(target: _Target, hits: list[Hit], counted: set[Identity]) -> dict[str, object]:
    return {
        **msgspec.structs.asdict(extend(target.alert, hits, counted)),
        "subject_type": hits[0].subject_type,
        "subject": hits[0].subject,
        "subject_name": label_of(hits[0].subject_type, hits[0].record),
        "case_id": target.case.id if target.case else None,
    }
