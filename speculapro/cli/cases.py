"""`speculapro cases`."""

from pathlib import Path
from typing import IO, Any

import click

from speculapro.base.errors import Conflict, UsageError
from speculapro.casework import attachments, bulk, case_actions, case_closing, cases, evidence
from speculapro.casework.queue import SORTS
from speculapro.cli import alerts, options, queue
from speculapro.cli.output import display, json_line, note, print_fields, print_rows, print_stream
from speculapro.records.entities import ENTITIES
from speculapro.records.hit import SEVERITIES
from speculapro.workspace.access.requester import Requester

TABLE = ("id", "status", "priority", "subject_type", "subject_name", "sla_due_at", "overdue", "assignee")
priority_option = click.option("--priority", type=click.Choice(SEVERITIES))


@click.group("cases")
def command() -> None:
    """Work on cases. An ID may be cut to its first 4 or more characters."""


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
    if bool(alert) == bool(party) or (party and ENTITIES[party[0]].label):
        raise UsageError("give one of --alert, --customer and --account; a counterparty's case needs --alert")
    kind, reference = party or ("", None)
    click.echo((await case_actions.open_case(by, alert or None, kind, reference, priority)).id)


@command.command("list")
@priority_option
@click.option("--for-officer", is_flag=True, default=None, help="Escalated, or waiting for a second person.")
@queue.list_options(SORTS)
@options.for_requester
async def list_all(
    by: Requester, sort: str | None, limit: int | None, output_format: str, **filters: Any
) -> None:
    """List cases, oldest first."""
    found = cases.list_cases(by, cases.CaseFilter(**filters), sort or "oldest")
    await print_stream(queue.limited(found, sort, limit), cases.Case, output_format, TABLE)


@command.command()
@queue.id_argument
@options.detail_format_option
@options.for_requester
async def show(by: Requester, id: str, output_format: str) -> None:
    """Show a case, its alerts, attachments and timeline."""
    case = await evidence.show_case(by, id)
    if output_format == "jsonl":
        click.echo(json_line(case))
        return
    print_fields(
        {
            "case": case.id,
            "revision": case.revision,
            "subject": f"{case.subject_type} {case.subject_name}",
            "status": f"{case.status}, overdue" if case.overdue else case.status,
            "priority": case.priority,
            "assignee": case.assignee,
            "due": queue.deadline(display(case.sla_due_at), case),
            "escalated": case.escalated_at,
            "waiting": case.close_asked_by
            and f"{case.close_asked_by} asks to close it as {case.close_asked_as}",
            "disposition": case.disposition,
        }
    )
    click.echo("\nAlerts")
    print_rows(case.alerts, ("id", "status", "severity", "hit_count", "exposure", "rules"), "table")
    if case.attachments:
        click.echo("\nAttachments")
        print_rows(case.attachments, ("id", "size", "added_by", "at", "name"), "table")
    if case.reports:
        click.echo("\nReports")
        print_rows(case.reports, ("id", "name", "prepared_by", "filed_at", "filed_by", "reference"), "table")
    click.echo("\nTimeline")
    print_rows(case.timeline, ("at", "event", "actor", "details"), "table")


@command.command()
@queue.ids_argument
@queue.to_option
@options.actor_options
@options.for_requester
async def assign(by: Requester, ids: tuple[str, ...], assignee: str) -> None:
    """Give cases to an analyst or an officer."""
    queue.report_assigned("case", await bulk.assign_cases(by, list(ids), assignee), assignee)


@command.command("take-next")
@priority_option
@options.rule_filter_option
@options.actor_options
@options.for_requester
async def take_next(by: Requester, priority: str | None, rule: str | None) -> None:
    """Take the most urgent case that is nobody's, and print its ID."""
    click.echo((await case_actions.take_next_case(by, priority, rule)).id)


