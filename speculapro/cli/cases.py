"""`speculapro cases`."""

from typing import Any

import click

from speculapro.base.errors import UsageError
from speculapro.casework import cases, timeline
from speculapro.cli import alerts, options
from speculapro.cli.output import json_line, note, print_fields, print_rows, print_stream
from speculapro.records.entities import ENTITIES
from speculapro.records.hit import SEVERITIES
from speculapro.workspace.access.requester import Requester

TABLE = ("id", "status", "priority", "subject_type", "subject_name", "sla_due_at", "overdue")


@click.group("cases")
def command() -> None:
    """Open, list, show and close cases."""


@command.command("open")
@click.option("--alert", metavar="ID", help="The alert to investigate.")
@options.party_options
@click.option("--priority", type=click.Choice(SEVERITIES), help="[default: the alert's severity, or medium]")
@options.actor_options
@options.for_requester
async def open_case(
    by: Requester, alert: str | None, party: tuple[str, str] | None, priority: str | None
) -> None:
    """Open a case on an alert, or on a customer or account, and print its ID."""
    if alert and not party:
        click.echo(await cases.open_for_alert(by, alert, priority))
    elif party and not alert and not ENTITIES[party[0]].label:
        click.echo(await cases.open_for_subject(by, party, priority))
    else:
        raise UsageError("give one of --alert, --customer and --account; a counterparty's case needs --alert")


@command.command("list")
@options.status_filter_option
@options.subject_filter_option
@options.limit_option
@options.format_option
@options.for_requester
async def list_all(by: Requester, limit: int | None, output_format: str, **filters: Any) -> None:
    """List cases, oldest first."""
    found = cases.list_cases(by, cases.CaseFilter(**filters)).last(limit)
    await print_stream(found, cases.Case, output_format, TABLE)


@command.command()
@click.argument("case_id", metavar="ID")
@options.detail_format_option
@options.for_requester
async def show(by: Requester, case_id: str, output_format: str) -> None:
    """Show a case, its alerts and its timeline."""
    case = await cases.show_case(by, case_id)
    if output_format == "jsonl":
        click.echo(json_line(case))
        return
    print_fields(
        {
            "case": case.id,
            "subject": f"{case.subject_type} {case.subject_name}",
            "status": f"{case.status}, overdue" if case.overdue else case.status,
            "priority": case.priority,
            "due": case.sla_due_at,
            "disposition": case.disposition,
        }
    )
    click.echo("\nAlerts")
    print_rows(case.alerts, ("id", "status", "severity", "hit_count", "exposure", "rules"), "table")
    click.echo("\nTimeline")
    print_rows(case.timeline, timeline.TimelineEntry, "table")


@command.command()
@click.argument("case_id", metavar="ID")
@alerts.disposition_option
@options.actor_with_reason_options
@options.for_requester
async def close(by: Requester, case_id: str, disposition: str) -> None:
    """Close a case and its open alert."""
    for alert in await cases.close_case(by, case_id, disposition):
        note(alerts.describe_closed(alert))
    note(f"closed case {case_id} as {disposition}")
