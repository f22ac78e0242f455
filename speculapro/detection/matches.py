"""Makes findings of the edges that matched a pattern: their records, their subject and their evidence."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import replace

from speculapro.detection.findings import MAX_TRANSACTIONS, Finding
from speculapro.detection.graph import Columns, Edge, Graph
from speculapro.detection.snapshot import EPOCH, MILLISECOND, Snapshot
from speculapro.records.entities import label_of
from speculapro.records.model import Counterparty, Record
from speculapro.records.money import to_major

Match = tuple[int, list[int]]  # the subject, and the edges


def findings_of(
    snapshot: Snapshot, graph: Graph, shape: str, arrays: Columns, matches: list[Match]
) -> list[Finding]:
    if shape == "cycle":
        matches = _one_of_each_cycle(graph, matches)
    used = np.unique(np.fromiter((edge for _, found in matches for edge in found), np.int64))
    edge_at = dict(zip(used.tolist(), graph.edges_numbered(arrays["number"][used]), strict=True))
    wholes = [(subject, [edge_at[edge] for edge in found]) for subject, found in matches]
    listed = [_listed(shape, *whole) for whole in wholes]
    parties = graph.parties_called({party for edge in edge_at.values() for party in edge[:2]})
    stored = snapshot.records_at(
        {edge.row_for(subject) for (subject, _), edges in zip(wholes, listed, strict=True) for edge in edges}
    )
    twins = snapshot.twins({(edge.out_row, edge.in_row) for edges in listed for edge in edges})

    def total(edges: list[Edge]) -> float:
        return float(to_major(sum(int(edge.amount) for edge in edges), snapshot.workspace.exponent))

    findings = []
    for (subject, whole), edges in zip(wholes, listed, strict=True):
        records = [_as_followed(stored[edge.row_for(subject)], edge, parties) for edge in edges]
        kind, ref = parties[subject]
        named = (each for each in records if each.counterparty and each.counterparty.fingerprint == ref)
        findings.append(
            Finding(
                subject_type=kind,
                subject=ref,
                subject_name=ref if kind == "customer" else label_of(kind, next(named)),
                records=records,
                evidence=_evidence(shape, subject, whole, total),
                at=max(map(attrgetter("occurred_at"), records)),
                is_cycle=shape == "cycle",
                twins={
                    record.external_id: twins[row]
                    for record, edge in zip(records, edges, strict=True)
                    if (row := edge.row_for(subject)) in twins
                },
            )
        )
    findings.sort(
        key=lambda each: (each.at, each.records[0].occurred_ms, [r.external_id for r in each.records])
    )
    return findings


def _one_of_each_cycle(graph: Graph, matches: list[Match]) -> list[Match]:
    """Payments of one instant make a cycle from each of their payers, and the first customer's stands."""
    names = graph.parties_called({subject for subject, _ in matches})
    ranks = {party: (kind != "customer", ref) for party, (kind, ref) in names.items()}
    by_name = sorted(matches, key=lambda match: ranks[match[0]], reverse=True)
    return list({frozenset(match[1]): match for match in by_name}.values())


def _listed(shape: str, subject: int, edges: list[Edge]) -> list[Edge]:
    """In order of time. Of too many, the latest of the subject's own payments and of the others."""
    if shape in ("cycle", "chain"):
        return edges
    own, others = [e for e in edges if e.payer == subject], [e for e in edges if e.payer != subject]
    first, second = (others, own) if shape == "gather_scatter" else (own, others)
    by_time, half = attrgetter("ms"), MAX_TRANSACTIONS // 2
    room = [max(half, MAX_TRANSACTIONS - len(side)) for side in (second, first)]
    latest = [sorted(side, key=by_time)[-most:] for side, most in zip((first, second), room, strict=True)]
    return sorted(latest[0] + latest[1], key=by_time)


def _as_followed(record: Record, edge: Edge, parties: dict[int, tuple[str, str]]) -> Record:
    """With the other side's customer, and the time and amount that were compared."""
    kind, ref = parties[edge.payee if record.direction == "out" else edge.payer]
    other = record.counterparty or Counterparty("")
    return replace(
        record,
        counterparty=replace(other, customer=ref) if kind == "customer" else other,
        amount_minor=int(edge.amount),
        occurred_ms=edge.ms,
        occurred_at=EPOCH + edge.ms * MILLISECOND,
    )


def _evidence(
    shape: str, subject: int, edges: list[Edge], total: Callable[[list[Edge]], float]
) -> dict[str, Any]:
    times = [edge.ms for edge in edges]
    evidence = {
        "pattern": shape,
        "payments": len(edges),
        "hours": round((max(times) - min(times)) / 3.6e6, 2),
    }
    if shape in ("cycle", "chain"):
        return evidence | {"first_amount": total(edges[:1]), "last_amount": total(edges[-1:])}
    own, others = [e for e in edges if e.payer == subject], [e for e in edges if e.payer != subject]
    amounts = {"gathered": total(others), "scattered": total(own)}
    payers, payees = len({edge.payer for edge in others}), len({edge.payee for edge in own})
    parties = {"payers": payers, "payees": payees} if shape == "gather_scatter" else {"middles": payees}
    return evidence | parties | amounts
