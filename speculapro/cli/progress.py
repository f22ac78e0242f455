"""Shows how far a long command has got: a bar in a terminal, and elsewhere a line now and then."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from speculapro.base.telemetry.log import Throttle
from speculapro.cli.output import note


@contextmanager
def showing_progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """Gives a function of what is being done, how many so far, and of how many."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    console, throttle = Console(stderr=True), Throttle(10)
    columns = (BarColumn(), TimeRemainingColumn(), "{task.description}")
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def show(step: str, done: int, total: int | None) -> None:
            line = f"{step}: {done:,} of {total:,}" if total else f"{step}: {done:,}" if done else step
            bar.update(task, description=line, completed=done, total=total)
            if not console.is_terminal and throttle.allows(step):
                note(line)

        yield show
