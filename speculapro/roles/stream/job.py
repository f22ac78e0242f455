"""What the stream role does with a batch. The order of the steps is what the guarantees rest on."""

from functools import partial

from confluent_kafka import Message

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.base.telemetry.worker import Worker
from speculapro.casework import deferred
from speculapro.consumer import rollback
from speculapro.consumer.batch import Batch, Offsets
from speculapro.consumer.decoding import REASONS, Decoder, Group
from speculapro.consumer.inbox import Inbox, OrderedInbox
from speculapro.consumer.job import Job
from speculapro.consumer.switch import Switches, is_newer
from speculapro.engine.evaluator import Outcome
from speculapro.engine.pipeline import Facts, Finish, evaluate
from speculapro.engine.prepared import Setups
from speculapro.engine.presence import Presence, was_emptied
from speculapro.features.store import FeatureStore
from speculapro.records.lifecycle import Verdict
from speculapro.records.model import Workspace
from speculapro.records.wire import Unreadable
from speculapro.roles.stream.deferred_work import HIT_PIECES, DeferredWork
from speculapro.roles.stream.hit_recorder import HitRecorder, count_errors
from speculapro.roles.stream.part import Part, RuleTime
from speculapro.services.kafka.admin import Admin, Topic
from speculapro.services.postgres.connect import Connection
from speculapro.services.redis import Command, RedisClient
from speculapro.workspace.parties.lookup import Asked, PartyCache, imports_of, look_up_each
from speculapro.workspace.registry import StaleSetup, hold_generations
from speculapro.workspace.rules.activity import record_activity
from speculapro.workspace.stored_payments import find_past

_Evaluated = tuple[Part, Facts, Outcome]


