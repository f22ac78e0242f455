"""Makes findings of the rows that a rule's SQL gives."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from operator import attrgetter

from speculapro.detection.findings import MAX_TRANSACTIONS, Finding, Searched
from speculapro.detection.snapshot import Snapshot
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.model import Record
from speculapro.records.wallets import reference_in
from speculapro.rules.definition import Rule
from speculapro.rules.query import Limits, Query, Row, RuleFailed, run_query


def ask(snapshot: Snapshot, rule: Rule, moments: list[datetime], limits: Limits) -> Iterator[Searched]:
    """What it finds at each moment. Raises RuleFailed."""
    assert rule.schedule
    query = Query(
        sql=rule.schedule.sql,
        params=rule.params,
        moments=moments,
        database=str(snapshot.file()),
        lookback=rule.schedule.lookback,
        statuses=rule.statuses,
        timezone=snapshot.workspace.timezone,
        exponent=snapshot.workspace.exponent,
        limits=limits,
    )
    # Overlapping lookbacks give the same rows again and again.
    before: set[object] = set()
    for at, rows in enumerate(run_query(query)):
        keyed = {(row.subject_type, row.subject, row.key, *row.external_ids): row for row in reversed(rows)}
        fresh = [row for key, row in reversed(keyed.items()) if key not in before]
        before = set(keyed)
        yield _searched(snapshot, fresh, moments[at])


def _searched(snapshot: Snapshot, rows: list[Row], moment: datetime) -> Searched:
    by_id = defaultdict(list)
    for record in snapshot.records_called({each for row in rows for each in row.external_ids}):
        by_id[record.external_id].append(record)
    searched = Searched()
    for row, (kind, ref, name) in zip(rows, _subjects(snapshot, rows), strict=True):
        if unknown := set(row.external_ids) - by_id.keys():
            raise RuleFailed(f"external_ids holds {min(unknown)[:100]!r}, which is no record's external_id")
        records = [_side_of(ref, by_id[each]) for each in set(row.external_ids)]
        records.sort(key=attrgetter("occurred_ms", "external_id"))
        if len(records) > MAX_TRANSACTIONS:
            searched.cut_short = [f"a hit lists only the latest {MAX_TRANSACTIONS:,} of its payments"]
        searched.findings.append(
            Finding(
                subject_type=kind,
                subject=ref,
                subject_name=name,
                records=records[-MAX_TRANSACTIONS:],
                evidence=row.evidence,
                at=records[-1].occurred_at if records else moment,
                key=row.key,
            )
        )
    searched.findings.sort(key=attrgetter("at", "subject"))
    return searched


def _subjects(snapshot: Snapshot, rows: list[Row]) -> Iterator[tuple[str, str, str]]:
    """Each one's kind, reference and name. A wallet has one alert, whichever part it plays."""
    workspace = snapshot.workspace
    refs = {kind: {row.subject for row in rows if row.subject_type == kind} for kind in PARTY_KINDS}
    outside = snapshot.counterparties(refs["counterparty"]) if refs["counterparty"] else {}
    owners = snapshot.owners_of(refs["account"]) if refs["account"] and workspace.wallets else {}
    for row in rows:
        if row.subject_type != "counterparty":
            ref = reference_in(workspace, row.subject)
            ref = owners.get(ref, ref) if row.subject_type == "account" else ref
            yield "customer" if workspace.wallets else row.subject_type, ref, ref
        elif (other := outside.get(row.subject)) is None:
            raise RuleFailed(f"no counterparty is {row.subject!r}; select the column counterparty as subject")
        elif workspace.wallets and other.customer:
            yield "customer", other.customer, other.customer
        else:
            yield "counterparty", other.fingerprint, other.identifier or other.name


def _side_of(subject: str, sides: list[Record]) -> Record:
    """One record stands for a transfer: the subject's own, or else the payer's."""
    return max(sides, key=lambda each: (subject in (each.customer, each.account), each.direction))
