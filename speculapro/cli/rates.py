"""`speculapro rates`."""

import re
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import click

from speculapro.base.errors import UsageError
from speculapro.cli import options
from speculapro.cli.output import note, print_rows
from speculapro.files.rates import read_rates
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.reference import rates

DATE = click.DateTime(["%Y-%m-%d"])
currency_argument = click.argument("currency", type=options.TEXT)


@click.group("rates")
def command() -> None:
    """Keep the dated rates by which `ingest` and the API convert other currencies."""


@command.command("set")
@currency_argument
@click.argument("rate", type=options.TEXT)
@click.option("--date", "start", type=DATE, metavar="DATE", help="Its first local day. [default: today]")
@options.actor_options
@options.for_requester
async def set_rate(by: Requester, currency: str, rate: str, start: datetime | None) -> None:
    """Say that one CURRENCY is worth RATE of the base currency, until the next rate's date."""
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", rate):
        raise UsageError(f"rate: {rate!r} is not a number like 15.25")
    given = await rates.set_rate(by, currency, Decimal(rate), start.date() if start else None)
    note(f"from {given.date}, 1 {given.currency} is {given.rate:f} {by.workspace.currency}")


@command.command("import")
@click.argument("file", type=options.FILE)
@options.actor_options
@options.for_requester
async def import_file(by: Requester, file: Path) -> None:
    """Import a table with the columns currency, date and rate."""
    given = read_rates(file).all
    changed = await rates.set_rates(by, given)
    note(f"{changed:,} set, {len(given) - changed:,} unchanged")


@command.command()
@currency_argument
@click.option("--date", "start", type=DATE, required=True, metavar="DATE", help="The rate's first day.")
@options.actor_options
@options.for_requester
async def remove(by: Requester, currency: str, start: datetime) -> None:
    """Remove a rate, so that the one before it lasts longer."""
    await rates.remove_rate(by, currency, start.date())
    note(f"removed the {currency.upper()} rate of {start.date()}")


@command.command("list")
@options.format_option
@options.for_requester
async def list_rates(by: Requester, output_format: str) -> None:
    """List the rates."""
    print_rows(await rates.list_rates(by), rates.ListedRate, output_format)
