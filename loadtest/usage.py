"""CPU time and memory of process trees."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time of these processes and all their descendants, living or reaped."""
    total = 0.0
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    times = process.cpu_times()
                    total += times.user + times.system + times.children_user + times.children_system
    return total


def machine_cpu_seconds() -> float:
    """Time that any core was busy, or was taken away by the hypervisor."""
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system + times.irq + times.softirq + times.steal)


def resident_mb(pids: Iterable[int]) -> float:
    """Of the largest of these processes."""
    largest = 0
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            largest = max(largest, psutil.Process(pid).memory_info().rss)
    return round(largest / 1e6, 1)


class CpuMeter:
    """CPU time from now on, by named group of processes."""

    def __init__(self, groups: Mapping[str, list[int]]) -> None:
        self._groups = groups
        self._start = self._read()

    def _read(self) -> dict[str, float]:
        own = psutil.Process().cpu_times()
        return {
            **{name: cpu_seconds(pids) for name, pids in self._groups.items()},
            "harness": own.user + own.system,
            "machine": machine_cpu_seconds(),
        }

    def microseconds_each(self, records: int) -> dict[str, float]:
        """`total` adds up the groups. `other` is whatever else ran, which a quiet machine keeps near 0."""
        used = {name: (now - self._start[name]) * 1e6 / records for name, now in self._read().items()}
        used["total"] = sum(used[name] for name in self._groups)
        used["other"] = max(used.pop("machine") - used["total"] - used["harness"], 0)
        return {name: round(value, 1) for name, value in used.items()}
