"""The catalogue of metrics, and the plain numbers that a process keeps for them."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

Series = tuple[str, tuple[str, ...]]  # a metric's name and its label values


@dataclass(frozen=True)
class Metric:
    name: str
    kind: str  # counter, gauge or histogram
    help: str
    labels: tuple[str, ...]  # the supervisor adds `worker`


CATALOGUE: dict[str, Metric] = {}
BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)


def _metric(kind: str, name: str, description: str, *labels: str) -> Metric:
    metric = CATALOGUE[f"speculapro_{name}"] = Metric(f"speculapro_{name}", kind, description, labels)
    return metric


# Kept by the supervisor.
WORKER_READY = _metric("gauge", "worker_ready", "1 while the worker is running and able to work.")
RESTARTS = _metric("counter", "worker_restarts_total", "Workers replaced: exit, hung or reload.", "reason")

# Every worker.
CPU = _metric("counter", "worker_cpu_seconds_total", "CPU time used.")
MEMORY = _metric("gauge", "worker_memory_bytes", "Resident memory.")

# The stream and persist roles.
LAG = _metric("gauge", "consumer_lag", "Records on the partition that are not yet done.", "partition")
PARTITIONS = _metric("gauge", "consumer_partitions", "Partitions that the worker owns.")
KAFKA_UP = _metric("gauge", "kafka_up", "1 if Kafka answered the worker's last question about the topic.")
RECORDS = _metric("counter", "records_total", "Records done, unreadable ones included.")
REPLAYED = _metric("counter", "records_replayed_total", "Records delivered again and passed over.")
UNREADABLE = _metric("counter", "records_unreadable_total", "Records that could not be read.", "reason")
LOST = _metric("counter", "records_lost_total", "Records that Kafka deleted before they were read.")
RETRIES = _metric("counter", "batch_retries_total", "Failed attempts at a batch.")
BATCH_AGE = _metric("gauge", "batch_age_seconds", "How long the current batch has been failing, else 0.")
ROLLBACKS = _metric(
    "counter", "rollbacks_total", "Times that a server was found to have gone back.", "server"
)
STEP_TIME = _metric("histogram", "batch_step_seconds", "Time spent on each step of a batch.", "step")
DELAY = _metric("histogram", "record_delay_seconds", "From a record's Kafka timestamp to its commit.")

# The stream role.
HITS = _metric("counter", "hits_total", "Hits recorded.", "workspace")
ALERTS = _metric("counter", "alerts_total", "Alerts opened.", "workspace")
RULE_ERRORS = _metric("counter", "rule_errors_total", "Evaluations that failed.", "workspace", "rule")
DUPLICATES = _metric("counter", "records_duplicate_total", "Transactions passed over as a repeated identity.")
UPDATES = _metric("counter", "payment_updates_total", "Records that updated a known payment.", "workspace")
UNKNOWN_REVERSALS = _metric(
    "counter",
    "reversals_unknown_total",
    "Reversals that named no known payment, and undid nothing.",
    "workspace",
)
INEXACT = _metric("counter", "readings_inexact_total", "Transactions with a value that may be off.")
RECOUNTED = _metric("counter", "records_recounted_total", "Records tallied again because Redis lost them.")
DEFERRED_AGE = _metric(
    "gauge",
    "deferred_age_seconds",
    "How long work for a slow rule or a locked alert has waited.",
    "workspace",
)
STORE_EMPTIED = _metric(
    "gauge", "feature_store_emptied", "1 from when Redis lost the tallies until a rebuild.", "workspace"
)

# The persist role.
STORED = _metric("counter", "records_stored_total", "Records stored for the first time.", "workspace")
DEAD_LETTERS = _metric("counter", "dead_letters_total", "Records moved to the dead-letter topic.", "reason")

# The API role.
REQUESTS = _metric("counter", "api_requests_total", "Requests answered.", "route", "status")
REQUEST_TIME = _metric("histogram", "api_request_seconds", "Time taken to answer a request.", "route")
DECISIONS = _metric("counter", "decisions_total", "Decisions answered.", "workspace", "decision")
DEGRADED = _metric("counter", "api_degraded_total", "Answers marked as degraded.", "reason")

# The console role.
CONSOLE_REQUESTS = _metric("counter", "console_requests_total", "Requests answered.", "route", "status")
CONSOLE_TIME = _metric("histogram", "console_request_seconds", "Time taken to answer a request.", "route")
SIGN_INS = _metric("counter", "console_sign_ins_total", "Attempts to sign in.", "way", "result")

# The worker role, which also counts its hits.
RUNS = _metric(
    "counter", "scheduled_runs_total", "Runs: ok, cut_short or failed.", "workspace", "rule", "outcome"
)
RUN_TIME = _metric("histogram", "scheduled_run_seconds", "Time taken to read and search for one rule.")
OVERDUE = _metric("gauge", "scheduled_overdue_seconds", "How late the most overdue rule is.", "workspace")
FAILING = _metric(
    "gauge", "scheduled_rules_failing", "Scheduled versions whose last run failed.", "workspace"
)
SCREENING_AGE = _metric(
    "gauge", "screening_waiting_seconds", "How long customers have waited to be screened.", "workspace"
)
REMOVAL_AGE = _metric(
    "gauge",
    "removal_waiting_seconds",
    "How long an erasure or a pass of retention has been due.",
    "workspace",
)
EXPIRED = _metric("counter", "expired_rows_total", "Rows that retention removed.", "workspace")
DELIVERIES = _metric(
    "counter",
    "deliveries_total",
    "Attempts to deliver an event: delivered or failed.",
    "workspace",
    "outcome",
)
DELIVERY_AGE = _metric(
    "gauge", "delivery_waiting_seconds", "How long the oldest undelivered event has waited.", "workspace"
)
GIVEN_UP = _metric("gauge", "deliveries_given_up", "Events that are no longer tried.", "workspace")


class Metrics(msgspec.Struct):
    """One process's numbers. Label values follow the metric, in the catalogue's order."""

    counters: dict[Series, float] = {}
    gauges: dict[Series, float] = {}
    histograms: dict[Series, list[float]] = {}  # a count per bucket, the overflow, then the sum

    def add(self, metric: Metric, amount: float = 1, *labels: str) -> None:
        series = (metric.name, labels)
        self.counters[series] = self.counters.get(series, 0) + amount

    def set(self, metric: Metric, value: float, *labels: str) -> None:
        self.gauges[metric.name, labels] = float(value)

    def replace(self, metric: Metric, values: Mapping[str, float]) -> None:
        """Set a gauge of one label, dropping the series that are not named."""
        self.gauges = {series: value for series, value in self.gauges.items() if series[0] != metric.name}
        self.gauges.update({(metric.name, (label,)): value for label, value in values.items()})

    def observe(self, metric: Metric, seconds: float, *labels: str) -> None:
        cells = self._cells((metric.name, labels))
        cells[bisect_left(BUCKETS_S, seconds)] += 1
        cells[-1] += seconds

    def observe_all(self, metric: Metric, seconds: list[float]) -> None:
        """Observe a batch of values at the cost of a sort, not of a call each."""
        cells, ordered, below = self._cells((metric.name, ())), sorted(seconds), 0
        for index, bound in enumerate((*BUCKETS_S, float("inf"))):
            upto = bisect_right(ordered, bound)
            cells[index] += upto - below
            below = upto
        cells[-1] += sum(ordered)

    def total(self, metric: Metric) -> float:
        """The sum over a counter's or a gauge's series."""
        return sum(value for (name, _), value in (self.counters | self.gauges).items() if name == metric.name)

    def mean(self, metric: Metric, *labels: str) -> float:
        *counts, seconds = self.histograms.get((metric.name, labels), [0.0])
        return seconds / max(1, sum(counts))

    def absorb(self, other: "Metrics") -> None:
        """Add another's counters and histograms to these."""
        for series, value in other.counters.items():
            self.counters[series] = self.counters.get(series, 0) + value
        for series, cells in other.histograms.items():
            self.histograms[series] = [a + b for a, b in zip(self._cells(series), cells, strict=True)]

    def _cells(self, series: Series) -> list[float]:
        if series not in self.histograms:
            self.histograms[series] = [0.0] * (len(BUCKETS_S) + 2)
        return self.histograms[series]
