"""Puts the workload's history into Redis through the feature store, and saves it for the next run."""

import asyncio
import gc
import hashlib
import os
import re
from dataclasses import replace
from itertools import filterfalse, islice
from pathlib import Path

import msgspec
from redis import Redis
from rich.console import Console
from rich.progress import Progress

from loadtest.tenants import Tenants
from loadtest.workload import Workload
from speculapro.features.keys import KEY_TTL_S, LAYOUT_VERSION
from speculapro.servers.process import wait_until
from speculapro.servers.programs import cache_directory
from speculapro.workspace.parties.book import PartyBook

BATCH = 10_000
_KEYS_AT_ONCE = 1_000
_SHORTEST_REPLAY_WINDOW_S = 1
_REPLAY_KEY = re.compile(rb"[^}]*}:(done\d|turn|turned)")  # as features/lua/release.lua names them
_SOURCES = ("workload.py", "messages.py")


async def load(workload: Workload, tenants: Tenants) -> None:
    """The same writes that workers make for `ingest --history`, without the trip through Kafka."""
    gc.set_threshold(50_000, 20, 100)  # as in a worker
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Loading history", total=workload.history)
        async with tenants.store(_SHORTEST_REPLAY_WINDOW_S) as store:
            size = max(BATCH // workload.records_a_day, 1) * workload.records_a_day
            for start in range(0, workload.history, size):
                days = workload.table(start, min(start + size, workload.history))
                for first in range(0, len(days), BATCH):
                    batch = days.take(slice(first, first + BATCH))
                    for plan, records in tenants.records(batch, workload.history):
                        find = PartyBook(plan.workspace).find
                        work = await store.begin(plan, records, await store.lease(), look_up=find)
                        await store.finish(work)
                        await store.release_finished(work)
                    progress.advance(task, len(batch))


def saved_path(workload: Workload, tenants: Tenants) -> Path:
    """Named by everything that decides what Redis holds after the history."""
    journals = sorted({feature.key for feature in tenants.plans[0].features if feature.needs_warm_up})
    sources = [Path(__file__).with_name(name).read_bytes() for name in _SOURCES]
    inputs = (LAYOUT_VERSION, replace(workload, hot_share=0), journals, tenants.settings.hash_key, sources)
    digest = hashlib.sha256(msgspec.json.encode(inputs)).hexdigest()[:16]
    return cache_directory() / "loadtest" / f"history-{digest}"


def restore_or_load(workload: Workload, tenants: Tenants, redis: Redis, *, reload: bool) -> None:
    """Fill a private, empty Redis. It always ends as restored, so that first and later runs are alike."""
    path = saved_path(workload, tenants)
    redis.config_set("appendonly", "no")
    if reload or not path.exists():
        asyncio.run(load(workload, tenants))
        _save(redis, path)
        redis.flushall()
    _restore(redis, path)
    redis.config_set("appendonly", "yes")
    wait_until(lambda: _has_written_its_file(redis), "Redis to write its AOF", timeout_s=1800)


def replay_window_bytes(redis: Redis) -> int:
    """Memory of the markers and snapshots of committed records."""
    keys = filter(_REPLAY_KEY.fullmatch, set(redis.scan_iter("*}:done?", count=_KEYS_AT_ONCE)))
    return sum(redis.memory_usage(key, samples=0) or 0 for key in keys)


def _save(redis: Redis, path: Path) -> None:
    """The file is chunks of keys and their dumps, each after its length."""
    path.parent.mkdir(parents=True, exist_ok=True)
    keys = filterfalse(_REPLAY_KEY.fullmatch, set(redis.scan_iter(count=_KEYS_AT_ONCE)))
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        with draft.open("wb") as file:
            while chunk := list(islice(keys, _KEYS_AT_ONCE)):
                pipeline = redis.pipeline(transaction=False)
                for key in chunk:
                    pipeline.dump(key)
                packed = msgspec.msgpack.encode(list(zip(chunk, pipeline.execute(), strict=True)))
                file.write(len(packed).to_bytes(8) + packed)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _restore(redis: Redis, path: Path) -> None:
    with path.open("rb") as file:
        while length := int.from_bytes(file.read(8)):
            pipeline = redis.pipeline(transaction=False)
            for key, dump in msgspec.msgpack.decode(file.read(length)):
                pipeline.restore(key, KEY_TTL_S * 1000, dump)
            pipeline.execute()


def _has_written_its_file(redis: Redis) -> bool:
    state = redis.info("persistence")
    return not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])
