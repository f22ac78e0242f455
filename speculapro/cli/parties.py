"""`speculapro parties`."""

from pathlib import Path

import click

from speculapro.cli import options
from speculapro.cli.output import note, print_stream
from speculapro.records.entities import PARTY_KINDS
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties import party_import
from speculapro.workspace.parties.party_file import read_party_file

TABLE = (
    *("kind", "name", "is_placeholder", "risk_rating", "kyc_level"),
    *("opened_at", "designations", "attributes"),
)


@click.group("parties")
def command() -> None:
    """Import what is known about customers, accounts and counterparties."""


@command.command("import")
@click.argument("file", type=options.FILE)
@click.option("--kind", type=click.Choice(PARTY_KINDS), help="For rows without a `kind`. [default: customer]")
@options.actor_options
@options.for_requester
async def import_file(by: Requester, file: Path, kind: str | None) -> None:
    """Import a CSV, JSON Lines or xlsx file, whole or not at all.

    Its columns are kind, external_id, risk_rating, kyc_level, opened_at, designations and attributes.NAME.
    A column that the file lacks stays as it is.
    """
    updates = read_party_file(file, by.workspace, kind, note)
    done = await party_import.import_parties(by, updates)
    note(
        f"{done.new:,} new, {done.filled_in:,} placeholders filled in, "
        f"{done.changed:,} changed, {done.unchanged:,} unchanged"
    )


@command.command("list")
@click.option("--kind", type=click.Choice(PARTY_KINDS))
@options.format_option
@options.for_requester
async def list_parties(by: Requester, kind: str | None, output_format: str) -> None:
    """List the parties, placeholders included."""
    found = party_import.list_parties(by, party_import.PartyFilter(kind=kind))
    await print_stream(found, party_import.ListedParty, output_format, TABLE)
