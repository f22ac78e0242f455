"""`speculapro rates`."""

import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from speculapro.base.errors import UsageError
from speculapro.cli import options
from speculapro.cli.output import note, print_rows
from speculapro.files.rates import read_rates
from speculapro.records.model import Workspace
from speculapro.records.normalise import currency_code
from speculapro.records.rates import Rate, checked_rate
from speculapro.records.wire import Unreadable
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.reference import rates

DATE = click.DateTime(["%Y-%m-%d"])
currency_argument = click.argument("currency", type=options.TEXT)


@click.group("rates")
def command() -> None:
    """Keep the dated rates by which `ingest` and the API convert other currencies."""


def _rate(currency: str, day: date, text: str) -> Rate:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text):
        raise UsageError(f"rate: {text!r} is not a number like 15.25")
    try:
        return Rate(currency_code(currency), day, checked_rate(Decimal(text)))
    except Unreadable as error:
        raise UsageError(str(error)) from None


@command.command("set")
@currency_argument
@click.argument("rate", type=options.TEXT)
@click.option("--date", "start", type=DATE, metavar="DATE", help="Its first local day. [default: today]")
@options.actor_options
@options.in_workspace
async def set_rate(
    conn: Connection, workspace: Workspace, actor: Actor, currency: str, rate: str, start: datetime | None
) -> None:
    """Say that one CURRENCY is worth RATE of the base currency, until the next rate's date."""
    given = _rate(currency, (start or datetime.now(ZoneInfo(workspace.timezone))).date(), rate)
    await rates.set_rates(conn, workspace, actor, [given])
    note(f"from {given.day}, 1 {given.currency} is {given.rate:f} {workspace.currency}")


@command.command("import")
@click.argument("file", type=options.FILE)
@options.actor_options
@options.in_workspace
async def import_file(conn: Connection, workspace: Workspace, actor: Actor, file: Path) -> None:
    """Import a table with the columns currency, date and rate."""
    given = read_rates(file).all
    changed = await rates.set_rates(conn, workspace, actor, given)
    note(f"{changed:,} set, {len(given) - changed:,} unchanged")


@command.command()
@currency_argument
@click.option("--date", "start", type=DATE, required=True, metavar="DATE", help="The rate's first day.")
@options.actor_options
@options.in_workspace
async def remove(
    conn: Connection, workspace: Workspace, actor: Actor, currency: str, start: datetime
) -> None:
    """Remove a rate, so that the one before it lasts longer."""
    await rates.remove_rate(conn, workspace, actor, currency.upper(), start.date())
    note(f"removed the {currency.upper()} rate of {start.date()}")


@command.command("list")
@options.format_option
@options.in_workspace
async def list_rates(conn: Connection, workspace: Workspace, output_format: str) -> None:
    """List the rates."""
    columns = ("currency", "date", "rate")
    found = (await rates.load_rates(conn, workspace)).all
    print_rows((dict(zip(columns, rate, strict=True)) for rate in found), columns, output_format)
