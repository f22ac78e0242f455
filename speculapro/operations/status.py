"""How far behind a role is, and what its workers are doing."""

import asyncio
import time

import msgspec

from speculapro.base.settings import Settings
from speculapro.casework.deferred import Waiting, waiting
from speculapro.consumer import progress, reports
from speculapro.services.kafka.admin import Admin
from speculapro.services.postgres.connect import Connection, require_system_role
from speculapro.services.postgres.migrate import database
from speculapro.workspace.rules import schedules

_LOOK_EVERY_S = 0.2


class PartitionStatus(msgspec.Struct, frozen=True):
    partition: int
    next_offset: int
    end_offset: int
    lag: int
    lost: int  # deleted by Kafka before they were read, and not yet passed by a worker


class Status(msgspec.Struct, frozen=True):
    partitions: list[PartitionStatus]
    workers: list[reports.WorkerStatus]
    deferred: list[Waiting]

    @property
    def lag(self) -> int:
        return sum(each.lag for each in self.partitions) + sum(each.size for each in self.deferred)

    @property
    def lost(self) -> int:
        return sum(partition.lost for partition in self.partitions)


async def read_status(conn: Connection, admin: Admin, settings: Settings, role: str) -> Status:
    topic = admin.topic(settings.topic)
    numbers = range(topic.partitions)
    done = await progress.next_offsets(conn, role, topic.identity)
    ends, firsts = admin.end_offsets(topic.name, numbers), admin.first_offsets(topic.name, numbers)
    done = dict.fromkeys(numbers, 0) | (done or firsts)  # a first start begins with what Kafka still has
    partitions = [
        PartitionStatus(n, done[n], ends[n], max(0, ends[n] - done[n]), max(0, firsts[n] - done[n]))
        for n in numbers
    ]
    workers = await reports.recent(conn, role)
    for worker in workers:
        worker.partitions = len(worker.owned)
        worker.lag = sum(each.lag for each in partitions if each.partition in worker.owned)
    return Status(partitions, workers, await waiting(conn) if role == "stream" else [])


def describe_waiting(waiting: Waiting) -> str:
    if waiting.kind == "hits":
        what = "hits wait to be recorded"
        remedy = "if workers are running, end the PostgreSQL transaction that has their alerts locked"
    else:
        what = "transactions wait for rules with loops"
        remedy = "shorten the lists that they loop over, use `in`, or add stream workers"
    return f"{waiting.workspace}: {waiting.size} {what}, the oldest for {waiting.age_s:.0f} s; {remedy}"


async def wait_for_no_lag(settings: Settings, role: str, timeout_s: float) -> Status:
    """The first status without lag, or the last one before the time is up."""
    settings.require("SP_DB_URL", "SP_KAFKA_BROKERS")
    async with database(settings.db_url) as conn:
        admin, deadline = Admin(settings), time.monotonic() + timeout_s
        while (status := await read_status(conn, admin, settings, role)).lag and time.monotonic() < deadline:
            await asyncio.sleep(_LOOK_EVERY_S)
    return status


async def wait_for_no_due_rule(
    settings: Settings, timeout_s: float
) -> tuple[list[reports.WorkerStatus], list[schedules.Standing]]:
    """The worker role's workers, and the scheduled rules that are still due."""
    settings.require("SP_DB_URL")
    async with database(settings.db_system_url) as conn:
        await require_system_role(conn)
        deadline = time.monotonic() + timeout_s
        while True:
            due = [each for each in await schedules.of_all_workspaces(conn) if each.overdue_s]
            if not due or time.monotonic() >= deadline:
                return await reports.recent(conn, "worker"), due
            await asyncio.sleep(_LOOK_EVERY_S)
