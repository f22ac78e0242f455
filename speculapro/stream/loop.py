"""The consumer loop of the stream and persist roles: poll, handle, retry, acknowledge."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass

import psycopg

from speculapro.db.connect import Connection
from speculapro.kafka.admin import Admin, Topic
from speculapro.kafka.subscription import Held, Subscription
from speculapro.settings import Settings
from speculapro.stream import losses, progress, reports
from speculapro.stream.batch import Batch, Handler, OffsetReused
from speculapro.stream.database import Database
from speculapro.stream.progress import Overtaken, Progress
from speculapro.stream.survey import Survey
from speculapro.telemetry import log
from speculapro.telemetry import metrics as catalogue
from speculapro.telemetry.worker import Worker
from speculapro.workspaces.registry import StaleSetup

_POLL_S = 0.1
_TEND_EVERY_S = 2.0
_FIRST_BACKOFF_S = 0.25
_MAX_BACKOFF_S = 30.0
_QUIET_ATTEMPTS = 3


@dataclass(frozen=True)
class Job:
    """What a role brings to the loop."""

    role: str
    group: str
    handle: Handler
    started: Callable[[], None]  # logs the role's first line, once the start-up checks have passed
    tend: Callable[[Connection], Awaitable[None]] | None = None  # runs every few seconds between batches
    gather_s: float = _POLL_S  # the longest wait for a batch to fill


class _StartAgain(Exception):
    """The consumer's positions no longer mean anything."""


async def consume(settings: Settings, worker: Worker, job: Job) -> None:
    """Run until the worker is told to stop. Only a failure at start-up raises."""
    database = Database(settings)
    await database.check()
    admin = Admin(settings)
    topic = admin.topic(settings.topic)
    if worker.index == 0 and settings.stream_workers > topic.partitions:
        log.warn(
            f"{job.role}: more workers than partitions, so some will sit idle",
            workers=settings.stream_workers,
            partitions=topic.partitions,
        )
    for metric in (catalogue.RECORDS, catalogue.REPLAYED, catalogue.LOST, catalogue.RETRIES):
        worker.metrics.add(metric, 0)
    job.started()
    while not worker.stopping.is_set():
        loop = _Loop(settings, worker, job, database, admin, topic)
        with closing(loop), suppress(_StartAgain):
            await loop.run()
        topic = loop.successor
    with suppress(psycopg.Error, TimeoutError):
        async with database.session() as conn:
            await reports.withdraw(conn, job.role)
    await database.close()


