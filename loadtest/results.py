"""What a scenario measured and checked, and the JSON file in which results gather."""

import os
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import psutil

from speculapro.base.errors import UserError

MAX_EXAMPLES = 5


class Check(msgspec.Struct):
    name: str
    compared: int = 0
    wrong: int = 0
    examples: list[str] = []

    def expect(self, holds: bool, otherwise: str) -> None:
        self.compared += 1
        if not holds:
            self.wrong += 1
            if len(self.examples) < MAX_EXAMPLES:
                self.examples.append(otherwise)


def _machine() -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "cpu": next(models, platform.machine()),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "python": platform.python_version(),
        "speculapro": version("speculapro"),
    }


class Result(msgspec.Struct, kw_only=True, omit_defaults=True):
    basis: str = ""  # results with the same basis differ only by their scenario
    setup: dict[str, Any]  # the workload, the rules, the workers and the servers
    records: int
    seconds: float
    per_second: float
    cpu_us: dict[str, float]  # for each record
    checks: list[Check]
    stored_per_second: float | None = None  # by the persister, if it ran too
    step_us: dict[str, float] = {}  # time in each step of a batch, waiting included
    hit_share: float | None = None
    latency_ms: dict[str, dict[str, float]] = {}
    memory: dict[str, float] = {}
    timeline: list[dict[str, float]] = []
    rounds: list[dict[str, float]] = []  # the `figures` of each, if it was run more than once
    machine: dict[str, Any] = msgspec.field(default_factory=_machine)
    measured_at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))

    @property
    def correct(self) -> bool:
        return not any(check.wrong for check in self.checks) and any(check.compared for check in self.checks)

    @property
    def p99_ms(self) -> float | None:
        """To the committed alert, or record if there was none."""
        waits = self.latency_ms.get("alert") or self.latency_ms.get("record")
        return waits["p99"] if waits else None

    @property
    def figures(self) -> dict[str, float]:
        """Those that are compared between rounds and between releases."""
        found = {
            "txn/s": self.per_second,
            "stored/s": self.stored_per_second,
            "cpu us": self.cpu_us["total"],
            "redis us": self.cpu_us.get("redis"),
            "p99 ms": self.p99_ms,
            "kb a customer": self.memory.get("redis_kb_per_customer"),
            "replay bytes": self.memory.get("redis_replay_bytes_per_record"),
        }
        return {name: value for name, value in found.items() if value is not None}


def middle_of(rounds: list[Result]) -> Result:
    """The round with the median CPU, or one that failed a check, with the figures of all."""
    ordered = sorted(rounds, key=lambda each: each.cpu_us["total"])
    chosen = next((each for each in rounds if not each.correct), ordered[len(rounds) // 2])
    return msgspec.structs.replace(chosen, rounds=[each.figures for each in rounds] * (len(rounds) > 1))


def read_results(path: Path) -> dict[str, Result]:
    if not path.exists():
        return {}
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Result])
    except msgspec.DecodeError as error:
        raise UserError(f"{path} does not hold results ({error}); move it, or give another --out") from None


def add_result(path: Path, name: str, result: Result) -> None:
    """Replaces an earlier result of that name and keeps the others."""
    results = {**read_results(path), name: result}
    draft = path.with_suffix(".tmp")
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    draft.replace(path)
