"""`speculapro suppressions`."""

import click

from speculapro.base.errors import UsageError
from speculapro.base.times import parse_time
from speculapro.cli import options
from speculapro.cli.output import display, note, print_stream
from speculapro.workspace import suppressions
from speculapro.workspace.access.requester import Requester

TABLE = (
    *("id", "status", "party_type", "party", "rule", "alerts_only"),
    *("expires_at", "author", "approver", "reason"),
)


@click.group("suppressions")
def command() -> None:
    """Hold back alerts for a party, for a time. Its hits are still recorded."""


@command.command()
@options.party_options
@click.option("--rule", type=options.TEXT, metavar="RULE", help="Only this rule. [default: every rule]")
@click.option("--from", "start", metavar="TIME", help="When it starts. [default: now]")
@click.option("--until", required=True, metavar="TIME", help="When it ends: a date, a time, or such as 30d.")
@click.option("--alerts-only", is_flag=True, help="Leave the rules their say in real-time decisions.")
@options.actor_with_reason_options
@options.for_requester
async def create(
    by: Requester,
    party: tuple[str, str] | None,
    rule: str | None,
    start: str | None,
    until: str,
    alerts_only: bool,
) -> None:
    """Ask for a suppression, and print its ID."""
    if party is None:
        raise UsageError("say whom to suppress, with --customer, --account or --counterparty")
    starts_at = parse_time("from", start, by.workspace.timezone, ahead=True) if start else None
    expires_at = parse_time("until", until, by.workspace.timezone, ahead=True)
    made = await suppressions.create(
        by, *party, starts_at=starts_at, expires_at=expires_at, rule=rule, alerts_only=alerts_only
    )
    click.echo(made.id)
    if not alerts_only:
        await _warn_of_decisions(by, rule)
    note("it has no effect until someone else runs `speculapro suppressions approve`")


async def _warn_of_decisions(by: Requester, rule: str | None) -> None:
    deciding = await suppressions.deciding_rules(by, rule)
    names = [f"{name} ({action})" for name, action in deciding.items()]
    if rule is None:
        names.append("any block or review rule deployed later")
    if names:
        note(f"warning: in this party's real-time decisions it also turns off {', '.join(names)}")
        note("to hold back only alerts, revoke it and create one with --alerts-only")


@command.command()
@click.argument("suppression_id", metavar="ID")
@options.actor_options
@options.for_requester
async def approve(by: Requester, suppression_id: str) -> None:
    """Approve someone else's suppression."""
    done = await suppressions.approve(by, suppression_id)
    period = f"from {display(done.starts_at)} until {display(done.expires_at)}"
    note(f"approved for {done.party_type} {done.party} and {done.rule or 'every rule'}, {period}")
    if done.alerts_only:
        note("it holds back only alerts; real-time decisions are unchanged")
    else:
        await _warn_of_decisions(by, done.rule)


@command.command()
@click.argument("suppression_id", metavar="ID")
@options.actor_options
@options.for_requester
async def revoke(by: Requester, suppression_id: str) -> None:
    """End a suppression now, or turn down one that waits for approval."""
    done = await suppressions.revoke(by, suppression_id)
    note(f"revoked for {done.party_type} {done.party}")


@command.command("list")
@click.option("--status", type=click.Choice(suppressions.STATUSES))
@options.format_option
@options.for_requester
async def list_all(by: Requester, status: str | None, output_format: str) -> None:
    """List the suppressions."""
    found = suppressions.list_suppressions(by, suppressions.SuppressionFilter(status=status))
    await print_stream(found, suppressions.Suppression, output_format, TABLE)
