"""The consumer loop of the stream and persist roles: poll, handle, retry, acknowledge."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import psycopg

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer import reports
from speculapro.consumer.batch import Batch
from speculapro.consumer.database import Database
from speculapro.consumer.feed import MAX_STRETCH, stretches_in
from speculapro.consumer.flights import Flights, StartAgain
from speculapro.consumer.job import Job
from speculapro.consumer.progress import Overtaken
from speculapro.consumer.survey import Survey
from speculapro.consumer.topic_guard import TopicCompacted, refuse_compacted
from speculapro.features.store import LEASE_S, LeaseExpired
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Admin, Topic
from speculapro.services.kafka.subscription import Subscription
from speculapro.services.postgres.connect import Connection
from speculapro.services.redis import REDIS_ERRORS
from speculapro.workspace.registry import StaleSetup

_GLANCE_S = 0.01  # a poll while something is awaited
_FILL_S = 0.25
_CHECK_GAP_MS = 50
_TEND_EVERY_S = 2.0
_FIRST_BACKOFF_S = 0.25
_MAX_BACKOFF_S = 30.0
_QUIET_ATTEMPTS = 3
_CAUTIOUS_BATCH = 32


async def consume(settings: Settings, worker: Worker, job: Job) -> None:
    """Run until the worker is told to stop. Only a failure at start-up raises."""
    database = Database(settings)
    await database.check()
    admin = Admin(settings)
    topic = admin.topic(settings.topic)
    refuse_compacted(admin, topic.name)
    if worker.index == 0 and settings.stream_workers > topic.partitions:
        log.warn(
            f"{job.role}: more workers than partitions, so some will sit idle",
            workers=settings.stream_workers,
            partitions=topic.partitions,
        )
    for metric in (catalogue.RECORDS, catalogue.REPLAYED, catalogue.LOST, catalogue.RETRIES):
        worker.metrics.add(metric, 0)
    for server in ("postgres", "redis"):
        worker.metrics.add(catalogue.ROLLBACKS, 0, server)
    log.info(job.first_line, **{f"{job.role}_worker": worker.index}, topic=settings.topic)
    size = _BatchSize(settings, worker)
    while not worker.stopping.is_set():
        loop = _Loop(settings, worker, job, database, admin, topic, size)
        try:
            await loop.run()
        except StartAgain as again:
            topic = again.topic
        finally:
            await loop.close()
    with suppress(psycopg.Error, TimeoutError):
        async with database.session() as conn:
            await reports.withdraw(conn, job.role)
    await database.close()


class _BatchSize:
    """Shrinks when records are so costly that a full batch would outlast the worker's time-outs."""

    def __init__(self, settings: Settings, worker: Worker) -> None:
        self._most = settings.stream_batch_max
        self._allowed_s = min(settings.worker_timeout_s, LEASE_S) / 8
        self.limit = min(self._most, _CAUTIOUS_BATCH) if worker.restarts else self._most
        self.stretch = MAX_STRETCH

    def learn_from(self, batch: Batch) -> bool:
        """Returns whether the batch was too large."""
        self.stretch = max(1, min(MAX_STRETCH, int(self._allowed_s / (batch.busy_s + 0.001))))
        if is_too_large := batch.cpu_s > self._allowed_s and len(batch.held) > 1:
            self.limit = max(1, int(len(batch.held) * self._allowed_s / batch.cpu_s / 2))
        elif len(batch.held) >= self.limit and batch.cpu_s < self._allowed_s / 2:
            self.limit = min(self._most, self.limit * 2)
        return is_too_large


