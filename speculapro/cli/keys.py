"""`speculapro keys`: the keys that open the HTTP API."""

import click

from speculapro.cli.options import TEXT, actor_options, for_requester, format_option
from speculapro.cli.output import note, print_stream
from speculapro.workspace.access import keys
from speculapro.workspace.access.requester import Requester


@click.group("keys")
def command() -> None:
    """Create, list and revoke API keys."""


@command.command()
@click.option("--name", type=TEXT, help="What the key is for, such as the system that holds it.")
@click.option(
    "--user", type=TEXT, metavar="EMAIL", help="Act as this user, in the management API and the CLI."
)
@actor_options
@for_requester
async def create(by: Requester, name: str | None, user: str | None) -> None:
    """Create a key and print it. It cannot be shown again. Without --user, it ingests and decides."""
    click.echo((await keys.create(by, name or "", user)).key)
    note("Keep this key now: only its hash is stored.")


@command.command("list")
@format_option
@for_requester
async def list_keys(by: Requester, output_format: str) -> None:
    """List the workspace's keys, revoked ones too."""
    await print_stream(keys.list_keys(by), keys.Key, output_format)


@command.command()
@click.argument("reference", metavar="ID", type=TEXT)
@actor_options
@for_requester
async def revoke(by: Requester, reference: str) -> None:
    """Revoke a key, by its ID or its prefix. The next request with it is refused."""
    key = await keys.revoke(by, reference)
    note(f"Revoked key {key.prefix}.")
