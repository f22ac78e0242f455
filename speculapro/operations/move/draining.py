"""Waits for the workers to finish what a workspace has sent so far."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from speculapro.base.settings import Settings
from speculapro.casework import deferred
from speculapro.consumer import progress
from speculapro.services.kafka.admin import Admin
from speculapro.services.postgres.connect import Connection

PATIENCE_S = 10.0


class Drained(NamedTuple):
    left: list[str]  # what was undone when nothing had moved for too long
    topic_id: str = ""
    ends: Sequence[int] = ()  # of the partitions, when the wait began


async def drain(conn: Connection, settings: Settings, name: str, patience_s: float) -> Drained:
    """Other workspaces may go on sending, so it waits for where the topic ends now, and not for no lag."""
    settings.require("SP_KAFKA_BROKERS")
    admin = Admin(settings)
    topic = admin.topic(settings.topic)
    numbers = range(topic.partitions)
    firsts, ends = admin.first_offsets(topic.name, numbers), admin.end_offsets(topic.name, numbers)
    previous, deadline = None, 0.0
    while True:
        left = []
        for role, noun in (("stream", "the stream"), ("persist", "the persister")):
            done = await progress.next_offsets(conn, role, topic.identity)
            if lag := sum(max(0, ends[n] - max(firsts[n], done.get(n, 0))) for n in numbers):
                left.append(f"{noun} has {lag:,} records of the topic to read")
        if size := sum(each.size for each in await deferred.waiting(conn) if each.workspace == name):
            left.append(f"{size:,} hits or transactions are deferred")
        if left != previous:
            previous, deadline = left, time.monotonic() + patience_s
        if not left or time.monotonic() >= deadline:
            return Drained(left, topic.identity, [ends[n] for n in numbers])
        await asyncio.sleep(0.1)
