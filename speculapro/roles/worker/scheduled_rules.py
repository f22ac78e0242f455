"""A worker's part in scheduled rules: one attempt at a time, and the metrics."""

import asyncio

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.detection import leases
from speculapro.detection.attempt import attempt
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.rules import schedules

_STOP_TIMEOUT_S = 7.0  # for the child to end; a lease that is not released runs out


class ScheduledRules:
    def __init__(self, settings: Settings, metrics: catalogue.Metrics) -> None:
        self._settings = settings
        self._metrics = metrics
        self._attempt: asyncio.Task[None] | None = None

    async def turn(self, conn: Connection) -> None:
        """Starts what is due, unless an attempt is under way. Raises what ended the last one."""
        if self._attempt and self._attempt.done():
            ended, self._attempt = self._attempt, None
            ended.result()
        if not self._attempt and (claims := await leases.claim(conn)):
            self._attempt = asyncio.create_task(self._run(claims))

    async def measure(self, conn: Connection) -> None:
        overdue: dict[str, float] = {}
        failing: dict[str, float] = {}
        for each in await schedules.of_all_workspaces(conn):
            overdue[each.workspace] = max(overdue.get(each.workspace, 0), each.overdue_s)
            failing[each.workspace] = failing.get(each.workspace, 0) + bool(each.error)
        self._metrics.replace(catalogue.OVERDUE, overdue)
        self._metrics.replace(catalogue.FAILING, failing)

    async def stop(self) -> None:
        if self._attempt:
            self._attempt.cancel()
            await asyncio.wait([self._attempt], timeout=_STOP_TIMEOUT_S)

    async def _run(self, claims: list[leases.Claim]) -> None:
        workspace = claims[0].workspace
        for run in await attempt(self._settings, claims):
            self._metrics.add(catalogue.RUNS, 1, workspace, run.rule, run.outcome)
            self._metrics.add(catalogue.HITS, run.hits, workspace)
            if run.seconds is not None:
                self._metrics.observe(catalogue.RUN_TIME, run.seconds)
            about = {"workspace": workspace, "rule": run.rule, "version": run.version}
            if run.error:
                log.warn("worker: a run failed", **about, err=run.error)
            else:
                log.info("worker: ran a rule", **about, outcome=run.outcome, hits=run.hits)
