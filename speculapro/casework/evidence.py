"""An alert with its hits, gathered under the rule versions that made them."""

from typing import Any
from uuid import UUID

import msgspec

from speculapro.casework.alerts import Alert, find_alert
from speculapro.casework.hits import HitFilter, StoredHit, list_hits
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules.rule_versions import find_version


class Evidence(msgspec.Struct):
    version: int
    rule: dict[str, Any]  # as it was written
    hits: list[StoredHit]  # by the time of their transactions


class AlertInFull(Alert, kw_only=True):
    evidence: list[Evidence] = msgspec.field(name="story")  # in the order that the rules first hit


async def show_alert(by: Requester, id_text: str | UUID, limit: int | None = None) -> AlertInFull:
    """`limit` keeps the newest hits."""
    async with by.snapshot():
        alert = await find_alert(by, id_text)
        hits = [hit async for hit in list_hits(by, HitFilter(alert=alert.id)).last(limit)]
    evidence: dict[tuple[str, int], Evidence] = {}
    for hit in sorted(hits, key=lambda hit: hit.occurred_at):
        key = hit.rule, hit.version
        if key not in evidence:
            version = await find_version(by.conn, by.workspace, *key)
            evidence[key] = Evidence(hit.version, version.document, [])
        evidence[key].hits.append(hit)
    return AlertInFull(**msgspec.structs.asdict(alert), evidence=list(evidence.values()))
