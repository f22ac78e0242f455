"""The consumer loop of the stream and persist roles: poll, handle, retry, acknowledge."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import psycopg

from speculapro.base.roles import GROUP_OF
from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.base.telemetry.worker import Worker
from speculapro.consumer import reports
from speculapro.consumer.batch import Batch
from speculapro.consumer.batch_queue import BatchQueue, StartAgain
from speculapro.consumer.database import Database
from speculapro.consumer.inbox import stretches_in
from speculapro.consumer.job import Job
from speculapro.consumer.progress import Overtaken
from speculapro.consumer.sizing import BatchSize
from speculapro.consumer.survey import Survey
from speculapro.consumer.topic_guard import TopicCompacted, refuse_compacted
from speculapro.features.store import LeaseExpired
from speculapro.records.normalise import clock_ms
from speculapro.services.kafka.admin import Admin, Topic
from speculapro.services.kafka.subscription import Subscription
from speculapro.services.postgres.connect import Connection
from speculapro.services.redis import REDIS_ERRORS
from speculapro.workspace.registry import StaleSetup

_SHORT_POLL_S = 0.01  # a poll while something is awaited
_FILL_S = 0.25
_CHECK_GAP_MS = 50
_HEALTH_CHECK_EVERY_S = 2.0
_FIRST_BACKOFF_S = 0.25
_MAX_BACKOFF_S = 30.0
_QUIET_ATTEMPTS = 3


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
    size = BatchSize(settings, cautious=bool(worker.restarts))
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
        size: BatchSize,
    ) -> None:
        self._worker = worker
        self._job = job
        self._database = database
        self._topic = topic
        self._size = size
        self._queue = BatchQueue(settings, worker, job, database, admin, topic)
        self._inbox = job.inbox(topic)
        self._subscription = Subscription(settings, GROUP_OF[job.role](settings), self._gained, self._lost)
        self._survey = Survey(admin, topic)
        self._throttle = log.Throttle(30)
        self._health_check_at = 0.0
        self._failing_since = 0.0
        self._error = ""

    async def run(self) -> None:
        await self._check_health()
        has_worked = False
        while not self._worker.stopping.is_set():
            await self._fetch(has_worked)
            has_worked = await self._until_done()
            if self._job.has_deferred_work():
                await self._try_aside(self._job.do_deferred_work)

    async def close(self) -> None:
        self._survey.close()
        self._subscription.close()
        with suppress(*REDIS_ERRORS):
            await self._inbox.close()

    def _gained(self, partition: int) -> int:
        start = self._queue.assign(partition)
        self._inbox.assign(partition, start)
        self._survey.partitions |= {partition}
        self._survey.hurry()
        return start

    def _lost(self, partition: int) -> None:
        self._queue.drop(partition)
        self._inbox.drop(partition)
        self._survey.partitions -= {partition}

    async def _fetch(self, has_worked: bool) -> None:
        inbox, (limit, _) = self._inbox, self._size.for_traffic_of(self._inbox.workspaces())
        if inbox.is_empty() and not self._queue.batches and not inbox.wants_survey:
            await self._poll(limit, self._job.gather_s)
        else:
            await self._poll(
                limit if not has_worked or inbox.is_short() else 1, 0 if has_worked else _SHORT_POLL_S
            )
        deadline = time.monotonic() + _FILL_S
        while True:
            self._subscription.pause_only(inbox.to_pause(frozenset(self._subscription.paused)))
            if not inbox.is_short() or time.monotonic() > deadline or not await self._poll(limit, 0):
                return

    async def _poll(self, limit: int, timeout_s: float) -> int:
        if time.monotonic() >= self._health_check_at:
            await self._check_health()
        polled = self._subscription.poll(limit, timeout_s)
        self._inbox.add(polled)
        self._worker.beat()
        await asyncio.sleep(0)  # lets a signal through
        return len(polled)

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
                is_too_large = any(map(self._size.learn_from, self._queue.batches))
                if isinstance(error, LeaseExpired) and len(self._queue.batches) > 1:
                    is_too_large, self._size.stretch = True, 1
                self._queue.start_over()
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
            self._failing_since, self._error, self._health_check_at = 0.0, "", 0.0
            self._subscription.pause_only(frozenset())
        return has_worked

    async def _work(self) -> bool:
        """Begin a batch if there is room, and finish those that may be. Returns whether it did either."""
        queue, inbox, surveyed = self._queue, self._inbox, self._survey.latest
        queue.renew_old_lease()
        inbox.note(surveyed)
        if stretches_in(queue.batches) < inbox.depth and all(batch.begun_at for batch in queue.batches):
            queue.add(inbox.take(*self._size.for_traffic_of(inbox.workspaces())))
        beginning = [batch for batch in queue.batches if not batch.begun_at]
        if beginning and surveyed.fault:
            raise TopicCompacted(surveyed.fault)
        await queue.begin(beginning, inbox)
        # Live traffic goes straight on, and its rows are appended only as it finishes.
        has_finished = await self._finish_if(lambda batch: not batch.last_turns)
        await self._share()
        return await self._finish_if(inbox.may_finish) or has_finished or bool(beginning)

    async def _finish_if(self, may_finish: Callable[[Batch], bool]) -> bool:
        if not self._queue.batches or not may_finish(self._queue.batches[0]):
            return False
        self._size.learn_from(await self._queue.finish_first())
        self._acknowledge()  # only now, after PostgreSQL's commit
        return True

    async def _share(self) -> None:
        queue = self._queue
        if self._inbox.wants_survey:
            self._survey.hurry()
            if clock_ms() > queue.checked_ms + _CHECK_GAP_MS:
                await self._try_aside(queue.check)
        try:
            queue.require_same_redis()
            await self._inbox.share(queue.batches, queue.checked_ms)
        except REDIS_ERRORS:
            if queue.batches:  # otherwise `_check_health` reports it
                raise

    def _note_failure(self, error: Exception, backoff_s: float) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        self._error = log.describe(error)
        self._worker.metrics.add(catalogue.RETRIES)
        self._worker.ready(False)
        log.error(
            f"{self._job.role}: batch failed, retrying",
            events=sum(len(batch.polled) for batch in self._queue.batches),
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
        done = self._queue.offsets.progress
        self._subscription.acknowledge({number: each.next_offset for number, each in done.items()})

    async def _check_health(self) -> None:
        """What is done every few seconds, whether batches succeed, fail or do not come."""
        surveyed, owned, metrics = self._survey.latest, self._subscription.owned, self._worker.metrics
        self._queue.require_same_topic(surveyed.topic)
        self._worker.beat()
        trouble = surveyed.error or surveyed.fault or self._subscription.refusal
        trouble = (
            await self._try_aside(self._queue.check)
            or await self._try_aside(self._job.check_health)
            or trouble
        )
        error = self._error or trouble
        unsaved = await self._try_aside(
            lambda conn: reports.save(conn, self._job.role, self._worker, owned, error)
        )
        if trouble and not self._error and self._throttle.allows("trouble"):
            log.warn(f"{self._job.role}: a service is unavailable", err=trouble)
        self._acknowledge()
        offsets = self._queue.offsets
        lags = {
            number: end - offsets.next_needed(number)
            for number, end in surveyed.ends.items()
            if number in owned
        }
        metrics.replace(catalogue.LAG, {str(partition): max(0, lag) for partition, lag in lags.items()})
        metrics.set(catalogue.PARTITIONS, len(owned))
        metrics.set(catalogue.KAFKA_UP, not surveyed.error)
        metrics.set(catalogue.BATCH_AGE, self._batch_age_s())
        self._worker.ready(not (error or unsaved))
        self._health_check_at = time.monotonic() + _HEALTH_CHECK_EVERY_S

    async def _try_aside(self, work: Callable[[Connection], Awaitable[None]]) -> str:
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
