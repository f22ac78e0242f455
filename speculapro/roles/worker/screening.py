"""A worker's part in screening customers."""

from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.roles.worker.turns import Turns
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.screening import pending


class CustomerScreening(Turns):
    name, module, age = "screening", "speculapro.detection.screening", catalogue.SCREENING_AGE
    pause_s, timeout_s = 5.0, 1800.0

    async def waiting(self, conn: Connection) -> list[pending.Waiting]:
        return await pending.waiting(conn)

    def report(self, workspace: str, reply: bytes) -> bool:
        self.metrics.add(catalogue.HITS, int(reply), workspace)
        log.info("worker: screened customers", workspace=workspace, hits=int(reply))
        return True
