"""Results as tables."""

import statistics
from collections.abc import Mapping, Sequence

from loadtest.results import Result
from speculapro.cli.output import print_rows
from speculapro.features.keys import TAGS
from speculapro.operations.migrate import PARTITIONS

PROJECTED_WORKERS = (16, PARTITIONS)
SERVER_CORES = 8  # for PostgreSQL and for Kafka, in the projection
NOISY_SHARE = 0.1
_HELD_AGAINST = (("drain", "flink"), ("drain", "workspaces-x500"))


def relative_speed(results: Mapping[str, Result], name: str) -> float | None:
    """This scenario's speed over the drain's, if both drained the same basis."""
    drain, result = results.get("drain"), results[name]
    if drain is None or drain.basis != result.basis or result.setup.get("rate"):
        return None
    return result.per_second / drain.per_second


def project(cpu_us: Mapping[str, float], workers: int, shards: int) -> tuple[int, str]:
    """Records a second if CPU for each record stays as measured, and the part that runs out first."""
    cores = {"workers": workers, "redis": shards, "postgres": SERVER_CORES, "kafka": SERVER_CORES}
    return min((round(count * 1e6 / cpu_us[part]), part) for part, count in cores.items() if cpu_us[part])


def print_report(results: Mapping[str, Result]) -> None:
    _print([_speed_row(results, name) for name in results])
    _print([_latency_row(name, of, result) for name, result in results.items() for of in result.latency_ms])
    _print([_memory_row(name, result) for name, result in results.items() if result.memory])
    if (drain := results.get("drain")) and "redis" in drain.cpu_us:
        _print([_projection_row(drain, n, shards) for n in PROJECTED_WORKERS for shards in (1, len(TAGS))])


def print_comparison(results: Mapping[str, Result]) -> None:
    """Of one command's results: medians with their ranges, and their ratios to what they are held against."""
    spreads = [{"scenario": name, **_spreads(each)} for name, each in results.items() if each.rounds]
    pairs = [(name.partition("@")[0], name) for name in results if "@" in name]
    pairs += [pair for pair in _HELD_AGAINST if results.keys() >= set(pair)]
    _print(spreads)
    _print([{"scenario": a, "against": b, **_ratios(results[a], results[b])} for a, b in pairs])


def _by_figure(result: Result) -> dict[str, list[float]]:
    return {name: [each[name] for each in result.rounds or [result.figures]] for name in result.figures}


def _spreads(result: Result) -> dict[str, str]:
    return {
        name: f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"
        for name, values in _by_figure(result).items()
    }


def _ratios(ours: Result, theirs: Result) -> dict[str, str]:
    other = {name: statistics.median(values) for name, values in _by_figure(theirs).items()}
    return {
        name: f"{statistics.median(values) / other[name]:.2f}x"
        for name, values in _by_figure(ours).items()
        if other.get(name)
    }


def problems(name: str, result: Result) -> list[str]:
    lines = [
        f"{name}: FAILED {check.wrong:,} of {check.compared:,}: {check.name}: {check.examples[0]}"
        for check in result.checks
        if check.wrong
    ]
    on_own_servers = "workers" in result.cpu_us and "redis" not in result.cpu_us  # they count as `other`
    share = result.cpu_us["other"] / max(result.cpu_us["total"], 1)
    if share > NOISY_SHARE and not on_own_servers:
        lines.append(f"{name}: other programs used {share:.0%} as much CPU as the test; the machine is busy")
    return lines


def _print(rows: Sequence[Mapping[str, object]]) -> None:
    if rows:
        print()
        columns = dict.fromkeys((name for row in rows for name in row), "")
        print_rows([{**columns, **row} for row in rows], list(columns), "table")


def _figure(value: float | None, form: str = ",.0f") -> str:
    return "" if value is None else format(value, form)


def _speed_row(results: Mapping[str, Result], name: str) -> dict[str, object]:
    result = results[name]
    return {
        "scenario": name,
        "txn/s": _figure(result.per_second),
        **({"stored/s": _figure(result.stored_per_second)} if result.stored_per_second else {}),
        "of drain": _figure(relative_speed(results, name), ".0%"),
        "cpu us": _figure(result.cpu_us["total"]),
        **{part: _figure(result.cpu_us.get(part)) for part in ("workers", "redis", "postgres", "kafka")},
        "hitting": _figure(result.hit_share, ".1%"),
        "checks": "passed" if result.correct else "FAILED",
    }


def _latency_row(name: str, of: str, result: Result) -> dict[str, object]:
    levels = {f"{level} ms": _figure(ms) for level, ms in result.latency_ms[of].items()}
    return {"scenario": name, "txn/s": _figure(result.setup["rate"]), "to committed": of, **levels}


def _memory_row(name: str, result: Result) -> dict[str, object]:
    return {
        "scenario": name,
        "worker mb": _figure(result.memory["worker_peak_mb"]),
        "redis mb": _figure(result.memory.get("redis_peak_mb")),
        "kb a customer": _figure(result.memory.get("redis_kb_per_customer"), ".1f"),
        "replay bytes a txn": _figure(result.memory.get("redis_replay_bytes_per_record")),
    }


def _projection_row(drain: Result, workers: int, shards: int) -> dict[str, object]:
    per_second, limit = project(drain.cpu_us, workers, shards)
    return {"workers": workers, "redis shards": shards, "txn/s on paper": _figure(per_second), "limit": limit}
