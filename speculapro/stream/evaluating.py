"""What the stream role does with a batch."""

from dataclasses import dataclass

from confluent_kafka import Message

from speculapro.alerts.record import Recorded, record_hits
from speculapro.db.connect import Connection
from speculapro.evaluation.evaluator import Outcome
from speculapro.features.connection import Connection as Redis
from speculapro.features.readings import Reading
from speculapro.features.store import FeatureStore
from speculapro.records.model import Record, Workspace
from speculapro.records.wire import Unreadable
from speculapro.settings import Settings
from speculapro.stream.batch import Batch
from speculapro.stream.decoding import REASONS, decode
from speculapro.stream.presence import Presence, was_emptied
from speculapro.stream.setups import Prepared, Setups
from speculapro.telemetry import log
from speculapro.telemetry import metrics as catalogue
from speculapro.workspaces.activity import record_activity
from speculapro.workspaces.parties import PartyCache, look_up
from speculapro.workspaces.registry import StaleSetup, hold_generations


@dataclass
class _Evaluated:
    workspace: Workspace
    records: list[Record]
    readings: list[Reading | None]
    outcome: Outcome


class Evaluating:
    def __init__(self, settings: Settings, metrics: catalogue.Metrics, redis: Redis) -> None:
        self._metrics = metrics
        self._redis = redis
        self._store = FeatureStore(redis, settings.replay_ttl_s)
        self._setups = Setups(settings.hash_key)
        self._parties = PartyCache()
        self._presence = Presence(self._store)
        self._emptied: set[str] = set()
        self._throttle = log.Throttle()
        for reason in REASONS:
            metrics.add(catalogue.UNREADABLE, 0, reason)
        for metric in (catalogue.DUPLICATES, catalogue.INEXACT):
            metrics.add(metric, 0)

    async def handle(self, conn: Connection, batch: Batch) -> None:
        """The order of these steps is what docs/guarantees.md rests on."""
        with batch.step("progress"):
            # The lease comes first: it expires before anything that is done after this read can be forgotten.
            lease = await self._store.lease()
            await batch.sift(conn)
            for prepared, records in (await decode(conn, self._setups, batch.unfinished)).groups:
                await self._store.release(prepared.workspace, records)
        if not batch.moves:
            return
        with batch.step("decode"):
            decoded = await decode(conn, self._setups, batch.fresh)
        evaluated = [await self._evaluate(conn, batch, lease, *group) for group in decoded.groups]
        with batch.step("record"):
            recorded = await self._record(conn, batch, evaluated)
        self._count_unreadable(decoded.unreadable)
        for part, counts in zip(evaluated, recorded, strict=True):
            self._count(part, counts)
        with batch.step("release"):
            for part in evaluated:
                await self._store.release(part.workspace, part.records)

    async def tend(self, conn: Connection) -> None:
        """Shows an outage of Redis, and the end of a rebuild, even with no traffic."""
        await self._redis.ping()
        for name in list(self._emptied):
            if prepared := await self._setups.get(conn, name):
                self._note_emptied(name, await was_emptied(conn, self._store, prepared.workspace))

    async def _evaluate(
        self, conn: Connection, batch: Batch, lease: int, prepared: Prepared, records: list[Record]
    ) -> _Evaluated:
        workspace, evaluator = prepared.workspace, prepared.evaluator
        with batch.step("parties"):
            parties = await look_up(conn, workspace, records, self._parties)
        with batch.step("tallies"):
            await self._check_presence(conn, workspace)
            readings = await self._store.apply(evaluator.plan, records, lease)
        with batch.step("rules"):
            outcome = evaluator.evaluate(records, readings, parties)
        return _Evaluated(workspace, records, readings, outcome)

    async def _record(self, conn: Connection, batch: Batch, evaluated: list[_Evaluated]) -> list[Recorded]:
        recorded = []
        try:
            async with batch.transaction(conn):
                await hold_generations(conn, [part.workspace for part in evaluated])
                for part in evaluated:
                    recorded.append(await record_hits(conn, part.workspace, part.outcome.hits))
                    await record_activity(conn, part.workspace, part.outcome.errors)
                await self._redis.confirm_primary()
        except StaleSetup as stale:
            self._setups.forget(stale.name)
            raise
        return recorded

    async def _check_presence(self, conn: Connection, workspace: Workspace) -> None:
        intact = await self._presence.is_intact(conn, workspace)
        if not intact:
            # A rebuild drops the generation that it replaces, which is no loss.
            try:
                await hold_generations(conn, [workspace])
            except StaleSetup:
                self._setups.forget(workspace.name)
                raise
        self._note_emptied(workspace.name, not intact)

    def _note_emptied(self, name: str, emptied: bool) -> None:
        self._metrics.set(catalogue.STORE_EMPTIED, emptied, name)
        (self._emptied.add if emptied else self._emptied.discard)(name)
        if emptied and self._throttle.allows(("emptied", name)):
            log.error(
                "stream: feature store was emptied, rules are under-counting",
                tenant=name,
                remedy=f"speculapro rebuild -w {name}",
            )

    def _count(self, part: _Evaluated, recorded: Recorded) -> None:
        metrics, name = self._metrics, part.workspace.name
        metrics.add(catalogue.HITS, recorded.hits, name)
        metrics.add(catalogue.ALERTS, recorded.alerts, name)
        metrics.counters[catalogue.INEXACT.name, ()] = self._store.inexact_readings
        for error in part.outcome.errors:
            metrics.add(catalogue.RULE_ERRORS, error.count, name, error.rule)
            if self._throttle.allows((name, error.rule)):
                log.warn(
                    "stream: rule error", tenant=name, rule=error.rule, err=error.message, count=error.count
                )
        passed_over = [
            record
            for record, reading in zip(part.records, part.readings, strict=True)
            if reading is None and record.direction != "event" and not record.backfill
        ]
        if passed_over:
            metrics.add(catalogue.DUPLICATES, len(passed_over))
            if self._throttle.allows(("duplicate", name)):
                example = passed_over[0].external_id
                log.warn("stream: duplicate record", tenant=name, external_id=example, count=len(passed_over))

    def _count_unreadable(self, unreadable: list[tuple[Message, Unreadable]]) -> None:
        for message, error in unreadable:
            self._metrics.add(catalogue.UNREADABLE, 1, error.kind)
            if self._throttle.allows(error.kind):
                place = {"partition": message.partition(), "offset": message.offset()}
                log.warn("stream: unreadable record", **place, reason=error.kind, err=str(error))
