"""`speculapro holds`."""

import click

from speculapro.cli import options
from speculapro.cli.output import note, print_stream
from speculapro.removal import holds
from speculapro.workspace.access.requester import Requester

TABLE = ("id", "status", "customer", "placed_by", "placed_at", "released_at", "reason")
customer_option = click.option(
    "--customer", type=options.TEXT, required=True, metavar="REF", help="The customer's reference."
)


@click.group("holds")
def command() -> None:
    """Keep everything about a customer from retention and erasure, as a court or a regulator may order."""


@command.command()
@customer_option
@options.actor_with_reason_options
@options.for_requester
async def add(by: Requester, customer: str) -> None:
    """Place a hold, and print its ID."""
    hold = await holds.add(by, customer)
    click.echo(hold.id)
    note(f"nothing about {hold.customer} is removed until this hold is released")


@command.command()
@click.argument("hold_id", metavar="ID")
@options.actor_options
@options.for_requester
async def release(by: Requester, hold_id: str) -> None:
    """End a hold."""
    note(f"released the hold on {(await holds.release(by, hold_id)).customer}")


@command.command("list")
@click.option("--status", type=click.Choice(holds.STATUSES))
@options.format_option
@options.for_requester
async def list_all(by: Requester, status: str | None, output_format: str) -> None:
    """List the holds."""
    await print_stream(
        holds.list_holds(by, holds.HoldFilter(status=status)), holds.Hold, output_format, TABLE
    )
