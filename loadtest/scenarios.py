"""What each scenario changes in the standard run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from loadtest import rulesets
from loadtest.workload import Workload
from speculapro.features.definitions import Feature
from speculapro.operations.migrate import PARTITIONS
from speculapro.rules.definition import Rule

STANDARD_RULES = Path(__file__).with_name("rules.yaml")
SOAK_REPLAY_WINDOW = "5m"
# librdkafka sends a request for each partition. Sent sooner, they cost the broker as much as the workers.
USUAL_LINGER_MS = 250


@dataclass(frozen=True, kw_only=True)
class Run:
    workload: Workload
    rules: list[Rule]
    workers: int
    records: int  # in a backlog; a fifth as many go first, to warm up
    rate: int  # records a second, when paced
    seconds: float  # of pacing
    soak_seconds: float
    linger_ms: int = USUAL_LINGER_MS  # of the paced sender
    partitions: int = PARTITIONS
    paced: bool = False
    persisted: bool = False  # as many persist workers run too
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def warm_up(self) -> int:
        return max(self.records // 5, 1)

    @property
    def measured(self) -> int:
        return max(round(self.rate * self.seconds), 1) if self.paced else self.records

    @property
    def features(self) -> list[Feature]:
        return list({each.key: each for rule in self.rules for each in rule.features.values()}.values())

    def with_workload(self, **changes: Any) -> "Run":
        return replace(self, workload=replace(self.workload, **changes))


def _soak(run: Run) -> Run:
    settings = {"SP_STREAM_REPLAY_TTL": SOAK_REPLAY_WINDOW, **run.settings}
    return replace(run, paced=True, seconds=run.soak_seconds, settings=settings)


def _more_history(run: Run) -> Run:
    # Ten times the payments would pass most limits all the time, and measure hits instead of history.
    return replace(run.with_workload(daily_records=10), rules=rulesets.on_large_amounts(run.rules))


def _sparse(run: Run) -> Run:
    more = run.with_workload(
        customers=run.workload.customers * 10, history_days=max(run.workload.history_days // 2, 1)
    )
    return replace(more, records=max(run.records // 4, 1))


STREAM: dict[str, Callable[[Run], Run]] = {
    "drain": lambda run: run,
    "one-worker": lambda run: replace(run, workers=1),
    "latency": lambda run: replace(run, paced=True),
    "sparse": _sparse,
    "persisted": lambda run: replace(run, persisted=True),
    "hot": lambda run: run.with_workload(hot_share=0.5),
    "all-hit": lambda run: replace(run, rules=[*run.rules, rulesets.always_hits()]),
    "rules-x10": lambda run: replace(run, rules=rulesets.tenfold(run.rules)),
    "workspaces-x10": lambda run: run.with_workload(workspaces=10),
    "workspaces-x500": lambda run: run.with_workload(workspaces=500),
    "customers-x10": lambda run: run.with_workload(customers=run.workload.customers * 10),
    "history-x10": _more_history,
    "soak": _soak,
}
CEILING = "ceiling"
BASELINES = ("postgres", "flink")
IN_EVERY_RELEASE = ("drain", "one-worker", "latency", "sparse", "customers-x10")
GROUPS = {
    "standard": ("drain", "one-worker", "latency", *BASELINES),
    "growth": ("drain", "hot", "all-hit", "rules-x10", "workspaces-x10", "customers-x10", "history-x10"),
    "budgets": ("drain", "flink", "sparse", "latency", "persisted", "workspaces-x500"),
}
NAMES = (*GROUPS, *STREAM, CEILING, *BASELINES)


def expand(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(scenario for name in names for scenario in GROUPS.get(name, [name])))
