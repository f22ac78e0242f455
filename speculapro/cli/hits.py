"""`speculapro hits`."""

from typing import Any

import click

from speculapro.base.times import parse_since
from speculapro.casework.hits import HitFilter, StoredHit, list_hits
from speculapro.cli import hits_explain, options
from speculapro.cli.output import print_stream
from speculapro.workspace.access.requester import Requester

TABLE = (
    *("id", "occurred_at", "external_id", "rule", "version"),
    *("subject_name", "amount", "outcome", "features"),
)


@click.group("hits")
def command() -> None:
    """List and explain hits."""


command.add_command(hits_explain.command, "explain")


@command.command("list")
@options.since_option
@options.rule_filter_option
@options.subject_filter_option
@click.option("--external-id", type=options.TEXT, metavar="ID", help="Only this transaction's.")
@click.option("--alert", type=click.UUID, metavar="ID", help="Only this alert's.")
@click.option("--shadow/--no-shadow", default=None, help="Only those of shadow versions, or only the others.")
@options.limit_option
@options.format_option
@options.for_requester
async def list_all(
    by: Requester, since: str | None, limit: int | None, output_format: str, **filters: Any
) -> None:
    """List hits in the order they were recorded. --since is about that time too."""
    wanted = HitFilter(since=parse_since(since, by.workspace.timezone), **filters)
    await print_stream(list_hits(by, wanted).last(limit), StoredHit, output_format, TABLE)
