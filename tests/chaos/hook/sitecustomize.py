"""Lets a chaos run stop a worker at any await. Python loads it through PYTHONPATH.

It knows nothing of a batch's steps: it wraps the role's `run`, every task, and the client libraries.
"""

import asyncio
import json
import os
import signal
import threading
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from weakref import WeakSet

import confluent_kafka
from redis.asyncio.connection import Connection

from tests.chaos.panel import ACTIONS, Panel

PANEL = Panel.at(Path(os.environ["CHAOS_PANEL"]))
REDIS_PROXIES = json.loads(os.environ["CHAOS_REDIS_PROXIES"])
members = WeakSet()


class Consumer(confluent_kafka.Consumer):
    """A member is busy while it has fetched records that are not committed, or is fetching old ones again."""

    def subscribe(self, topics, on_assign, on_revoke, on_lost):
        def forgetting(callback, consumer, places):
            for place in places:
                self.fetched.pop(place.partition, None)
            callback(consumer, places)

        self.polling, self.fetched = threading.RLock(), {}
        members.add(self)
        super().subscribe(topics, on_assign, partial(forgetting, on_revoke), partial(forgetting, on_lost))

    def resume(self, places):
        super().resume(places)
        # The client would sleep for up to a second before it fetched again. A request wakes it.
        with suppress(confluent_kafka.KafkaException):
            for place in places[:1]:
                self.get_watermark_offsets(place, timeout=0.02)

    def consume(self, *args, **options):
        if self not in members:
            return super().consume(*args, **options)
        with self.polling:
            items = super().consume(*args, **options)
        news = {item.partition(): item.offset() for item in items if not item.error()}
        self.fetched |= news
        PANEL.busy = bool(news) or any(last >= PANEL.done[n] for n, last in self.fetched.items())
        return items


class Watched(Coroutine):
    """A task's coroutine, with each suspension counted."""

    def __init__(self, inner):
        self._inner = inner

    def send(self, value):
        return suspended(self._inner.send(value))

    def throw(self, *error):
        return suspended(self._inner.throw(*error))

    def __await__(self):
        raise TypeError("only a task runs this")


def suspended(awaited):
    if PANEL.busy:
        PANEL.awaits += 1
        if PANEL.awaits >= (due := PANEL.trip_at) > PANEL.tripped_at:
            action, PANEL.tripped_at = ACTIONS[PANEL.action], due
            act(action)
    return awaited


def act(action):
    if action in ("pause", "freeze"):
        return os.kill(os.getpid(), signal.SIGSTOP)
    if action == "leave":
        return os.kill(os.getpid(), signal.SIGTERM)
    if members:
        PANEL.busy = False
    if action == "crash":
        # Only Kafka is told, which saves waiting out the session. The alarm is fatal, if Kafka is down.
        signal.alarm(1)
        for member in list(members):
            with suppress(Exception), member.polling:
                member.close()
    os.kill(os.getpid(), signal.SIGKILL)


def watch(run):
    async def watched(settings, worker):
        PANEL.pid = os.getpid()
        while PANEL.away and not worker.stopping.is_set():
            await worker.sleep(0.05)
        asyncio.get_running_loop().set_task_factory(
            lambda loop, work, **options: asyncio.Task(Watched(work), loop=loop, **options)
        )
        try:
            await asyncio.create_task(run(settings, worker))
        finally:
            if members:
                PANEL.busy = False

    return watched


def through_proxy(connection):
    """Not a setting, since Sentinel names the primary itself."""
    return {"host": connection.host, "port": REDIS_PROXIES.get(str(connection.port), connection.port)}


confluent_kafka.Consumer = Consumer
Connection._connection_arguments = through_proxy
for name in ("speculapro.consumer.loop", "speculapro_supervisor.slot"):
    module = import_module(name)
    module._FIRST_BACKOFF_S, module._MAX_BACKOFF_S = 0.01, 0.1
role = import_module(f"speculapro.roles.{os.environ['CHAOS_ROLE']}.role")
role.run = watch(role.run)
