"""`speculapro alerts`."""

from typing import Any

import click

from speculapro.base.times import parse_since
from speculapro.casework import alert_actions, alerts, bulk, evidence
from speculapro.cli import alert_story, options, queue
from speculapro.cli.output import note, print_stream
from speculapro.records.hit import SEVERITIES
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.profile import show_party

TABLE = (
    *("id", "status", "severity", "subject_type", "subject_name", "hit_count", "exposure"),
    *("sla_due_at", "assignee", "rules"),
)
severity_option = click.option("--severity", type=click.Choice(SEVERITIES))


@click.group("alerts")
def command() -> None:
    """Work on alerts. An ID may be cut to its first 4 or more characters."""


@command.command("list")
@options.since_option
@severity_option
@queue.list_options(alerts.SORTS)
@options.for_requester
async def list_all(
    by: Requester, since: str | None, sort: str | None, limit: int | None, output_format: str, **filters: Any
) -> None:
    """List alerts, oldest first. --since is about their last change."""
    wanted = alerts.AlertFilter(since=parse_since(since, by.workspace.timezone), **filters)
    found = queue.limited(alerts.list_alerts(by, wanted, sort or "oldest"), sort, limit)
    await print_stream(found, alerts.Alert, output_format, TABLE)


@command.command()
@queue.id_argument
@click.option(
    "--limit",
    type=click.IntRange(1, 10**12),
    metavar="N",
    help=f"List the newest N hits.  [default: {evidence.NEWEST_HITS}, or in jsonl all]",
)
@options.detail_format_option
@options.for_requester
async def show(by: Requester, id: str, limit: int | None, output_format: str) -> None:
    """Show an alert's evidence: the rules, the transactions, and the values against the thresholds."""
    async with by.snapshot():
        alert = await evidence.summarise(by, id, 0)
        if output_format == "jsonl":
            await alert_story.print_json(alert, evidence.hits_by_rule(by, alert.id, limit))
        else:
            hits = evidence.hits_by_rule(by, alert.id, limit or evidence.NEWEST_HITS)
            party = await show_party(by, *alert.about)
            alert_story.print_text(by.workspace, alert, party, [hit async for hit in hits])


@command.command()
@queue.ids_argument
@queue.to_option
@options.actor_options
@options.for_requester
async def assign(by: Requester, ids: tuple[str, ...], assignee: str) -> None:
    """Give alerts to an analyst or an officer."""
    queue.report_assigned("alert", await bulk.assign_alerts(by, list(ids), assignee), assignee)


@command.command("take-next")
@severity_option
@options.rule_filter_option
@options.actor_options
@options.for_requester
async def take_next(by: Requester, severity: str | None, rule: str | None) -> None:
    """Take the most urgent alert that is nobody's and in no case, and print its ID."""
    click.echo((await alert_actions.take_next_alert(by, severity, rule)).id)


@command.command()
@queue.id_argument
@queue.disposition_option
@queue.revision_option
@click.option(
    "--hits", type=click.IntRange(1), metavar="N", help="Refuse unless it has just the N hits you saw."
)
@options.actor_with_reason_options
@options.for_requester
async def close(by: Requester, id: str, disposition: str, revision: int | None, hits: int | None) -> None:
    """Close an alert. The subject's next hit opens a new one."""
    note(describe_closed(await alert_actions.close_alert(by, id, disposition, revision, hits)))
    if revision is None and hits is None:
        queue.warn_of_unseen("alert")


@command.command()
@queue.id_argument
@options.actor_with_reason_options
@options.for_requester
async def reopen(by: Requester, id: str) -> None:
    """Open a closed alert again, with a new deadline."""
    note(f"reopened alert {(await alert_actions.reopen_alert(by, id)).id}")


def describe_closed(alert: alerts.Alert) -> str:
    return f"closed alert {alert.id} as {alert.disposition} (hits: {alert.hit_count})"
