"""`speculapro alerts`."""

import textwrap
from typing import Any

import click

from speculapro.base.times import parse_since
from speculapro.casework import alerts as queue
from speculapro.casework.alerts import Alert
from speculapro.casework.evidence import AlertInFull, show_alert
from speculapro.casework.hits import HitTransaction, StoredHit
from speculapro.cli import options
from speculapro.cli.output import display, json_line, note, print_fields, print_stream, safe_text
from speculapro.records.hit import SEVERITIES
from speculapro.records.model import Workspace
from speculapro.workspace.access.requester import Requester

TABLE = ("id", "status", "severity", "subject_type", "subject_name", "hit_count", "exposure", "rules")
_MAX_PARAM_CHARS = 1000

disposition_option = click.option(
    "--disposition", type=click.Choice(queue.DISPOSITIONS), required=True, help="What you found."
)


@click.group("alerts")
def command() -> None:
    """List, show and close alerts."""


@command.command("list")
@options.since_option
@options.status_filter_option
@click.option("--severity", type=click.Choice(SEVERITIES))
@options.rule_filter_option
@options.subject_filter_option
@options.limit_option
@options.format_option
@options.for_requester
async def list_all(
    by: Requester, since: str | None, limit: int | None, output_format: str, **filters: Any
) -> None:
    """List alerts, oldest first. --since is about their last change."""
    wanted = queue.AlertFilter(since=parse_since(since, by.workspace.timezone), **filters)
    await print_stream(queue.list_alerts(by, wanted).last(limit), Alert, output_format, TABLE)


@command.command()
@click.argument("alert_id", metavar="ID")
@options.limit_option
@options.detail_format_option
@options.for_requester
async def show(by: Requester, alert_id: str, limit: int | None, output_format: str) -> None:
    """Show an alert's evidence: the rules, the transactions, and the values against the thresholds."""
    alert = await show_alert(by, alert_id, limit)
    if output_format == "jsonl":
        click.echo(json_line(alert))
    else:
        _print_alert(by.workspace, alert)


def _print_alert(workspace: Workspace, alert: AlertInFull) -> None:
    shown = sum(len(each.hits) for each in alert.evidence)
    closing = f"{display(alert.closed_at)} by {alert.closed_by} as {alert.disposition}: {alert.close_reason}"
    print_fields(
        {
            "alert": alert.id,
            "subject": f"{alert.subject_type} {alert.subject_name}",
            "status": alert.status,
            "severity": alert.severity,
            "hits": f"{alert.hit_count}, the newest {shown} shown" if shown < alert.hit_count else shown,
            "exposure": f"{alert.exposure:,f} {workspace.currency}",
            "case": alert.case,
            "opened": alert.opened_at,
            "closed": closing if alert.closed_at else None,
        }
    )
    for each in alert.evidence:
        _print_rule(each.version, each.rule)
        for hit in each.hits:
            _print_hit(workspace, hit, each.rule["params"])


def _print_rule(version: int, rule: dict[str, Any]) -> None:
    click.secho(f"\n{rule['id']}, version {version} ({rule['severity']})", bold=True)
    for line in textwrap.wrap(rule["description"], 100):
        click.echo(f"  {safe_text(line)}")
    for number, line in enumerate(rule["when"].splitlines()):
        click.echo(f"  {'     ' if number else 'when:'} {safe_text(line)}")
    parts = {f"{key}.{name}": value for key in ("params", "features") for name, value in rule[key].items()}
    print_fields({name: _in_short(value) for name, value in parts.items()}, "    ")


def _in_short(value: object) -> object:
    text = display(value)
    return (
        value if len(text) <= _MAX_PARAM_CHARS else f"{text[:_MAX_PARAM_CHARS]}... (`rules show` has it all)"
    )


def _describe(workspace: Workspace, one: HitTransaction, subject_type: str) -> str:
    facts = one.transaction
    amount = f"{one.amount:,f} {workspace.currency}"
    if facts["currency"] != workspace.currency:
        amount += f" ({facts['original_amount']} {facts['currency']})"
    words = [display(one.occurred_at), one.external_id, f"{facts['type']} {one.direction}", amount]
    if facts["status"] != "completed":
        words.append(facts["status"])
    if subject_type != "customer":
        words.append(f"customer {facts['customer']}")
    if other := facts["counterparty"]:
        name = " ".join(filter(None, (other["identifier"], other["name"])))
        words.append(f"{'from' if one.direction == 'in' else 'to'} {name}")
    return "  ".join(words)


def _print_hit(workspace: Workspace, hit: StoredHit, params: dict[str, Any]) -> None:
    lines = [_describe(workspace, each, hit.subject_type) for each in hit.transactions]
    click.echo()
    for line in lines or [display(hit.occurred_at)]:
        click.echo(f"  {safe_text(line)}")
    values = {f"features.{name}": value for name, value in hit.features.items()} | hit.inputs
    printed = {f"params.{name}" for name in params}  # with the rule
    read = {name: _as_cel(value) for name, value in values.items() if name not in printed}
    for name in hit.inexact:
        read[f"features.{name}"] += " (inexact: it may be too low)"
    print_fields(read | {"hit": hit.id}, "    ")


def _as_cel(value: object) -> str:
    """Spelled as a condition would, so that empty text and false still show."""
    return display(value) if isinstance(value, float) else json_line(value)


@command.command()
@click.argument("alert_id", metavar="ID")
@disposition_option
@click.option(
    "--hits", type=click.IntRange(1), metavar="N", help="Refuse unless it has just the N hits you saw."
)
@options.actor_with_reason_options
@options.for_requester
async def close(by: Requester, alert_id: str, disposition: str, hits: int | None) -> None:
    """Close an alert. The subject's next hit opens a new one."""
    note(describe_closed(await queue.close_alert(by, alert_id, disposition, hits)))


def describe_closed(alert: Alert) -> str:
    return f"closed alert {alert.id} as {alert.disposition} (hits: {alert.hit_count})"
