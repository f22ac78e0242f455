"""A worker's part in screening customers: one workspace at a time, each in its turn."""

import asyncio
import time

from speculapro.base.child import run_child
from speculapro.base.errors import Unavailable
from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.screening import pending

_LOOK_EVERY_S = 1.0
_PAUSE_S = 5.0  # after a turn that failed, or that another worker had taken
_TIMEOUT_S = 1800  # a turn ends by itself; this is for a child that hangs
_STOP_TIMEOUT_S = 7.0


class CustomerScreening:
    def __init__(self, settings: Settings, metrics: catalogue.Metrics) -> None:
        self._settings = settings
        self._metrics = metrics
        self._turn: asyncio.Task[None] | None = None
        self._look_at = 0.0
        self._next_turns: dict[str, float] = {}

    async def turn(self, conn: Connection) -> None:
        if self._turn and self._turn.done():
            ended, self._turn = self._turn, None
            ended.result()
        if self._turn or (now := time.monotonic()) < self._look_at:
            return
        self._look_at = now + _LOOK_EVERY_S
        due = {
            each.workspace: self._next_turns.get(each.workspace, 0) for each in await pending.waiting(conn)
        }
        if due and due[workspace := min(due, key=due.__getitem__)] <= now:
            self._turn = asyncio.create_task(self._run(workspace))

    async def measure(self, conn: Connection) -> None:
        waiting = await pending.waiting(conn)
        self._metrics.replace(catalogue.SCREENING_AGE, {each.workspace: each.age_s for each in waiting})

    async def stop(self) -> None:
        if self._turn:
            self._turn.cancel()
            await asyncio.wait([self._turn], timeout=_STOP_TIMEOUT_S)

    async def _run(self, workspace: str) -> None:
        order, hits = {"db_url": self._settings.db_system_url, "workspace": workspace}, None
        try:
            reply = await run_child("speculapro.detection.screening", order, _TIMEOUT_S)
        except Unavailable as error:
            log.warn("worker: screening failed", workspace=workspace, err=error)
        else:
            hits = None if reply == b"null" else int(reply)
        if hits is not None:
            self._metrics.add(catalogue.HITS, hits, workspace)
            log.info("worker: screened customers", workspace=workspace, hits=hits)
        self._next_turns[workspace] = time.monotonic() + _PAUSE_S * (hits is None)
