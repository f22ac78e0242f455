"""When each record's batch was committed, as seen from outside the workers.

A batch writes its partition's progress in the transaction that holds its hits and alerts, so the moment
at which progress can be read is the moment at which they can.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
import psycopg

from loadtest.workload import Column
from speculapro.base.errors import UserError
from speculapro.services.kafka.admin import Topic

POLL_S = 0.01
STALL_S = 120
_PROGRESS = """
SELECT array_agg(partition), array_agg(next_offset) FROM progress WHERE role = %s AND topic_id = %s"""


class CommitWatch:
    def __init__(self, url: str, topic: Topic, role: str = "stream") -> None:
        self._url, self._topic, self._role = url, topic, role
        self._seen: list[tuple[float, Column]] = [(time.monotonic(), np.zeros(topic.partitions, np.int64))]
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._watching = self._thread.submit(self._watch)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.shutdown()

    def wait_for(self, partitions: Column, offsets: Column, require_workers: Callable[[], None]) -> None:
        """Until all of these records are committed."""
        ends = np.zeros(self._topic.partitions, np.int64)
        np.maximum.at(ends, partitions, offsets + 1)
        began = time.monotonic()
        while (left := np.maximum(ends - self._seen[-1][1], 0).sum()) > 0:
            require_workers()
            if self._watching.done():
                self._watching.result()
            if time.monotonic() - max(began, self._seen[-1][0]) > STALL_S:
                raise UserError(f"the workers committed nothing for {STALL_S} s, with {left:,} records left")
            time.sleep(5 * POLL_S)  # the watching thread keeps the times

    def times(self, partitions: Column, offsets: Column) -> Column:
        return commit_times(self._seen[:], partitions, offsets)

    def _watch(self) -> None:
        place = [self._role, self._topic.identity]
        with psycopg.connect(self._url, autocommit=True) as conn:
            while not self._stopping.wait(POLL_S):
                [(partitions, offsets)] = conn.execute(_PROGRESS, place, binary=True)
                progress = self._seen[-1][1].copy()
                progress[partitions or []] = offsets or []
                if (progress != self._seen[-1][1]).any():
                    self._seen.append((time.monotonic(), progress))


def commit_times(seen: list[tuple[float, Column]], partitions: Column, offsets: Column) -> Column:
    """For each record, the first time at which its partition's next offset was seen to be past it."""
    times, progress = (np.array(column) for column in zip(*seen, strict=True))
    committed = np.empty(len(offsets))
    for partition in np.unique(partitions):
        rows = partitions == partition
        committed[rows] = times[np.searchsorted(progress[:, partition], offsets[rows], "right")]
    return committed


def percentiles_ms(seconds: Column) -> dict[str, float]:
    levels = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "max": 100}
    values = np.percentile(seconds * 1000, list(levels.values()), method="higher")
    return {name: round(float(value), 1) for name, value in zip(levels, values, strict=True)}
