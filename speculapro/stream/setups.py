"""Each workspace's setup, with its rules compiled."""

from dataclasses import dataclass

from speculapro.db.connect import Connection
from speculapro.evaluation.evaluator import Evaluator
from speculapro.records.model import Workspace
from speculapro.records.normalise import Normaliser
from speculapro.telemetry import log
from speculapro.workspaces.setup import SetupCache


@dataclass(frozen=True)
class Prepared:
    workspace: Workspace
    normaliser: Normaliser
    evaluator: Evaluator


class Setups:
    def __init__(self, hash_key: bytes) -> None:
        self._hash_key = hash_key
        self._cache = SetupCache()
        self._prepared: dict[str, Prepared] = {}

    async def get(self, conn: Connection, name: str) -> Prepared | None:
        if (setup := await self._cache.get(conn, name)) is None:
            return None
        known = self._prepared.get(name)
        if known is None or known.evaluator.setup is not setup:
            normaliser = Normaliser(setup.workspace, self._hash_key)
            known = self._prepared[name] = Prepared(setup.workspace, normaliser, Evaluator(setup))
            log.info("stream: rules loaded", tenant=name, rules=len(setup.rules))
        return known

    def forget(self, name: str) -> None:
        self._cache.forget(name)
