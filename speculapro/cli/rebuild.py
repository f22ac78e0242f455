"""`speculapro rebuild`."""

from functools import partial
from pathlib import Path

import click

from speculapro.base.settings import load
from speculapro.cli import options
from speculapro.cli.output import note
from speculapro.cli.progress import showing_progress
from speculapro.operations.rebuild import rebuild
from speculapro.workspace.access.requester import Actor


@click.command("rebuild")
@options.workspace_option
@options.days_option(
    "Count the records received in this many days. More restores older first sightings in profiles."
)
@options.actor_options
@options.env_file_option
def command(workspace_name: str, days: int, asker: Actor, env_file: Path | None) -> None:
    """Restore a workspace's tallies and profiles from its stored records.

    It raises no hits, is safe while workers are running, and can be interrupted and run again.
    """
    settings = load(env_file)
    with showing_progress() as show:
        rebuilt = options.run(
            rebuild(settings, asker, workspace_name, days, partial(show, "Records counted"))
        )
    note(f"Rebuilt {workspace_name} from {rebuilt.records:,} records.")
