"""Work that a child does for one workspace at a time, each in its turn."""

import asyncio
import time
from abc import ABC, abstractmethod

from speculapro.base.child import run_child
from speculapro.base.errors import Unavailable
from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.screening.pending import Waiting

_LOOK_EVERY_S = 1.0
_STOP_TIMEOUT_S = 7.0


class Turns(ABC):
    name: str  # for the log
    module: str  # the child's, which answers null if another worker has the workspace in hand
    age: catalogue.Metric
    pause_s: float  # after a turn that failed, or that another worker had taken
    timeout_s: float  # a turn ends by itself; this is for a child that hangs

    def __init__(self, settings: Settings, metrics: catalogue.Metrics) -> None:
        self.settings = settings
        self.metrics = metrics
        self._turn: asyncio.Task[None] | None = None
        self._look_at = 0.0
        self._next_turns: dict[str, float] = {}

    @abstractmethod
    async def waiting(self, conn: Connection) -> list[Waiting]: ...

    @abstractmethod
    def report(self, workspace: str, reply: bytes) -> bool:
        """Whether the turn went well."""

    def order(self, workspace: str) -> dict[str, object]:
        return {"db_url": self.settings.db_system_url, "workspace": workspace}

    async def turn(self, conn: Connection) -> None:
        if self._turn and self._turn.done():
            ended, self._turn = self._turn, None
            ended.result()
        if self._turn or (now := time.monotonic()) < self._look_at:
            return
        self._look_at = now + _LOOK_EVERY_S
        due = {each.workspace: self._next_turns.get(each.workspace, 0) for each in await self.waiting(conn)}
        if due and due[workspace := min(due, key=due.__getitem__)] <= now:
            self._turn = asyncio.create_task(self._run(workspace))

    async def measure(self, conn: Connection) -> None:
        self.metrics.replace(self.age, {each.workspace: each.age_s for each in await self.waiting(conn)})

    async def stop(self) -> None:
        if self._turn:
            self._turn.cancel()
            await asyncio.wait([self._turn], timeout=_STOP_TIMEOUT_S)

    async def _run(self, workspace: str) -> None:
        went_well = False
        try:
            reply = await run_child(self.module, self.order(workspace), self.timeout_s)
        except Unavailable as error:
            log.warn(f"worker: {self.name} failed", workspace=workspace, err=error)
        else:
            went_well = reply != b"null" and self.report(workspace, reply)
        self._next_turns[workspace] = time.monotonic() + (0 if went_well else self.pause_s)
