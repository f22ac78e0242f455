"""`speculapro rebuild`."""

from pathlib import Path

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from speculapro.base.settings import load
from speculapro.base.telemetry.log import Throttle
from speculapro.cli import options
from speculapro.cli.output import note
from speculapro.operations.rebuild import DAYS, rebuild
from speculapro.workspace.access.requester import Actor


@click.command("rebuild")
@options.workspace_option
@click.option(
    "--days",
    type=click.IntRange(DAYS, 36_500),
    default=DAYS,
    show_default=True,
    help="Count the records received in this many days. More restores older first sightings in profiles.",
)
@options.actor_options
@options.env_file_option
def command(workspace_name: str, days: int, asker: Actor, env_file: Path | None) -> None:
    """Restore a workspace's tallies and profiles from its stored records.

    It raises no hits, is safe while workers are running, and can be interrupted and run again.
    """
    settings = load(env_file)
    console, throttle = Console(stderr=True), Throttle(10)
    columns = ("Counting", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and throttle.allows("progress"):
                note(f"Counted {done:,} of {total:,} records.")

        rebuilt = options.run(rebuild(settings, asker, workspace_name, days, show))
    note(f"Rebuilt {workspace_name} from {rebuilt.records:,} records.")