class _Loop:
    """One consumer, on one incarnation of the topic."""

    def __init__(
        self, settings: Settings, worker: Worker, job: Job, database: Database, admin: Admin, topic: Topic
    ) -> None:
        self.successor = topic
        self._settings = settings
        self._worker = worker
        self._job = job
        self._database = database
        self._admin = admin
        self._topic = topic
        self._progress: dict[int, Progress] = {}  # as last seen, so never ahead of the truth
        self._subscription = Subscription(settings, job.group, self._start_offset)
        self._survey = Survey(admin, topic)
        self._throttle = log.Throttle(30)
        self._tend_at = 0.0
        self._failing_since = 0.0
        self._error = ""

    async def run(self) -> None:
        await self._tend()
        while not self._worker.stopping.is_set():
            await self._poll(self._settings.stream_batch_max)
            if self._has_news():
                await self._finish_batch()
            self._subscription.held = Held()

    def close(self) -> None:
        self._survey.close()
        self._subscription.close()

    def _done(self, partition: int) -> Progress:
        return self._progress.get(partition) or Progress(partition)

    def _start_offset(self, partition: int) -> int:
        """Read the last batch again: its worker may have died before the steps that follow a commit."""
        return self._done(partition).batch_offset

    def _has_news(self) -> bool:
        held = self._subscription.held
        return len(held) > 0 or any(end > self._done(p).next_offset for p, end in held.ends.items())

    async def _poll(self, limit: int) -> None:
        if time.monotonic() >= self._tend_at:
            await self._tend()
        self._subscription.poll(limit, self._job.gather_s)
        self._worker.beat()
        await asyncio.sleep(0)  # lets a signal through

    async def _finish_batch(self) -> None:
        """Try until it is done, its partitions are taken away, or the worker must stop."""
        backoff_s, quiet_attempts = _FIRST_BACKOFF_S, _QUIET_ATTEMPTS
        while self._has_news():
            try:
                await self._attempt()
                break
            except _StartAgain:
                raise
            except Exception as error:
                if isinstance(error, Overtaken | StaleSetup) and quiet_attempts:
                    quiet_attempts -= 1
                    continue
                self._note_failure(error, backoff_s)
            rebalances = self._subscription.rebalances
            await self._back_off(backoff_s)
            if self._worker.stopping.is_set():
                return
            same_batch = rebalances == self._subscription.rebalances
            backoff_s = min(_MAX_BACKOFF_S, backoff_s * 2) if same_batch else _FIRST_BACKOFF_S
        if self._failing_since:
            log.info(f"{self._job.role}: moving again", after=f"{self._batch_age_s():.1f}s")
            self._failing_since, self._error, self._tend_at = 0.0, "", 0.0
            self._subscription.pause(False)

    async def _attempt(self) -> None:
        role, held = self._job.role, self._subscription.held
        if any(end and not self._done(partition).next_offset for partition, end in held.ends.items()):
            self._require_same_topic(self._admin.topic(self._topic.name))  # a recreated one starts so too
        batch = Batch(role, self._topic, held, self._worker, self._settings.worker_timeout_s / 3)
        async with self._database.session() as conn:
            try:
                with batch.step("total"):
                    await self._job.handle(conn, batch)
            except OffsetReused as reused:
                self._require_same_topic(self._admin.topic(self._topic.name))
                await losses.rewind(conn, self._admin, role, self._topic, reused)
                raise _StartAgain from None
            finally:
                self._account_for(batch)
        # Only now, after PostgreSQL's commit.
        self._subscription.acknowledge({p: self._done(p).next_offset for p in held.ends})
        self._worker.metrics.add(catalogue.REPLAYED, len(held) - len(batch.fresh))

    def _account_for(self, batch: Batch) -> None:
        self._progress |= batch.progress
        if batch.committed:
            self._progress |= {move.partition: move for move in batch.moves}
            metrics, now_ms = self._worker.metrics, time.time() * 1000
            metrics.add(catalogue.RECORDS, len(batch.fresh))
            delays_s = [(now_ms - stamp) / 1000 for stamp in batch.timestamps_ms if 0 < stamp <= now_ms]
            metrics.observe_all(catalogue.DELAY, delays_s)
            losses.count_deleted(self._admin, self._job.role, batch, metrics)

    def _note_failure(self, error: Exception, backoff_s: float) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        self._error = log.describe(error)
        self._worker.metrics.add(catalogue.RETRIES)
        self._worker.ready(False)
        log.error(
            f"{self._job.role}: batch failed, retrying",
            events=len(self._subscription.held),
            err=self._error,
            backoff=f"{backoff_s:g}s",
        )

    async def _back_off(self, seconds: float) -> None:
        """Wait as a member of the group. A stop or a rebalance ends the wait."""
        self._subscription.pause(True)
        deadline, rebalances = time.monotonic() + seconds, self._subscription.rebalances
        while time.monotonic() < deadline and rebalances == self._subscription.rebalances:
            if self._worker.stopping.is_set():
                return
            await self._poll(1)

    def _batch_age_s(self) -> float:
        return time.monotonic() - self._failing_since if self._failing_since else 0.0

    def _require_same_topic(self, found: Topic) -> None:
        if found.identity != self._topic.identity:
            log.warn(f"{self._job.role}: topic was recreated, reading it from the start", topic=found.name)
            self.successor = found
            raise _StartAgain

    async def _tend(self) -> None:
        """What is done every few seconds, whether batches succeed, fail or do not come."""
        findings, owned, metrics = self._survey.latest, self._subscription.owned, self._worker.metrics
        self._survey.partitions = frozenset(owned)
        self._require_same_topic(findings.topic)
        trouble = await self._tend_database(self._error or findings.error) or findings.error
        if trouble and not self._error and self._throttle.allows("trouble"):
            log.warn(f"{self._job.role}: a service is unavailable", err=trouble)
        self._subscription.acknowledge({p: done.next_offset for p, done in self._progress.items()})
        lags = {p: end - self._done(p).next_offset for p, end in findings.ends.items() if p in owned}
        metrics.replace(catalogue.LAG, {str(partition): max(0, lag) for partition, lag in lags.items()})
        metrics.set(catalogue.PARTITIONS, len(owned))
        metrics.set(catalogue.KAFKA_UP, not findings.error)
        metrics.set(catalogue.BATCH_AGE, self._batch_age_s())
        self._worker.ready(not (trouble or self._error))
        self._tend_at = time.monotonic() + _TEND_EVERY_S

    async def _tend_database(self, error: str) -> str:
        job = self._job
        self._worker.beat()
        try:
            async with self._database.session() as conn:
                self._progress = await progress.read(conn, job.role, self._topic.identity)
                await reports.save(conn, job.role, self._worker, self._subscription.owned, error)
                if job.tend:
                    await job.tend(conn)
        except Exception as failure:
            return log.describe(failure)
        return ""
