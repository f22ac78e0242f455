"""`speculapro audit`."""

from typing import Any

import click

from speculapro.base.times import parse_since
from speculapro.cli import options
from speculapro.cli.output import print_stream
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

TABLE = ("at", "actor", "is_verified", "login", "action", "target", "reason")


@click.group("audit")
def command() -> None:
    """Show who changed what, when and why."""


@command.command("list")
@options.since_option
@click.option("--actor", type=options.TEXT, metavar="NAME", help="Only this person's changes.")
@click.option("--action", type=options.TEXT, metavar="ACTION", help="Such as rule.deploy, or all of rule.")
@click.option("--target", type=options.TEXT, help="Only changes to this rule, list or ID.")
@options.limit_option
@options.format_option
@options.for_requester
async def list_all(
    by: Requester, since: str | None, limit: int | None, output_format: str, **filters: Any
) -> None:
    """List changes, oldest first. jsonl and csv also give the values before and after."""
    wanted = audit.EntryFilter(since=parse_since(since, by.workspace.timezone), **filters)
    await print_stream(audit.list_entries(by, wanted).last(limit), audit.Entry, output_format, TABLE)
