"""A worker's part in deliveries: a task for each receiver, so that none waits for another."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import psycopg

from speculapro.base.settings import Settings
from speculapro.base.telemetry import log
from speculapro.base.telemetry import metrics as catalogue
from speculapro.casework import feed
from speculapro.consumer.database import Database
from speculapro.deliveries import outbox, sending, webhooks
from speculapro.deliveries.addresses import AllowedRanges
from speculapro.services.postgres.connect import Connection

_MOST_RECEIVERS = 1000
_RENEW_EVERY_S = outbox.LEASE.total_seconds() / 5
_LAST_WORD_S = 1.0


class Deliveries:
    def __init__(self, settings: Settings, metrics: catalogue.Metrics) -> None:
        self._settings = settings
        self._metrics = metrics
        self._database, self._database_turn = Database(settings), asyncio.Lock()
        self._topic = sending.AlertsTopic(settings)
        self._serving: dict[asyncio.Task[None], outbox.Claim] = {}
        self._renew_at = 0.0
        self._throttle = log.Throttle(60)

    async def turn(self, conn: Connection) -> None:
        for task in [each for each in self._serving if each.done()]:
            await outbox.renew(conn, [self._serving.pop(task)], timedelta(0))
            task.result()
        if self._serving and time.monotonic() > self._renew_at:
            await outbox.renew(conn, [*self._serving.values()])
            self._renew_at = time.monotonic() + _RENEW_EVERY_S
        await outbox.queue_events(conn, self._settings.alerts_topic)
        for claim in await outbox.claim(
            conn, self._settings.alerts_topic, _MOST_RECEIVERS - len(self._serving)
        ):
            self._serving[asyncio.create_task(self._serve(claim))] = claim

    async def measure(self, conn: Connection) -> None:
        await feed.note_overdue_cases(conn)
        found = await webhooks.backlogs(conn)
        self._metrics.replace(catalogue.DELIVERY_AGE, {each.workspace: each.age_s for each in found})
        self._metrics.replace(catalogue.GIVEN_UP, {each.workspace: each.given_up for each in found})

    async def stop(self) -> None:
        """What is under way is sent again by whoever comes next."""
        for task in self._serving:
            task.cancel()
        if self._serving:
            await asyncio.wait(self._serving, timeout=_LAST_WORD_S)
            with suppress(psycopg.Error, TimeoutError):
                async with asyncio.timeout(_LAST_WORD_S), self._session() as conn:
                    await outbox.renew(conn, [*self._serving.values()], timedelta(0))

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[Connection]:
        async with self._database_turn, self._database.session() as conn:
            yield conn

    async def _serve(self, claim: outbox.Claim) -> None:
        settings = self._settings
        async with sending.open_session(claim.url, AllowedRanges(settings.webhook_allow)) as session:
            while True:
                async with self._session() as conn:
                    messages = await outbox.due(conn, claim, settings.console.url)
                if not messages:
                    return
                if claim.style == "kafka":
                    done = await self._topic.publish(claim.workspace, messages)
                else:
                    done = await sending.post(session, claim.url, claim.style, claim.secret, messages)
                async with self._session() as conn:
                    await outbox.record(conn, claim, done, settings.webhook_give_up_s)
                for outcome, positions in (("delivered", done.delivered), ("failed", done.failed)):
                    self._metrics.add(catalogue.DELIVERIES, len(positions), claim.workspace, outcome)
                if done.failed:
                    if self._throttle.allows(str(claim.id)):
                        about = {"workspace": claim.workspace, "webhook": claim.id}
                        log.warn("worker: an event did not arrive", **about, err=min(done.failed.values()))
                    return
