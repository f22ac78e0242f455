"""The workers' numbers in Prometheus's text format."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from speculapro.base.telemetry.metrics import BUCKETS_S, CATALOGUE, Metrics, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BOUNDS = [floatToGoString(bound) for bound in (*BUCKETS_S, float("inf"))]  # type: ignore[no-untyped-call]


def render(by_worker: Mapping[int, Metrics]) -> bytes:
    return generate_latest(_Workers(by_worker))


class _Workers(Collector):
    def __init__(self, by_worker: Mapping[int, Metrics]) -> None:
        self._by_worker = by_worker

    def collect(self) -> Iterator[Family]:
        families = {
            name: Family(name.removesuffix("_total"), metric.help, metric.kind)
            for name, metric in CATALOGUE.items()
        }
        for worker, metrics in self._by_worker.items():
            for series, value in (metrics.counters | metrics.gauges).items():
                families[series[0]].add_sample(series[0], _labels(worker, series), value)
            for series, cells in metrics.histograms.items():
                _add_histogram(families[series[0]], _labels(worker, series), cells)
        return (family for family in families.values() if family.samples)


def _labels(worker: int, series: Series) -> dict[str, str]:
    name, values = series
    return {"worker": str(worker), **dict(zip(CATALOGUE[name].labels, values, strict=True))}


def _add_histogram(family: Family, labels: dict[str, str], cells: list[float]) -> None:
    counts = list(accumulate(cells[:-1]))
    for bound, count in zip(_BOUNDS, counts, strict=True):
        family.add_sample(f"{family.name}_bucket", labels | {"le": bound}, count)
    family.add_sample(f"{family.name}_count", labels, counts[-1])
    family.add_sample(f"{family.name}_sum", labels, cells[-1])
