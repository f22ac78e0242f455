"""`speculapro audit`."""

from typing import Any

import click

from speculapro.base.times import parse_since
from speculapro.cli import options
from speculapro.cli.output import print_stream
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.workspace import audit

TABLE = ("at", "actor", "login", "action", "target", "reason")


@click.group("audit")
def command() -> None:
    """Show who changed what, when and why."""


@command.command("list")
@options.since_option
@click.option("--actor", type=options.TEXT, metavar="NAME", help="Only changes made --as this name.")
@click.option("--action", type=options.TEXT, metavar="ACTION", help="Such as rule.deploy, or all of rule.")
@click.option("--target", type=options.TEXT, help="Only changes to this rule, list or ID.")
@options.limit_option
@options.format_option
@options.in_workspace
async def list_all(
    conn: Connection, workspace: Workspace, since: str | None, output_format: str, **filters: Any
) -> None:
    """List changes, oldest first. jsonl and csv also give the values before and after."""
    entries = audit.list_entries(conn, workspace, since=parse_since(since, workspace.timezone), **filters)
    await print_stream(entries, audit.Entry.__struct_fields__, output_format, TABLE)