class _Loop:
    """One consumer, on one incarnation of the topic."""

    def __init__(
        self,
        settings: Settings,
        worker: Worker,
        job: Job,
        database: Database,
        admin: Admin,
        topic: Topic,
        size: _BatchSize,
    ) -> None:
        self._worker = worker
        self._job = job
        self._database = database
        self._topic = topic
        self._size = size
        self._flights = Flights(settings, worker, job, database, admin, topic)
        self._feed = job.feed(topic)
        self._subscription = Subscription(settings, job.group, self._gained, self._lost)
        self._survey = Survey(admin, topic)
        self._throttle = log.Throttle(30)
        self._tend_at = 0.0
        self._failing_since = 0.0
        self._error = ""

    async def run(self) -> None:
        await self._tend()
        has_worked = False
        while not self._worker.stopping.is_set():
            await self._fetch(has_worked)
            has_worked = await self._until_done()
            if self._job.has_chores():
                await self._on_the_side(self._job.do_chores)

    async def close(self) -> None:
        self._survey.close()
        self._subscription.close()
        with suppress(*REDIS_ERRORS):
            await self._feed.close()

    def _gained(self, partition: int) -> int:
        start = self._flights.assign(partition)
        self._feed.assign(partition, start)
        self._survey.partitions |= {partition}
        self._survey.hurry()
        return start

    def _lost(self, partition: int) -> None:
        self._flights.drop(partition)
        self._feed.drop(partition)
        self._survey.partitions -= {partition}

    async def _fetch(self, has_worked: bool) -> None:
        feed, limit = self._feed, self._size.limit
        if feed.is_empty() and not self._flights.batches and not feed.wants_survey:
            await self._poll(limit, self._job.gather_s)
        else:
            await self._poll(
                limit if not has_worked or feed.is_short() else 1, 0 if has_worked else _GLANCE_S
            )
        deadline = time.monotonic() + _FILL_S
        while True:
            self._subscription.pause_only(feed.crowded(frozenset(self._subscription.paused)))
            if not feed.is_short() or time.monotonic() > deadline or not await self._poll(limit, 0):
                return

    async def _poll(self, limit: int, timeout_s: float) -> int:
        if time.monotonic() >= self._tend_at:
            await self._tend()
        held = self._subscription.poll(limit, timeout_s)
        self._feed.add(held)
        self._worker.beat()
        await asyncio.sleep(0)  # lets a signal through
        return len(held)

    async def _until_done(self) -> bool:
        """Try until it succeeds, its partitions are taken away, or the worker must stop."""
        backoff_s, quiet_attempts = _FIRST_BACKOFF_S, _QUIET_ATTEMPTS
        while True:
            try:
                has_worked = await self._work()
                break
            except StartAgain:
                raise
            except Exception as error:
                is_too_large = any(map(self._size.learn_from, self._flights.batches))
                if isinstance(error, LeaseExpired) and len(self._flights.batches) > 1:
                    is_too_large, self._size.stretch = True, 1
                self._flights.start_over()
                if isinstance(error, Overtaken | StaleSetup) and quiet_attempts:
                    quiet_attempts -= 1
                    continue
                self._note_failure(error, backoff_s)
                if is_too_large:
                    raise StartAgain(self._topic) from None
            rebalances = self._subscription.rebalances
            await self._back_off(backoff_s)
            if self._worker.stopping.is_set():
                return False
            same_batch = rebalances == self._subscription.rebalances
            backoff_s = min(_MAX_BACKOFF_S, backoff_s * 2) if same_batch else _FIRST_BACKOFF_S
        if self._failing_since:
            log.info(f"{self._job.role}: moving again", after=f"{self._batch_age_s():.1f}s")
            self._failing_since, self._error, self._tend_at = 0.0, "", 0.0
            self._subscription.pause_only(frozenset())
        return has_worked

    async def _work(self) -> bool:
        """Begin a batch if there is room, and finish those that may be. Returns whether it did either."""
        flights, feed, findings = self._flights, self._feed, self._survey.latest
        if flights.batches and 0 < flights.batches[0].begun_at < time.monotonic() - LEASE_S / 2:
            flights.start_over()  # under a new lease
        feed.note(findings)
        if stretches_in(flights.batches) < feed.depth and all(batch.begun_at for batch in flights.batches):
            flights.add(feed.take(self._size.limit, self._size.stretch))
        beginning = [batch for batch in flights.batches if not batch.begun_at]
        if beginning and findings.fault:
            raise TopicCompacted(findings.fault)
        await flights.begin(beginning, feed)
        # Live traffic goes straight on, and its rows are appended only as it finishes.
        has_finished = await self._finish_if(lambda batch: not batch.last_turns)
        await self._share()
        return await self._finish_if(feed.may_finish) or has_finished or bool(beginning)

    async def _finish_if(self, may_finish: Callable[[Batch], bool]) -> bool:
        if not self._flights.batches or not may_finish(self._flights.batches[0]):
            return False
        self._size.learn_from(await self._flights.finish_first())
        self._acknowledge()  # only now, after PostgreSQL's commit
        return True

    async def _share(self) -> None:
        flights = self._flights
        if self._feed.wants_survey:
            self._survey.hurry()
            if clock_ms() > flights.checked_ms + _CHECK_GAP_MS:
                await self._on_the_side(flights.check)
        try:
            flights.require_same_redis()
            await self._feed.share(flights.batches, flights.checked_ms)
        except REDIS_ERRORS:
            if flights.batches:  # otherwise `_tend` reports it
                raise

    def _note_failure(self, error: Exception, backoff_s: float) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        self._error = log.describe(error)
        self._worker.metrics.add(catalogue.RETRIES)
        self._worker.ready(False)
        log.error(
            f"{self._job.role}: batch failed, retrying",
            events=sum(len(batch.held) for batch in self._flights.batches),
            err=self._error,
            backoff=f"{backoff_s:g}s",
        )

    async def _back_off(self, seconds: float) -> None:
        """Wait as a member of the group. A stop or a rebalance ends the wait."""
        subscription = self._subscription
        subscription.pause_only(subscription.owned)
        deadline, rebalances = time.monotonic() + seconds, subscription.rebalances
        while time.monotonic() < deadline and rebalances == subscription.rebalances:
            if self._worker.stopping.is_set():
                return
            await self._poll(1, min(seconds, self._job.gather_s))

    def _batch_age_s(self) -> float:
        return time.monotonic() - self._failing_since if self._failing_since else 0.0

    def _acknowledge(self) -> None:
        done = self._flights.places.progress
        self._subscription.acknowledge({number: each.next_offset for number, each in done.items()})

    async def _tend(self) -> None:
        """What is done every few seconds, whether batches succeed, fail or do not come."""
        findings, owned, metrics = self._survey.latest, self._subscription.owned, self._worker.metrics
        self._flights.require_same_topic(findings.topic)
        self._worker.beat()
        trouble = findings.error or findings.fault or self._subscription.refusal
        trouble = (
            await self._on_the_side(self._flights.check) or await self._on_the_side(self._job.tend) or trouble
        )
        error = self._error or trouble
        unsaved = await self._on_the_side(
            lambda conn: reports.save(conn, self._job.role, self._worker, owned, error)
        )
        if trouble and not self._error and self._throttle.allows("trouble"):
            log.warn(f"{self._job.role}: a service is unavailable", err=trouble)
        self._acknowledge()
        places = self._flights.places
        lags = {
            number: end - places.next_needed(number)
            for number, end in findings.ends.items()
            if number in owned
        }
        metrics.replace(catalogue.LAG, {str(partition): max(0, lag) for partition, lag in lags.items()})
        metrics.set(catalogue.PARTITIONS, len(owned))
        metrics.set(catalogue.KAFKA_UP, not findings.error)
        metrics.set(catalogue.BATCH_AGE, self._batch_age_s())
        self._worker.ready(not (error or unsaved))
        self._tend_at = time.monotonic() + _TEND_EVERY_S

    async def _on_the_side(self, work: Callable[[Connection], Awaitable[None]]) -> str:
        """Work whose failure is no batch's. Returns the error, if there was one."""
        try:
            async with self._database.session() as conn:
                await work(conn)
        except StartAgain:
            raise
        except Exception as failure:
            error = log.describe(failure)
            if not self._error and self._throttle.allows("trouble"):
                log.warn(f"{self._job.role}: a service is unavailable", err=error)
            return error
        finally:
            self._worker.beat()
        return ""
