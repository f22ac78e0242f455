"""`speculapro overview`."""

import click

from speculapro.casework.workload import History, workload
from speculapro.cli import options
from speculapro.cli.output import json_line, print_fields, print_rows
from speculapro.workspace.access.requester import Requester


@click.command()
@options.detail_format_option
@options.for_requester
async def command(by: Requester, output_format: str) -> None:
    """Show how many alerts and cases are open, whose they are, and how old."""
    found = await workload(by)
    if output_format == "jsonl":
        click.echo(json_line(found))
    else:
        _print("Alerts", found.alerts)
        click.echo()
        _print("Cases", found.cases)


def _print(title: str, load: History) -> None:
    click.secho(f"{title}: {load.open:,} open, {load.overdue:,} overdue", bold=True)
    if load.open:
        listed = ({"assignee": name, **counts} for name, counts in sorted(load.by_assignee.items()))
        print_rows(listed, ("assignee", *load.by_severity), "table")
        print_fields({f"opened {age}" + " ago" * (age != "today"): n for age, n in load.by_age.items() if n})
