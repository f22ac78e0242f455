"""`speculapro suppressions`."""

import click

from speculapro.base.errors import UsageError
from speculapro.base.times import parse_time
from speculapro.cli import options
from speculapro.cli.output import display, note, print_rows
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.workspace import suppressions
from speculapro.workspace.access.requester import Actor

TABLE = (
    *("id", "status", "party_type", "party", "rule", "alerts_only"),
    *("expires_at", "author", "approver", "reason"),
)
STATUSES = ("pending", "scheduled", "active", "expired", "revoked")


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
@options.in_workspace
async def create(
    conn: Connection,
    workspace: Workspace,
    actor: Actor,
    party: tuple[str, str] | None,
    rule: str | None,
    start: str | None,
    until: str,
    alerts_only: bool,
) -> None:
    """Ask for a suppression, and print its ID."""
    if party is None:
        raise UsageError("say whom to suppress, with --customer, --account or --counterparty")
    starts_at = parse_time("from", start, workspace.timezone, ahead=True) if start else None
    expires_at = parse_time("until", until, workspace.timezone, ahead=True)
    new_id = await suppressions.create(
        conn,
        workspace,
        actor,
        party,
        starts_at=starts_at,
        expires_at=expires_at,
        rule=rule,
        alerts_only=alerts_only,
    )
    click.echo(new_id)
    if not alerts_only:
        await _warn_of_decisions(conn, workspace, rule)
    note("it has no effect until someone else runs `speculapro suppressions approve`")


async def _warn_of_decisions(conn: Connection, workspace: Workspace, rule: str | None) -> None:
    deciding = await suppressions.deciding_rules(conn, workspace, rule)
    names = [f"{name} ({action})" for name, action in deciding.items()]
    if rule is None:
        names.append("any block or review rule deployed later")
    if names:
        note(f"warning: in this party's real-time decisions it also turns off {', '.join(names)}")
        note("to hold back only alerts, revoke it and create one with --alerts-only")


@command.command()
@click.argument("suppression_id", metavar="ID")
@options.actor_options
@options.in_workspace
async def approve(conn: Connection, workspace: Workspace, actor: Actor, suppression_id: str) -> None:
    """Approve someone else's suppression."""
    done = await suppressions.approve(conn, workspace, actor, suppression_id)
    period = f"from {display(done.starts_at)} until {display(done.expires_at)}"
    note(f"approved for {done.party_type} {done.party} and {done.rule or 'every rule'}, {period}")
    if done.alerts_only:
        note("it holds back only alerts; real-time decisions are unchanged")
    else:
        await _warn_of_decisions(conn, workspace, done.rule)


@command.command()
@click.argument("suppression_id", metavar="ID")
@options.actor_options
@options.in_workspace
async def revoke(conn: Connection, workspace: Workspace, actor: Actor, suppression_id: str) -> None:
    """End a suppression now, or turn down one that waits for approval."""
    done = await suppressions.revoke(conn, workspace, actor, suppression_id)
    note(f"revoked for {done.party_type} {done.party}")


@command.command("list")
@click.option("--status", type=click.Choice(STATUSES))
@options.format_option
@options.in_workspace
async def list_all(conn: Connection, workspace: Workspace, status: str | None, output_format: str) -> None:
    """List the suppressions."""
    found = await suppressions.list_suppressions(conn, workspace, status)
    print_rows(found, suppressions.Suppression.__struct_fields__, output_format, TABLE)
