"""Results as one picture."""

from collections.abc import Callable, Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from loadtest.results import Result

Results = Mapping[str, Result]
_COLOURS = {
    "workers": "#1f6fb2",
    "redis": "#d1495b",
    "postgres": "#2a9d8f",
    "kafka": "#edae49",
    "flink": "#888888",
}


def draw(results: Results, path: Path) -> None:
    panels: list[tuple[Callable[[Axes, Results], None], Results]] = [
        (_speed, {name: result for name, result in results.items() if not result.latency_ms}),
        (_cpu, results),
        (_latency, {name: result for name, result in results.items() if result.latency_ms}),
        (_memory, {name: result for name, result in results.items() if name == "soak"}),
    ]
    panels = [(panel, shown) for panel, shown in panels if shown]
    rows = (len(panels) + 1) // 2
    figure = Figure(figsize=(12, 3.8 * rows), layout="constrained")
    for number, (panel, shown) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, 2, number)
        axes.spines[["top", "right"]].set_visible(False)
        panel(axes, shown)
    machine = list(results.values())[-1].machine
    figure.suptitle(f"SpeculaPro {machine['speculapro']} on {machine['cores']} cores of {machine['cpu']}")
    figure.savefig(path, dpi=110)


def _labels(results: Results) -> list[str]:
    """Results gather over runs, so one that is wrong, or not comparable with the first, says so."""
    basis = next(iter(results.values())).basis
    return [
        name + " (FAILED)" * (not result.correct) + " (other setup)" * (result.basis != basis)
        for name, result in results.items()
    ]


def _speed(axes: Axes, results: Results) -> None:
    colours = [_COLOURS.get(name, _COLOURS["workers"]) for name in results]
    bars = axes.barh(_labels(results), [result.per_second for result in results.values()], color=colours)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(title="Draining a backlog (more is better)", xlabel="transactions a second")
    axes.margins(x=0.12)
    axes.invert_yaxis()


def _cpu(axes: Axes, results: Results) -> None:
    left = [0.0] * len(results)
    for part, colour in _COLOURS.items():
        widths = [result.cpu_us.get(part, 0) for result in results.values()]
        if any(widths):
            axes.barh(_labels(results), widths, left=left, color=colour, label=part)
            left = [start + width for start, width in zip(left, widths, strict=True)]
    for row, total in enumerate(left):
        axes.annotate(f"{total:,.0f}", (total, row), xytext=(3, 0), textcoords="offset points", va="center")
    axes.set(title="CPU for each transaction (less is better)", xlabel="µs", xlim=(0, max(*left, 1) * 1.12))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    axes.invert_yaxis()


def _latency(axes: Axes, results: Results) -> None:
    for label, result in zip(_labels(results), results.values(), strict=True):
        of = "alert" if "alert" in result.latency_ms else "record"
        levels = result.latency_ms[of]
        axes.plot(
            list(levels), list(levels.values()), "o-", label=f"{label}: {of}s at {result.setup['rate']:,}/s"
        )
    axes.set(title="From due to be sent until committed", ylabel="ms", ylim=(0, None))
    axes.legend(frameon=False)


def _memory(axes: Axes, results: Results) -> None:
    timeline = results["soak"].timeline
    minutes = [point["second"] / 60 for point in timeline]
    for key, label, part in (("worker_mb", "largest worker", "workers"), ("redis_mb", "redis", "redis")):
        if key in timeline[0]:
            axes.plot(minutes, [point[key] for point in timeline], color=_COLOURS[part], label=label)
    axes.set(title="Memory during the soak", xlabel="minutes", ylabel="MB", ylim=(0, None))
    axes.legend(frameon=False)
