"""`speculapro cases`."""

from typing import Any

import click
import msgspec

from speculapro.base.errors import UsageError
from speculapro.casework import alerts as queue
from speculapro.casework import cases, timeline
from speculapro.cli import alerts, options
from speculapro.cli.output import json_line, note, print_fields, print_rows, print_stream
from speculapro.records.hit import SEVERITIES
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.access.requester import Actor

TABLE = ("id", "status", "priority", "subject_type", "subject_name", "sla_due_at", "overdue")


@click.group("cases")
def command() -> None:
    """Open, list, show and close cases."""


@command.command("open")
@click.option("--alert", metavar="ID", help="The alert to investigate.")
@options.party_options
@click.option("--priority", type=click.Choice(SEVERITIES), help="[default: the alert's severity, or medium]")
@options.actor_options
@options.in_workspace
async def open_case(
    conn: Connection,
    workspace: Workspace,
    actor: Actor,
    alert: str | None,
    party: tuple[str, str] | None,
    priority: str | None,
) -> None:
    """Open a case on an alert, or on a customer or account, and print its ID."""
    if alert and not party:
        click.echo(await cases.open_for_alert(conn, workspace, actor, alert, priority))
    elif party and not alert and party[0] != "counterparty":
        click.echo(await cases.open_for_subject(conn, workspace, actor, party, priority))
    else:
        raise UsageError("give one of --alert, --customer and --account; a counterparty's case needs --alert")


@command.command("list")
@options.status_filter_option
@options.subject_filter_option
@options.limit_option
@options.format_option
@options.in_workspace
async def list_all(conn: Connection, workspace: Workspace, output_format: str, **filters: Any) -> None:
    """List cases, oldest first."""
    found = cases.list_cases(conn, workspace, **filters)
    await print_stream(found, cases.Case.__struct_fields__, output_format, TABLE)


@command.command()
@click.argument("case_id", metavar="ID")
@options.detail_format_option
@options.in_workspace
async def show(conn: Connection, workspace: Workspace, case_id: str, output_format: str) -> None:
    """Show a case, its alerts and its timeline."""
    case = await cases.find_case(conn, workspace, case_id)
    linked = [alert async for alert in queue.list_alerts(conn, workspace, case=case.id)]
    events = await timeline.read(conn, workspace, case.id)
    if output_format == "jsonl":
        click.echo(json_line(msgspec.structs.asdict(case) | {"alerts": linked, "timeline": events}))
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
    print_rows(linked, ("id", "status", "severity", "hit_count", "exposure", "rules"), "table")
    click.echo("\nTimeline")
    print_rows(events, timeline.Event.__struct_fields__, "table")


@command.command()
@click.argument("case_id", metavar="ID")
@alerts.disposition_option
@options.actor_with_reason_options
@options.in_workspace
async def close(conn: Connection, workspace: Workspace, actor: Actor, case_id: str, disposition: str) -> None:
    """Close a case and its open alert."""
    for alert in await cases.close_case(conn, workspace, actor, case_id, disposition):
        note(alerts.describe_closed(alert))
    note(f"closed case {case_id} as {disposition}")
