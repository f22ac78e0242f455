"""A worker's part in erasures and retention."""

import msgspec

from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.removal import pending
from speculapro.roles.worker.turns import Turns
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.screening.pending import Waiting


class Removal(Turns):
    name, module, age = "removal", "speculapro.removal.turn", catalogue.REMOVAL_AGE
    pause_s, timeout_s = 15.0, 12 * 3600.0  # an erasure reads every record, in one go

    async def waiting(self, conn: Connection) -> list[Waiting]:
        return await pending.waiting(conn)

    def order(self, workspace: str) -> dict[str, object]:
        return super().order(workspace) | {"redis": self.settings.redis}

    def report(self, workspace: str, reply: bytes) -> bool:
        done = msgspec.json.decode(reply, type=pending.Done)
        self.metrics.add(catalogue.EXPIRED, done.rows, workspace)
        if done.rows or done.erasures:
            log.info(
                "worker: removed data", workspace=workspace, expired_rows=done.rows, erasures=done.erasures
            )
        for error in done.errors:
            log.warn("worker: removal failed", workspace=workspace, err=error)
        return not done.errors
