"""`speculapro keys`: the keys that open the HTTP API."""

import click

from speculapro.cli.options import TEXT, actor_options, format_option, in_workspace
from speculapro.cli.output import note, print_stream
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.access import keys
from speculapro.workspace.access.requester import Actor


@click.group("keys")
def command() -> None:
    """Create, list and revoke API keys."""


@command.command()
@click.option("--name", type=TEXT, help="What the key is for, such as the system that holds it.")
@actor_options
@in_workspace
async def create(conn: Connection, workspace: Workspace, actor: Actor, name: str | None) -> None:
    """Create a key and print it. It cannot be shown again."""
    click.echo(await keys.create(conn, workspace, actor, name or ""))
    note("Keep this key now: only its hash is stored.")


@command.command("list")
@format_option
@in_workspace
async def list_keys(conn: Connection, workspace: Workspace, output_format: str) -> None:
    """List the workspace's keys, revoked ones too."""
    await print_stream(keys.list_keys(conn, workspace), keys.Key.__struct_fields__, output_format)


@command.command()
@click.argument("reference", metavar="ID", type=TEXT)
@actor_options
@in_workspace
async def revoke(conn: Connection, workspace: Workspace, actor: Actor, reference: str) -> None:
    """Revoke a key, by its ID or its prefix. The next request with it is refused."""
    key = await keys.revoke(conn, workspace, actor, reference)
    note(f"Revoked key {key.prefix}.")
