"""`speculapro workspace`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from speculapro.base import settings
from speculapro.casework import policy
from speculapro.cli import options, removal, workspace_move
from speculapro.cli.output import note, print_rows
from speculapro.records.hit import SEVERITIES
from speculapro.records.model import Workspace
from speculapro.services.postgres.migrate import database
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Actor, Requester

COLUMNS = (
    *("name", "currency", "timezone", "country", "counterparty_key", "four_eyes", "id"),
    *("wallets", "events_set_profile"),
)


@click.group("workspace", commands=[*workspace_move.COMMANDS, removal.retention])
def command() -> None:
    """Create, list and move workspaces: one for each book that is monitored apart."""


@command.command()
@click.argument("name")
@click.option("--currency", required=True, metavar="CODE", help="The base currency, such as GHS.")
@click.option("--timezone", default="UTC", show_default=True, metavar="ZONE", help="Such as Africa/Accra.")
@click.option("--country", default="", metavar="CODE", help="Whose local phone numbers to read, such as GH.")
@click.option(
    "--counterparty-key",
    type=click.Choice(registry.COUNTERPARTY_KEYS),
    default="full",
    show_default=True,
    help="`identifier` leaves the name out of a counterparty's fingerprint.",
)
@click.option("--four-eyes", is_flag=True, help="Approvals need proof of a second person.")
@click.option("--wallets", is_flag=True, help="A phone number is one party in any spelling. Needs --country.")
@click.option(
    "--events-set-profile",
    is_flag=True,
    help="An account event moves the location and makes its device known.",
)
@options.actor_options
@options.env_file_option
def create(name: str, asker: Actor, env_file: Path | None, **facts: Any) -> None:
    """Create a workspace. None of these choices can be changed later."""

    async def work() -> Workspace:
        async with database(settings.load(env_file).db_url) as conn:
            return await registry.create(conn, asker, registry.define(name, **facts))

    workspace = options.run(work())
    note(f"created workspace {workspace.name} ({workspace.currency}, {workspace.timezone})")


@command.command("list")
@options.format_option
@options.env_file_option
def list_workspaces(output_format: str, env_file: Path | None) -> None:
    """List every workspace. Connects with SP_DB_SYSTEM_URL."""

    async def work() -> list[Workspace]:
        async with database(settings.load(env_file).db_system_url, as_system=True) as conn:
            return await registry.list_workspaces(conn)

    print_rows(options.run(work()), COLUMNS, output_format)


def _hours_option(priority: str) -> Callable[[options.Body], options.Body]:
    return click.option(f"--{priority}", type=click.IntRange(1, policy.MAX_SLA_HOURS), metavar="HOURS")


@command.command()
@_hours_option("critical")
@_hours_option("high")
@_hours_option("medium")
@_hours_option("low")
@options.format_option
@options.actor_options
@options.for_requester
async def sla(by: Requester, output_format: str, **given: int) -> None:
    """Show, or set, the hours that an alert of each severity, or a case of that priority, may take."""
    if changes := {priority: hours for priority, hours in given.items() if hours}:
        await policy.set_policy(by, changes)
    hours = (await policy.show_policy(by)).sla_hours
    listed = ({"priority": priority, "hours": hours[priority]} for priority in reversed(SEVERITIES))
    print_rows(listed, ("priority", "hours"), output_format)


@command.command("policy")
@click.option(
    "--second-person-closes/--no-second-person-closes",
    default=None,
    help="An officer must agree to close a case.",
)
@click.option(
    "--requires-sign-in/--no-requires-sign-in",
    default=None,
    help="Casework, approving and deploying need SP_USER_KEY; --as is not enough.",
)
@options.format_option
@options.actor_options
@options.for_requester
async def set_policy(by: Requester, output_format: str, **given: Any) -> None:
    """Show, or set, who may decide."""
    is_change = set(given.values()) != {None}
    found = await (policy.set_policy(by, **given) if is_change else policy.show_policy(by))
    print_rows([found], ("second_person_closes", "requires_sign_in"), output_format)
