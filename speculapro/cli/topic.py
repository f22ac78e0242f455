"""`speculapro topic`."""

from pathlib import Path

import click

from speculapro.base.roles import READERS
from speculapro.base.settings import load
from speculapro.cli import options
from speculapro.cli.output import note, print_rows
from speculapro.operations.topic import PLACES, set_start
from speculapro.workspace.access.requester import Actor

COLUMNS = ("role", "partition", "first_offset", "start_offset", "end_offset", "skipped", "to_read")


@click.group("topic")
def command() -> None:
    """Say where to start on a mirrored topic."""


@command.command()
@click.option("--at", "place", required=True, metavar="PLACE", help=f"{', '.join(PLACES)}, or a time.")
@click.option("--role", type=click.Choice(READERS), help="Only this role. [default: all]")
@click.option("--dry-run", is_flag=True, help="Print what would be skipped, and change nothing.")
@click.option("--force", is_flag=True, help="Also move a role that has already read from this topic.")
@options.actor_options
@options.format_option
@options.env_file_option
def start(
    place: str,
    role: str | None,
    dry_run: bool,
    force: bool,
    asker: Actor,
    output_format: str,
    env_file: Path | None,
) -> None:
    """Set where the workers start on a topic that is new to them.

    \b
    resume        after the newest record read on the earlier topic
    group         at the consumer group's offsets, which MirrorMaker translates
    same-offsets  at the offsets reached on the earlier topic
    beginning     read everything
    end           read only what comes from now on
    a time        such as 2026-03-01T09:00 (UTC), or 2h for that long ago
    """
    settings, roles = load(env_file), [role] if role else READERS
    plans = options.run(set_start(settings, asker, place, roles, dry_run=dry_run, force=force))
    print_rows([each for starts in plans.values() for each in starts], COLUMNS, output_format)
    for name, starts in plans.items():
        skipped, to_read = sum(each.skipped for each in starts), sum(each.to_read for each in starts)
        will = "would" if dry_run else "will"
        note(f"{name} {will} skip {skipped:,} records of {settings.topic} and read {to_read:,}")
