"""Records hits without waiting long for an alert that someone has locked."""

import time
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from uuid import UUID

from psycopg.errors import LockNotAvailable

from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.casework.deferred import defer_hits
from speculapro.casework.record import record_hits
from speculapro.engine.evaluator import RuleError
from speculapro.records.hit import Hit
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection

_PATIENT_WAIT = "1s"  # longer than another worker's commit
_BRIEF_WAIT = "50ms"
_SEARCH_S = 2.0  # for finding out which subjects are the locked ones
_RETRY_S = 2.0


class HitRecorder:
    """Within one transaction. Call `count` once that has committed."""

    def __init__(self, conn: Connection, locked: dict[tuple[UUID, str, str], float]) -> None:
        """`locked` remembers from one transaction to the next until when a subject is not worth trying."""
        self._conn = conn
        self._locked = locked
        self._give_up_at = time.monotonic() + _SEARCH_S
        self._counts: list[tuple[str, int, int]] = []

    async def add(self, workspace: Workspace, hits: Sequence[Hit], since: datetime | None = None) -> None:
        """Hits that cannot be recorded now are deferred. `since` is when they first were."""
        now = time.monotonic()
        for subject in [subject for subject, until in self._locked.items() if until <= now]:
            del self._locked[subject]
        waiting = (
            [hit for hit in hits if (workspace.id, *_subject(hit)) in self._locked] if self._locked else []
        )
        free = (
            [hit for hit in hits if (workspace.id, *_subject(hit)) not in self._locked] if waiting else hits
        )
        if waiting := waiting + await self._record(workspace, free, _BRIEF_WAIT if since else _PATIENT_WAIT):
            await defer_hits(self._conn, workspace, waiting, since, _RETRY_S)

    def count(self, metrics: catalogue.Metrics) -> None:
        for name, hits, alerts in self._counts:
            metrics.add(catalogue.HITS, hits, name)
            metrics.add(catalogue.ALERTS, alerts, name)

    async def _record(self, workspace: Workspace, hits: Sequence[Hit], wait: str) -> list[Hit]:
        """Returns those that are left."""
        if not hits:
            self._counts.append((workspace.name, 0, 0))
            return []
        try:
            async with self._conn.transaction():
                await self._conn.execute("SELECT set_config('lock_timeout', %s, true)", [wait])
                recorded = await record_hits(self._conn, workspace, hits)
        except LockNotAvailable:
            groups = [list(group) for _, group in groupby(sorted(hits, key=_subject), _subject)]
        else:
            self._counts.append((workspace.name, recorded.hits, recorded.alerts))
            return []
        if len(groups) == 1:
            self._locked[workspace.id, *_subject(hits[0])] = time.monotonic() + _RETRY_S
        if len(groups) == 1 or time.monotonic() > self._give_up_at:
            return list(hits)
        left: list[Hit] = []
        for half in (groups[: len(groups) // 2], groups[len(groups) // 2 :]):
            left += await self._record(workspace, [hit for group in half for hit in group], _BRIEF_WAIT)
        return left


def _subject(hit: Hit) -> tuple[str, str]:
    return hit.subject_type, hit.subject


def count_errors(
    metrics: catalogue.Metrics, throttle: log.Throttle, name: str, errors: Sequence[RuleError]
) -> None:
    for error in errors:
        metrics.add(catalogue.RULE_ERRORS, error.count, name, error.rule)
        if throttle.allows((name, error.rule)):
            log.warn("stream: rule error", tenant=name, rule=error.rule, err=error.message, count=error.count)
