"""One scenario on the real supervisor: prepare, warm up, measure, check."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
from redis import Redis

from loadtest import checks, history
from loadtest.commits import CommitWatch, percentiles_ms
from loadtest.recount import Recount
from loadtest.results import Check, Result
from loadtest.scenarios import Run
from loadtest.servers import Servers
from loadtest.tenants import Tenants
from loadtest.traffic import Traffic
from loadtest.usage import CpuMeter, resident_mb
from loadtest.workload import Column
from speculapro.base.telemetry import metrics
from speculapro.dev.supervised import Supervised
from speculapro.servers.process import wait_until
from speculapro.services.kafka.admin import Admin

TIMELINE_POINTS = 60


class StreamTest:
    def __init__(self, run: Run, servers: Servers, logs: Path) -> None:
        self._run, self._servers, self._logs = run, servers, logs
        workload, settings = run.workload, servers.settings
        self._start = workload.history + run.warm_up
        self._stop = self._start + run.measured
        self._table = workload.table(0, self._stop + checks.PROBE_RECORDS)
        run_id = None if servers.private else servers.run_id
        self._tenants = Tenants(settings, workload.workspaces, run.rules, run_id)
        self._topic = Admin(settings).topic(settings.topic)
        self._traffic = Traffic(settings, self._topic, workload, self._table, self._tenants.names)
        self._redis = Redis.from_url(settings.redis.url, socket_timeout=600) if servers.private else None

    def measure(self, *, reload: bool) -> Result:
        # Paced records stand for live traffic, though the workload's times are years ago.
        run, env = self._run, ({"SP_STREAM_SETTLE": "0s"} if self._run.paced else {}) | self._servers.env
        with ExitStack() as exits:
            asyncio.run(self._tenants.create(self._table.take(slice(run.workload.history))))
            self._fill_redis(exits, reload=reload)
            self._roles: dict[str, tuple[Supervised, CommitWatch]] = {}
            url = self._servers.settings.db_system_url
            for role in ("stream", "persist") if run.persisted else ("stream",):
                workers = exits.enter_context(Supervised(self._logs, env, role, run.workers))
                self._roles[role] = workers, exits.enter_context(CommitWatch(url, self._topic, role))
            self._workers = self._roles["stream"][0]
            wait_until(self._is_balanced, "the workers to share the partitions")
            self._traffic.send(run.workload.history, self._start)
            self._wait_for(run.workload.history, self._start)
            steps_before = self._step_totals(run.warm_up)
            with self._sampling() as timeline:
                meter, due = self._pace() if run.paced else self._release_backlog()
                committed, *stored = self._wait_for(self._start, self._stop)
                cpu_us = meter.microseconds_each(run.measured)
            steps = self._step_totals(run.warm_up + run.measured)
            memory = self._memory(timeline)
            hits, in_alerts = checks.read_hits(self._tenants)
            found = self._check(hits, in_alerts)
            if run.persisted:
                found.append(checks.stored(url, self._tenants, self._stop - run.workload.history))
        early = int((committed < due).sum())
        found[0].expect(not early, f"{early} records were committed before their clock started")
        hit_rows, alert_rows = self._rows(hits), self._rows([hit for hit in hits if hit.alerted])
        seconds = float(committed.max() - due[0])
        waits = {"record": committed - due, "alert": (committed - due)[alert_rows]} if run.paced else {}
        return Result(
            setup=self._setup(),
            records=run.measured,
            seconds=round(seconds, 3),
            per_second=round(run.measured / seconds),
            stored_per_second=round(run.measured / (stored[0].max() - due[0])) if stored else None,
            cpu_us=cpu_us,
            step_us={s: round((steps[s] - steps_before.get(s, 0)) * 1e6 / run.measured, 1) for s in steps},
            hit_share=round(len(hit_rows) / run.measured, 4),
            latency_ms={name: percentiles_ms(values) for name, values in waits.items() if len(values)},
            memory=memory,
            timeline=timeline[:: max(len(timeline) // TIMELINE_POINTS, 1)],
            checks=found,
        )

    def _fill_redis(self, exits: ExitStack, *, reload: bool) -> None:
        workload = self._run.workload
        if self._redis is None:
            exits.callback(lambda: asyncio.run(self._tenants.drop_tallies(self._topic)))
            asyncio.run(history.load(workload, self._tenants))
            return
        exits.enter_context(self._redis)
        self._empty_redis_mb = self._redis_mb()
        history.restore_or_load(workload, self._tenants, self._redis, reload=reload)

    def _is_balanced(self) -> bool:
        return all(self._is_shared_by(workers) for workers, _ in self._roles.values())

    def _is_shared_by(self, workers: Supervised) -> bool:
        workers.require_running()
        owned = [s.value for s in workers.metrics() if s.name == metrics.PARTITIONS.name]
        everyone = len(owned) == self._run.workers and sum(owned) == self._topic.partitions
        return everyone and max(owned) - min(owned) <= 1

    def _meter(self) -> CpuMeter:
        persisters = {"persisters": [self._roles["persist"][0].pid]} if self._run.persisted else {}
        return CpuMeter({"workers": [self._workers.pid], **persisters, **self._servers.pids})

    def _release_backlog(self) -> tuple[CpuMeter, Column]:
        with self._traffic.backlog(self._start, self._stop):
            meter, released = self._meter(), time.monotonic()
        return meter, np.full(self._run.measured, released)

    def _pace(self) -> tuple[CpuMeter, Column]:
        run = self._run
        return self._meter(), self._traffic.pace(self._start, self._stop, run.rate, run.linger_ms)

    def _wait_for(self, start: int, stop: int) -> list[Column]:
        """Returns when each of these records was committed, by each role."""
        places = self._traffic.places(start, stop)
        for workers, watch in self._roles.values():
            watch.wait_for(*places, workers.require_running)
        return [watch.times(*places) for _, watch in self._roles.values()]

    def _step_totals(self, records: int) -> dict[str, float]:
        """Seconds spent on each step of a batch, once the metrics have caught up with this many records."""
        wait_until(lambda: self._workers.total(metrics.RECORDS.name) >= records, "the workers' metrics", 30)
        totals: dict[str, float] = {}
        for sample in self._workers.metrics():
            if sample.name == f"{metrics.STEP_TIME.name}_sum":
                totals[sample.labels["step"]] = totals.get(sample.labels["step"], 0) + sample.value
        return totals

    def _redis_mb(self) -> float:
        return float(self._redis.info("memory")["used_memory"]) / 1e6 if self._redis else 0.0

    @contextmanager
    def _sampling(self) -> Iterator[list[dict[str, float]]]:
        timeline: list[dict[str, float]] = []
        began, pids = time.monotonic(), self._workers.worker_pids()

        def sample() -> None:
            point = {"second": round(time.monotonic() - began, 1), "worker_mb": resident_mb(pids)}
            timeline.append(point | ({"redis_mb": round(self._redis_mb(), 1)} if self._redis else {}))

        with _every_second(sample):
            yield timeline

    def _memory(self, timeline: list[dict[str, float]]) -> dict[str, float]:
        workers = {"worker_peak_mb": max(point["worker_mb"] for point in timeline)}
        if self._redis is None:
            return workers
        run, window_s = self._run, self._servers.settings.replay_ttl_s
        outlasts_window = run.paced and run.seconds > window_s
        in_window = run.rate * window_s if outlasts_window else run.warm_up + run.measured
        replay_bytes = history.replay_window_bytes(self._redis)
        tally_bytes = (self._redis_mb() - self._empty_redis_mb) * 1e6 - replay_bytes
        return workers | {
            "redis_peak_mb": max(point["redis_mb"] for point in timeline),
            "redis_kb_per_customer": round(tally_bytes / 1000 / run.workload.customers, 1),
            "redis_replay_bytes_per_record": round(replay_bytes / in_window),
        }

    def _check(self, hits: list[checks.StoredHit], in_alerts: int) -> list[Check]:
        recount, sent = Recount(self._table), self._table.take(slice(self._run.workload.history, self._stop))
        return [
            # Paced records are not put in order, and a moment between them is hours of their time.
            checks.totals(self._workers.total, len(sent), hits, in_alerts, in_order=not self._run.paced),
            checks.hit_values(recount, self._run.rules, hits),
            checks.hits_found(recount, self._tenants, sent, hits),
            asyncio.run(
                checks.final_tallies(recount, self._tenants, self._table.take(slice(self._stop, None)))
            ),
        ]

    def _rows(self, hits: list[checks.StoredHit]) -> list[int]:
        """Where the hits' records are among the measured ones."""
        return sorted({hit.position - self._start for hit in hits if hit.position >= self._start})

    def _setup(self) -> dict[str, object]:
        run, settings = self._run, self._servers.settings
        return {
            **asdict(run.workload),
            "rules": len(run.rules),
            "features": len(run.features),
            "workers": run.workers,
            "partitions": self._topic.partitions,
            "rate": run.rate if run.paced else None,
            "linger_ms": run.linger_ms if run.paced else None,
            "batch_max": settings.stream_batch_max,
            "replay_window_s": settings.replay_ttl_s,
            "servers": self._servers.description,
        }


@contextmanager
def _every_second(action: Callable[[], None]) -> Iterator[None]:
    """Also at the start and at the end."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(1):
            action()

    action()
    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    action()
