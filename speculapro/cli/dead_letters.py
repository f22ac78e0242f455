"""`speculapro dead-letters`."""

from pathlib import Path

import click

from speculapro.base.errors import Action, Conflict, NotFound
from speculapro.base.settings import load
from speculapro.cli import options
from speculapro.cli.output import note, print_rows
from speculapro.consumer.decoding import REASONS
from speculapro.consumer.letters import CONFLICT
from speculapro.operations import dead_letters as letters
from speculapro.workspace.access.requester import Actor

COLUMNS = ("id", "received_at", "tenant", "external_id", "reason", "status", "error")

tenant_option = click.option("-w", "--workspace", "tenant", metavar="NAME", help="Only this workspace's.")
kind_option = click.option("--kind", type=click.Choice([*REASONS, CONFLICT]), help="Only this reason.")


@click.group("dead-letters")
def command() -> None:
    """List and retry records that could not be stored."""


@command.command("list")
@tenant_option
@kind_option
@click.option("--all", "with_resolved", is_flag=True, help="Also those that have been stored since.")
@options.format_option
@options.env_file_option
def list_letters(
    tenant: str | None, kind: str | None, with_resolved: bool, output_format: str, env_file: Path | None
) -> None:
    """List dead letters, oldest first. Those that are `ready` can be retried."""
    wanted = letters.LetterFilter(tenant=tenant, reason=kind)
    found = options.run(letters.list_letters(load(env_file), wanted, with_resolved=with_resolved))
    print_rows(found, COLUMNS, output_format)


@command.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@tenant_option
@kind_option
@options.actor_options
@options.env_file_option
def retry(
    ids: tuple[str, ...], tenant: str | None, kind: str | None, asker: Actor, env_file: Path | None
) -> None:
    """Send again the dead letters that can now be read: all of them, or those named."""
    wanted = letters.LetterFilter(tenant=tenant, reason=kind)
    done = options.run(letters.retry(load(env_file), asker, wanted, set(ids)))
    note(f"Sent {done.sent.total():,} again.")
    see = "; see ", Action("dead-letters list")
    if done.unknown:
        raise NotFound(f"there is no dead letter {min(done.unknown)!r}", *see)
    if done.left:
        conflicting = f"{done.left[CONFLICT]:,} that conflict with a stored record"
        raise Conflict(f"left {done.left['unreadable']:,} that are still unreadable and {conflicting}", *see)