class StreamJob(Job):
    role, first_line = "stream", "stream evaluator started"

    def __init__(self, settings: Settings, worker: Worker, redis: RedisClient) -> None:
        self._settings = settings
        self.gather_s = settings.gather_s
        self._beat = worker.beat
        self._metrics = metrics = worker.metrics
        self._redis = redis
        self._store = FeatureStore(redis, settings.replay_ttl_s, partition_by=settings.partition_by)
        self._emptied: set[str] = set()
        self._throttle = log.Throttle()
        self.forget()
        for reason in REASONS:
            metrics.add(catalogue.UNREADABLE, 0, reason)
        for metric in (catalogue.DUPLICATES, catalogue.INEXACT, catalogue.RECOUNTED):
            metrics.add(metric, 0)

    async def handle(self, conn: Connection, batch: Batch) -> None:
        loads = self._setups.loads
        for group in (await self._decoder.decode(conn, batch.topic.identity, batch.unfinished)).groups:
            await self._store.release(group.workspace, group.records, _noting_counted(batch, [group]))
        if not batch.moves and not batch.tally_moves:
            return
        with batch.step("decode"):
            decoded = await self._decoder.decode(conn, batch.topic.identity, [*batch.lost, *batch.fresh])
        batch.workspaces, batch.setups_loaded = len(decoded.groups), self._setups.loads - loads
        parts = await self._parts_of(conn, batch, decoded.groups)
        begun = [(each, await evaluate(each.prepared.evaluator, each.group.records, each)) for each in parts]
        unreadable = [each for each in decoded.unreadable if batch.is_fresh(each[0])]
        batch.finish = partial(self._finish, batch, begun, unreadable)

    async def _parts_of(self, conn: Connection, batch: Batch, groups: list[Group]) -> list[Part]:
        """With what PostgreSQL knows of them. It is asked once for all, since there may be hundreds."""
        prepared = [self._setups.last(group.workspace.name) for group in groups]
        workspaces = [each.workspace for each in prepared]
        imports = await imports_of(conn, workspaces)
        if deleted := [each.name for each in workspaces if each.id not in imports]:
            self._setups.forget(deleted[0])
            raise StaleSetup(deleted[0])
        if rebuilt := [each.name for each in workspaces if is_newer(each, than=batch.earlier_generations)]:
            raise StaleSetup(rebuilt[0])  # the earlier batches must reach the new tallies first
        batch.generations = {each.id: each.generation for each in workspaces}
        emptied = await self._check_presence(conn, workspaces)
        asked = []
        for workspace, group in zip(workspaces, groups, strict=True):
            group.merge_partitions()
            asked.append(Asked(workspace, group.records, imports[workspace.id]))
        with batch.step("parties"):
            parties = await look_up_each(conn, asked, self._parties)
        with batch.step("past"):
            stored = await find_past(conn, {each.workspace: each.records for each in asked})
        shared = conn, self._store, self._parties, batch, RuleTime(len(batch.fresh))
        switches = [await self._switches.to(each) for each in workspaces]
        found = zip(parties, stored, switches, strict=True)
        return [
            Part(*shared, group, setup, imports[setup.workspace.id], setup.workspace in emptied, *own)
            for group, setup, own in zip(groups, prepared, found, strict=True)
        ]

    async def _finish(
        self,
        batch: Batch,
        begun: list[tuple[Part, Finish]],
        unreadable: list[tuple[Message, Unreadable]],
        conn: Connection,
    ) -> None:
        evaluated = [(part, *await finish()) for part, finish in begun]
        await rollback.advance(self._store, batch.topic.identity, batch.tally_moves)
        self._metrics.add(catalogue.RECOUNTED, len(batch.lost))
        with batch.step("record"):
            await self._record(conn, batch, evaluated)
        self._count_unreadable(unreadable)
        for each in evaluated:
            self._count(*each)
        with batch.step("release"):
            noting = _noting_counted(batch, [part.group for part, _ in begun])
            await self._store.release_finished(*(part.work for part, _ in begun), first=noting)

    async def _record(self, conn: Connection, batch: Batch, evaluated: list[_Evaluated]) -> None:
        try:
            async with batch.transaction(conn):
                await hold_generations(conn, [part.prepared.workspace for part, _, _ in evaluated])
                for part, _, outcome in evaluated:
                    await record_activity(conn, part.prepared.workspace, outcome.errors)
                    pieces = [(len(each.records), each) for each in part.unevaluated]
                    await deferred.defer(conn, part.prepared.workspace, "rules", pieces)
                recorder = HitRecorder(conn, self._deferred.locked)
                for part, facts, outcome in evaluated:
                    workspace, hits = part.prepared.workspace, outcome.hits
                    if any(reading and reading.seen_before for reading in facts.readings):  # by a decision
                        decided = await deferred.take(conn, workspace, "hits", HIT_PIECES, retried=False)
                        hits = deferred.hits_in(decided) + hits
                    await recorder.add(workspace, hits)
                await self._redis.confirm_primary()
        except StaleSetup as stale:
            self._setups.forget(stale.name)
            raise
        recorder.count(self._metrics)

    def inbox(self, topic: Topic) -> Inbox:
        return OrderedInbox(self._settings, self._redis, topic)

    async def lease(self) -> int:
        return await self._store.lease()

    def epoch(self) -> int:
        return self._redis.epoch

    async def tallied(self, conn: Connection, admin: Admin, topic: Topic, offsets: Offsets) -> dict[int, int]:
        return await rollback.tallied_offsets(conn, self._store, admin, topic, offsets.progress)

    async def check_health(self, conn: Connection) -> None:
        """Shows an outage of Redis, and the end of a rebuild, even with no traffic."""
        await self._redis.ping()
        await self._redis.confirm_primary()
        await self._deferred.look(conn)
        for name in list(self._emptied):
            if prepared := await self._setups.get(conn, name):
                self._note_emptied(name, await was_emptied(conn, self._store, prepared.workspace))

    def has_deferred_work(self) -> bool:
        return bool(self._deferred.due)

    async def do_deferred_work(self, conn: Connection) -> None:
        await self._deferred.do_some(conn, self._setups, self._beat)

    def forget(self) -> None:
        self._setups = Setups(self._settings.hash_key, self._beat)
        self._decoder = Decoder(self._setups.normaliser, self._setups.refresh)
        self._parties = PartyCache()
        self._presence = Presence(self._store)
        self._switches = Switches(self._redis)
        self._deferred = DeferredWork(self._metrics, self._settings.worker_timeout_s / 3)

    async def _check_presence(self, conn: Connection, workspaces: list[Workspace]) -> set[Workspace]:
        """Returns those whose tallies Redis has lost."""
        emptied = await self._presence.emptied(conn, workspaces)
        try:
            # A rebuild drops the generation that it replaces, which is no loss.
            await hold_generations(conn, emptied)
        except StaleSetup as stale:
            self._setups.forget(stale.name)
            raise
        for workspace in workspaces:
            self._note_emptied(workspace.name, workspace in emptied)
        return emptied

    def _note_emptied(self, name: str, emptied: bool) -> None:
        self._metrics.set(catalogue.STORE_EMPTIED, emptied, name)
        (self._emptied.add if emptied else self._emptied.discard)(name)
        if emptied and self._throttle.allows(("emptied", name)):
            log.error(
                "stream: feature store was emptied, rules are under-counting",
                tenant=name,
                remedy=f"speculapro rebuild -w {name}",
            )

    def _count(self, part: Part, facts: Facts, outcome: Outcome) -> None:
        metrics, name = self._metrics, part.prepared.workspace.name
        count_errors(metrics, self._throttle, name, outcome.errors)
        metrics.add(catalogue.INEXACT, sum(1 for reading in facts.readings if reading and reading.inexact))
        if part.unevaluated:
            self._deferred.note(name, "rules")
            if self._throttle.allows(("slow", name)):
                rules = ",".join(rule_id for rule_id, *_ in part.unevaluated[0].rules)
                log.warn("stream: slow rules are deferred", tenant=name, rules=rules)
        changes, messages = part.work.changes, part.group.messages
        new = {
            at: each
            for at, each in changes.items()
            if each.verdict.is_new and part.batch.is_fresh(messages[at])
        }
        metrics.add(catalogue.UPDATES, sum(each.verdict is Verdict.UPDATE for each in new.values()), name)
        unknown = [part.group.records[at] for at, each in new.items() if each.names_no_payment]
        metrics.add(catalogue.UNKNOWN_REVERSALS, len(unknown), name)
        if unknown and self._throttle.allows(("reversal", name)):
            first = {"external_id": unknown[0].external_id, "reverses": unknown[0].reverses}
            log.warn("stream: reversal of an unknown payment", tenant=name, **first, count=len(unknown))
        passed_over = [
            record
            for at, (record, reading) in enumerate(zip(part.group.records, facts.readings, strict=True))
            if reading is None
            and record.direction != "event"
            and not record.backfill
            and at not in new
            and part.batch.is_fresh(messages[at])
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


def _noting_counted(batch: Batch, groups: list[Group]) -> list[Command]:
    done = {each.partition: each for each in batch.done_upto()}
    return [
        rollback.noting_counted(
            group.workspace,
            batch.topic.identity,
            [done[number] for number in done.keys() & set(map(Message.partition, group.messages))],
        )
        for group in groups
    ]
