"""An alert with its hits, gathered under the rule versions that made them; a case with all that it holds."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any
from uuid import UUID, uuid4

import msgspec
from psycopg.rows import kwargs_row

from speculapro.base.errors import UserError
from speculapro.casework import attachments, filings, hits, timeline
from speculapro.casework.alerts import Alert, AlertFilter, find_alert, list_alerts
from speculapro.casework.cases import Case, find_case
from speculapro.casework.hits import HitFilter, StoredHit, list_hits
from speculapro.casework.merge import RuleHits
from speculapro.casework.paths import Path, add_names, path_in
from speculapro.casework.reasons import Reason, reason_for
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules.rule_versions import find_version

SQL = load_queries(__file__)
NEWEST_HITS = 20


class Evidence(msgspec.Struct):
    version: int
    rule: dict[str, Any]  # as it was written
    hit_count: int
    newest: StoredHit
    reason: Reason | None  # for the newest hit; None if this release cannot read the rule
    path: Path | None  # of the newest hit, if the rule has a pattern
    hits: list[StoredHit]  # by the time of their transactions


class AlertInFull(Alert, kw_only=True):
    evidence: list[Evidence] = msgspec.field(name="story")  # in the order that the rules first hit


class CaseInFull(Case, kw_only=True):
    alerts: list[Alert]
    timeline: list[timeline.TimelineEntry]
    attachments: list[attachments.Attachment]
    reports: list[filings.Report]


async def show_alert(by: Requester, id: str | UUID, limit: int = NEWEST_HITS) -> AlertInFull:
    """Every rule version that hit is summed up, but only the newest `limit` hits are listed."""
    async with by.snapshot():
        return await summarise(by, id, limit)


async def summarise(by: Requester, id: str | UUID, limit: int) -> AlertInFull:
    """Call inside a snapshot."""
    alert = await find_alert(by, id)
    listed = (
        (await list_hits(by, HitFilter(alert=alert.id)).page(limit, backwards=True)).items if limit else []
    )
    listed.reverse()
    by_id = {hit.id: hit for hit in sorted(listed, key=lambda hit: hit.occurred_at)}
    [row] = await by.fetch_all(rows.untyped, SQL["rule_hits"], id=alert.id)
    evidence = []
    for each in msgspec.convert(row["rule_hits"], list[RuleHits]):
        version = await find_version(by.conn, by.workspace, each.rule, each.version)
        newest, reason = by_id.get(each.newest) or await hits.find_hit(by, each.newest), None
        with suppress(UserError):
            reason = reason_for(by.workspace, version.load(), newest)
        own = [hit for hit in by_id.values() if (hit.rule, hit.version) == (each.rule, each.version)]
        if path := path_in(version.document, newest):
            await add_names(by, path.parties)
        evidence.append(Evidence(each.version, version.document, each.hits, newest, reason, path, own))
    return AlertInFull(**msgspec.structs.asdict(alert), evidence=evidence)


async def hits_by_rule(by: Requester, alert: UUID, limit: int | None) -> AsyncIterator[StoredHit]:
    """All, or the newest `limit`, in little memory. Each version's come together, in order of time."""
    shape = kwargs_row(hits.shape_in(by.workspace))
    async with by.transaction(), by.conn.cursor(uuid4().hex, row_factory=shape) as cursor:
        cursor.itersize = 1000
        query = SQL["hits_by_rule"].replace("{hits}", hits.SQL["list"].removesuffix(";"))
        await cursor.execute(query, {"workspace": by.workspace.id, "alert": alert, "limit": limit})
        async for hit in cursor:
            yield hit


async def show_case(by: Requester, id: str | UUID) -> CaseInFull:
    async with by.snapshot():
        return await case_in_full(by, id)


async def case_in_full(by: Requester, id: str | UUID) -> CaseInFull:
    """Call inside a snapshot."""
    case = await find_case(by, id)
    return CaseInFull(
        **msgspec.structs.asdict(case),
        alerts=[alert async for alert in list_alerts(by, AlertFilter(case=case.id))],
        timeline=await timeline.read(by, case.id),
        attachments=await attachments.of_case(by, case.id),
        reports=[each async for each in filings.list_reports(by, filings.ReportFilter(case=case.id))],
    )
