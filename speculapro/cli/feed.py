"""`speculapro feed`."""

import click

from speculapro.casework.feed import read_feed
from speculapro.cli import options
from speculapro.cli.output import json_line, note
from speculapro.services.postgres.listing import PAGE_ROWS
from speculapro.workspace.access.requester import Requester


@click.command()
@click.option("--cursor", type=options.TEXT, help="Go on from where an earlier run ended.")
@options.for_requester
async def command(by: Requester, cursor: str | None) -> None:
    """Print every change to alerts and cases, in order, as JSON Lines."""
    while (page := await read_feed(by, PAGE_ROWS, cursor)).items:
        click.echo("\n".join(map(json_line, page.items)))
        cursor = page.next
    if cursor:
        note(f"to go on from here, give --cursor {cursor}")