@command.command("note")
@queue.id_argument
@click.argument("text", type=options.TEXT)
@options.actor_options
@options.for_requester
async def add_note(by: Requester, id: str, text: str) -> None:
    """Add a note to the timeline. It can be neither changed nor removed."""
    note(f"noted on case {(await case_actions.add_note(by, id, text)).id}")


@command.command()
@queue.id_argument
@click.argument("file", type=click.File("rb"))
@click.option("--name", type=options.TEXT, help="[default: the file's]")
@options.actor_options
@options.for_requester
async def attach(by: Requester, id: str, file: IO[bytes], name: str | None) -> None:
    """Keep a file of up to 10 MiB with the case, and print the attachment's ID."""
    name = name or click.format_filename(Path(file.name).name)
    click.echo((await attachments.keep(by, id, name, file.read(attachments.MAX_BYTES + 1))).id)


@command.command()
@queue.id_argument
@click.argument("attachment", metavar="ATTACHMENT")
@click.option("--out", type=click.File("xb"), required=True, help="A new file, or - for standard output.")
@options.for_requester
async def download(by: Requester, id: str, attachment: str, out: IO[bytes]) -> None:
    """Save an attachment. `show` lists them."""
    content = (await attachments.download(by, id, attachment)).content
    out.write(content)


@command.command()
@queue.id_argument
@options.out_option(required=True, help="The ZIP file to write.")
@options.actor_options
@options.for_requester
async def export(by: Requester, id: str, out: Path) -> None:
    """Save a case with all that it rests on, for an auditor."""
    from speculapro.reports.case_export import export_case  # slow to import

    options.save(out, (await export_case(by, id)).content)


@command.command("set-priority")
@queue.id_argument
@click.argument("priority", type=click.Choice(SEVERITIES))
@options.actor_options
@options.for_requester
async def set_priority(by: Requester, id: str, priority: str) -> None:
    """Change the priority. The deadline may come forward, and never moves back."""
    case = await case_actions.set_priority(by, id, priority)
    note(f"case {case.id} is {case.priority}, and due {display(case.sla_due_at)}")


@command.command()
@queue.id_argument
@click.option("--to", "assignee", type=options.TEXT, metavar="EMAIL", help="[default: any officer]")
@options.actor_with_reason_options
@options.for_requester
async def escalate(by: Requester, id: str, assignee: str | None) -> None:
    """Hand a case to an officer. From then on only an officer can close it."""
    case = await case_actions.escalate(by, id, assignee)
    note(f"escalated case {case.id} to {case.assignee or 'the officers'}")


@command.command("send-back")
@queue.id_argument
@options.actor_with_reason_options
@options.for_requester
async def send_back(by: Requester, id: str) -> None:
    """Return a case to whoever escalated it or asked to close it."""
    case = await case_actions.send_back(by, id)
    note(f"sent case {case.id} back to {case.assignee or 'the queue'}")


@command.command()
@queue.id_argument
@queue.disposition_option
@queue.revision_option
@click.option(
    "--hits", type=click.IntRange(0), metavar="N", help="Refuse unless its open alert has just N hits."
)
@options.actor_with_reason_options
@options.for_requester
async def close(by: Requester, id: str, disposition: str, revision: int | None, hits: int | None) -> None:
    """Close a case and its open alert."""
    case = await case_closing.close_case(by, id, disposition, revision, hits)
    if case.status == "open":
        raise Conflict("the case stays open until a second person closes it too; your request is noted")
    whole = await evidence.show_case(by, case.id)
    for alert in whole.alerts:
        if str(alert.id) == whole.timeline[-1].details.get("alert"):
            note(alerts.describe_closed(alert))
    note(f"closed case {case.id} as {disposition}")
    if revision is None and hits is None:
        queue.warn_of_unseen("case")


@command.command()
@queue.id_argument
@options.actor_with_reason_options
@options.for_requester
async def reopen(by: Requester, id: str) -> None:
    """Open a closed case again, with the alert that was closed with it and a new deadline."""
    note(f"reopened case {(await case_closing.reopen_case(by, id)).id}")
