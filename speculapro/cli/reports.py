"""`speculapro reports`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from speculapro.base.errors import UsageError
from speculapro.base.times import parse_time
from speculapro.base.yaml_file import read_text
from speculapro.casework import filings
from speculapro.casework.cases import find_case
from speculapro.cli import options
from speculapro.cli.output import display, json_line, note, print_rows, print_stream, safe_text
from speculapro.reports import pages, summary
from speculapro.reports.goaml import preparing, profiles
from speculapro.workspace.access.requester import Requester

id_argument = click.argument("id", metavar="ID", type=options.TEXT)
INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
until_option = click.option("--until", metavar="TIME", help="The period's end, which is not part of it.")


def scope_options(body: options.Body) -> options.Body:
    for option in (
        click.option(
            "--leave-out", multiple=True, type=options.TEXT, metavar="ID", help="A payment not to list."
        ),
        until_option,
        click.option("--since", metavar="TIME", help="Also list every payment of the subject from then on."),
    ):
        body = option(body)
    return body


def _times(by: Requester, **texts: str | None) -> dict[str, Any]:
    return {name: text and parse_time(name, text, by.workspace.timezone) for name, text in texts.items()}


def _scope(by: Requester, leave_out: tuple[str, ...], **times: str | None) -> preparing.Scope:
    return preparing.Scope(**_times(by, **times), leave_out=list(leave_out))


@click.group("reports")
def command() -> None:
    """Prepare reports for the regulator. An ID may be cut to its first 4 or more characters."""


@command.command()
@click.option("--case", required=True, type=options.TEXT, metavar="ID")
@scope_options
@options.detail_format_option
@options.for_requester
async def draft(by: Requester, case: str, output_format: str, **scope: Any) -> None:
    """Print a narrative for a case's report, to edit and give to `goaml --narrative`."""
    found = await preparing.draft_report(by, case, _scope(by, **scope))
    click.echo(json_line(found) if output_format == "jsonl" else found.narrative)
    for caution in found.cautions:
        note(f"warning: {caution}")


@command.command()
@click.option("--case", type=options.TEXT, metavar="ID", help="A suspicious-transaction report on this case.")
@click.option("--cash-day", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="That day's cash report.")
@click.option("--profile", type=INPUT, help="[default: the one that the workspace keeps]")
@click.option("--narrative", type=INPUT, help="A text file. [default: the draft, unedited]")
@scope_options
@options.out_option(required=True)
@options.actor_options
@options.for_requester
async def goaml(
    by: Requester,
    case: str | None,
    cash_day: datetime | None,
    profile: Path | None,
    narrative: Path | None,
    out: Path,
    **scope: Any,
) -> None:
    """Write a report as goAML XML, keep it, and print its ID. If the schema would refuse it, say why."""
    by.require("file_reports")
    unit = profiles.unit_of(*profiles.read_files(profile)) if profile else await profiles.kept_unit(by)
    text = read_text(narrative).replace("\r\n", "\n") if narrative else None
    report = await preparing.prepare(by, unit, _scope(by, **scope), case, cash_day and cash_day.date(), text)
    click.echo(report.id)
    options.save(out, (await filings.download(by, report.id)).content)
    note(f"wrote {out}: {report.transactions:,} payments, {report.total:,f} {by.workspace.currency}")
    for caution in report.cautions + ["the narrative is the unedited draft"] * bool(case and not text):
        note(f"warning: {caution}")
    note(f"once the unit has it, run `speculapro reports filed {str(report.id)[:8]} --reference REF`")


@command.command()
@id_argument
@click.option("--reference", type=options.TEXT, metavar="REF", help="The unit's. It may be added later.")
@click.option("--at", metavar="TIME", help="When you sent it. [default: now]")
@options.actor_options
@options.for_requester
async def filed(by: Requester, id: str, reference: str | None, at: str | None) -> None:
    """Record that you have sent a report to the unit."""
    report = await filings.mark_filed(by, id, reference, **_times(by, at=at))
    note(f"{report.name} was filed by {report.filed_by} at {display(report.filed_at)}")


@command.command("list")
@click.option("--case", type=options.TEXT, metavar="ID")
@click.option("--filed/--not-filed", default=None)
@options.limit_option
@options.format_option
@options.for_requester
async def list_reports(
    by: Requester, case: str | None, filed: bool | None, limit: int | None, output_format: str
) -> None:
    """List the reports that have been prepared, oldest first."""
    wanted = filings.ReportFilter(case=(await find_case(by, case)).id if case else None, filed=filed)
    table = ("id", "name", "transactions", "total", "prepared_by", "filed_at", "filed_by", "reference")
    await print_stream(filings.list_reports(by, wanted).last(limit), filings.Report, output_format, table)


@command.command()
@id_argument
@options.out_option(required=True)
@options.for_requester
async def download(by: Requester, id: str, out: Path) -> None:
    """Save a report's file, exactly as it was prepared."""
    options.save(out, (await filings.download(by, id)).content)


@command.command("set-profile")
@click.argument("file", type=INPUT)
@options.actor_options
@options.for_requester
async def set_profile(by: Requester, file: Path) -> None:
    """Keep a profile and the schema that it names, for the console, the API and `goaml`."""
    await profiles.set_profile(by, *profiles.read_files(file))
    note(f"{by.workspace.name} now prepares its reports with this profile")


@command.command("show-profile")
@options.for_requester
async def show_profile(by: Requester) -> None:
    """Print the profile that the workspace keeps."""
    for line in (await profiles.show_profile(by)).profile.splitlines():
        click.echo(safe_text(line))


@command.command("summary")
@click.option("--since", required=True, metavar="TIME", help="Such as 2026-03-01, or 30d.")
@until_option
@options.out_option(required=False, help="A file whose name ends in .html or .csv.")
@options.format_option
@options.actor_options
@options.for_requester
async def summarise(
    by: Requester, since: str, until: str | None, out: Path | None, output_format: str
) -> None:
    """Sum up volumes, alerts, dispositions, deadlines, workload, filings and rule changes."""
    period = _times(by, since=since, until=until)
    if out:
        if out.suffix.lower() not in (".html", ".htm", ".csv"):
            raise UsageError("--out must end in .html or .csv")
        file = await pages.summary_file(by, **period, kind="csv" if out.suffix.lower() == ".csv" else "html")
        options.save(out, file.content)
        note(f"wrote {out}")
        if output_format == "table":
            return
    found = await summary.summarise(by, **period)
    if output_format != "table":
        print_rows(summary.figures(found), summary.Figure, output_format)
        return
    if found.caution:
        note(f"warning: {found.caution}")
    for section in (each for each in found.sections if each.rows):
        click.secho(f"\n{section.title}", bold=True)
        print_rows(section.rows, list(section.rows[0]), output_format)
