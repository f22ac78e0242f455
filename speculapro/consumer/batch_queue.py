"""Takes batches from begun to finished, in order. Several can be begun while the first waits."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer import losses, progress
from speculapro.consumer.batch import Batch, OffsetReused, Offsets
from speculapro.consumer.database import Database
from speculapro.consumer.inbox import Inbox
from speculapro.consumer.job import Job
from speculapro.consumer.kernel.turns import Turn
from speculapro.consumer.switch import oldest_of
from speculapro.consumer.topic_guard import has_moved, settle_start
from speculapro.features.store import LEASE_S, LeaseExpired
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Admin, Topic
from speculapro.services.kafka.subscription import Polled
from speculapro.services.postgres.connect import Connection
from speculapro.services.redis import ServerChanged


class StartAgain(Exception):
    """The consumer's positions no longer mean anything."""

    def __init__(self, topic: Topic) -> None:
        self.topic = topic


class BatchQueue:
    """One consumer's, on one incarnation of the topic."""

    def __init__(
        self, settings: Settings, worker: Worker, job: Job, database: Database, admin: Admin, topic: Topic
    ) -> None:
        self.batches: list[Batch] = []
        self.offsets = Offsets()  # as last seen
        self.checked_ms = 0  # when that was
        self._worker = worker
        self._job = job
        self._database = database
        self._admin = admin
        self._topic = topic
        self._idle_limit_s = settings.worker_timeout_s / 3
        self._passed: dict[int, int] = {}  # by partition, the first offset that this consumer can still offer

    def assign(self, partition: int) -> int:
        """Reads the last batch again: its worker may have died before the steps that follow a commit."""
        start = min(self.offsets.done(partition).batch_offset, self.offsets.next_needed(partition))
        self._passed[partition] = start
        return start

    def drop(self, partition: int) -> None:
        self._passed.pop(partition, None)
        if any(partition in batch.polled.ends for batch in self.batches):
            for batch in self.batches:
                batch.polled.drop(partition)
            self.start_over()

    def add(self, stretch: list[tuple[Polled, list[Turn]]]) -> None:
        number = self.batches[-1].stretch + 1 if self.batches else 0
        self.batches += [self._batch(polled, turns, number) for polled, turns in stretch]

    def start_over(self) -> None:
        """Every step can be repeated."""
        self.batches = [
            self._batch(each.polled, each.turns, each.stretch) for each in self.batches if each.polled.ends
        ]

    def renew_old_lease(self) -> None:
        if self.batches and 0 < self.batches[0].begun_at < time.monotonic() - LEASE_S / 2:
            if len(self.batches) > 1 and sum(batch.busy_s for batch in self.batches) > LEASE_S / 2:
                raise LeaseExpired("beginning its batches took half of their lease")  # and would again
            self.start_over()

    def _batch(self, polled: Polled, turns: list[Turn], stretch: int) -> Batch:
        batch = Batch(self._job.role, self._topic, polled, turns, self._worker, self._idle_limit_s)
        batch.stretch = stretch
        return batch

    async def check(self, conn: Connection) -> None:
        """Read where the servers are, and start again if one is behind what this consumer has passed."""
        job, topic, began_ms = self._job, self._topic, clock_ms()
        offsets = Offsets(await progress.read(conn, job.role, topic.identity))
        if not has_moved(offsets.progress.values()) and (self.batches or not offsets.progress):
            await settle_start(conn, self._admin, job.role, topic)
            offsets = Offsets(await progress.read(conn, job.role, topic.identity))
        offsets.tallied = await job.tallied(conn, self._admin, topic, offsets)
        before, self.offsets = self.offsets, offsets
        # Another worker's partitions count too, since the caches are this worker's own.
        if any(
            offsets.done(number).next_offset < done.batch_offset for number, done in before.progress.items()
        ):
            job.forget()
        if gone := [
            number for number, passed in self._passed.items() if offsets.next_needed(number) < passed
        ]:
            in_postgres = any(offsets.done(number).next_offset < self._passed[number] for number in gone)
            records = sum(self._passed[number] - offsets.next_needed(number) for number in gone)
            self._worker.metrics.add(catalogue.ROLLBACKS, 1, "postgres" if in_postgres else "redis")
            server = "PostgreSQL" if in_postgres else "Redis"
            log.error(f"{job.role}: {server} has gone back in time, reading again", records=records)
            if in_postgres:
                job.forget()
            raise StartAgain(topic)
        self.checked_ms = began_ms

    async def begin(self, batches: list[Batch], inbox: Inbox) -> None:
        if any(
            end and self.offsets.done(n).was_placed for each in batches for n, end in each.polled.ends.items()
        ):
            self.require_same_topic(self._admin.topic(self._topic.name))  # a recreated one starts so too
        lease = None
        for batch in batches:
            async with self._working_on(batch) as conn:
                with batch.step("progress"):
                    if lease is None:
                        # It comes first: it expires before anything done after this read can be forgotten.
                        lease = await self._job.lease()
                        await self.check(conn)
                    batch.lease, batch.epoch = lease, self._job.epoch()
                    self.require_same_redis()
                    earlier = self.batches[: self.batches.index(batch)]
                    batch.leave_out_done(self.offsets.after(earlier))
                    batch.earlier_generations = oldest_of(each.generations for each in earlier)
                    inbox.order(batch, len(self.batches) == 1)
                await self._job.handle(conn, batch)
            batch.begun_at = time.monotonic()

    async def finish_first(self) -> Batch:
        batch = self.batches[0]
        batch.ends_stretch = all(each.stretch != batch.stretch for each in self.batches[1:2])
        if batch.finish:
            async with self._working_on(batch) as conn:
                await batch.finish(conn)
            batch.finish = None  # it holds the batch, and a cycle would keep both in memory
        del self.batches[0]
        self._passed |= batch.polled.ends
        self._worker.metrics.observe(catalogue.STEP_TIME, batch.busy_s, "total")
        self._worker.metrics.add(catalogue.REPLAYED, len(batch.polled) - len(batch.fresh) - len(batch.lost))
        return batch

    def require_same_redis(self) -> None:
        """Another server may lack what the begun batches appended, and later ones must not overtake that."""
        if any(batch.begun_at and batch.epoch != self._job.epoch() for batch in self.batches):
            raise ServerChanged

    def require_same_topic(self, found: Topic) -> None:
        if found.identity != self._topic.identity:
            log.warn(f"{self._job.role}: topic was recreated, reading it from the start", topic=found.name)
            raise StartAgain(found)

    @asynccontextmanager
    async def _working_on(self, batch: Batch) -> AsyncIterator[Connection]:
        started, started_cpu, was_committed = time.perf_counter(), time.thread_time(), batch.committed
        async with self._database.session() as conn:
            try:
                yield conn
            except OffsetReused as reused:
                self.require_same_topic(self._admin.topic(self._topic.name))
                await losses.rewind(conn, self._admin, self._job.role, self._topic, reused)
                raise StartAgain(self._topic) from None
            finally:
                batch.busy_s += time.perf_counter() - started
                batch.cpu_s += time.thread_time() - started_cpu
                if batch.committed and not was_committed:
                    self._account_for(batch)

    def _account_for(self, batch: Batch) -> None:
        self.offsets = self.offsets.after([batch])
        metrics, now_ms = self._worker.metrics, time.time() * 1000
        metrics.add(catalogue.RECORDS, len(batch.fresh))
        delays_s = [(now_ms - stamp) / 1000 for stamp in batch.timestamps_ms if 0 < stamp <= now_ms]
        metrics.observe_all(catalogue.DELAY, delays_s)
        losses.count_deleted(self._admin, self._job.role, batch, metrics)
