"""`speculapro users`: the people who sign in to the console."""

import functools
import sys
from typing import Any

import click

from speculapro.cli import options
from speculapro.cli.output import note, print_stream
from speculapro.workspace.access import users
from speculapro.workspace.access.permissions import ROLES
from speculapro.workspace.access.requester import Requester

email_argument = click.argument("email", type=options.TEXT)
password_option = click.option(
    "--password-stdin",
    "password",
    is_flag=True,
    callback=lambda _context, _option, wanted: _read_password() if wanted else None,
    help="Read the password from standard input. Otherwise one is made, and printed.",
)


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")


def roles_option(body: options.Body) -> options.Body:
    """Takes `--role a --role b`, `--role a,b` and `--role a b`."""

    @click.option(
        "--role", "first", multiple=True, required=True, metavar="ROLE...", help=f"{', '.join(ROLES)}."
    )
    @click.argument("rest", nargs=-1, metavar="")
    @functools.wraps(body)
    def with_roles(first: tuple[str, ...], rest: tuple[str, ...], **others: Any) -> Any:
        return body(roles=" ".join((*first, *rest)).replace(",", " ").split(), **others)

    return with_roles


@click.group("users")
def command() -> None:
    """Add people to a workspace, and set their roles and passwords."""


@command.command()
@email_argument
@roles_option
@password_option
@click.option("--no-password", is_flag=True, help="They sign in only through OpenID Connect.")
@options.actor_options
@options.for_requester
async def add(by: Requester, email: str, roles: list[str], password: str | None, no_password: bool) -> None:
    """Add a person. One who is in another workspace keeps that password, unless an admin there set it."""
    user = await users.add(by, email, roles, password, no_password)
    note(f"added {user.email} as {', '.join(user.roles)}")
    _show_password(user)


def _show_password(user: users.UserWithPassword) -> None:
    if user.password:
        click.echo(user.password)
        note("Pass this password on now: only its hash is stored.")
    elif user.password_from:
        note(f"they sign in with the password that they have in {user.password_from}")


@command.command("list")
@options.format_option
@options.for_requester
async def list_all(by: Requester, output_format: str) -> None:
    """List the workspace's users, disabled ones too."""
    await print_stream(users.list_users(by), users.User, output_format)


@command.command("set-roles")
@email_argument
@roles_option
@options.actor_options
@options.for_requester
async def set_roles(by: Requester, email: str, roles: list[str]) -> None:
    """Replace a user's roles. It holds from their next request."""
    user = await users.set_roles(by, email, roles)
    note(f"{user.email} is now {', '.join(user.roles)}")


@command.command("reset-password")
@email_argument
@password_option
@options.actor_options
@options.for_requester
async def reset_password(by: Requester, email: str, password: str | None) -> None:
    """Give a user a new password in this workspace, and end their sessions."""
    user = await users.reset_password(by, email, password)
    note(f"{user.email} has a new password")
    _show_password(user)


@command.command()
@email_argument
@options.actor_options
@options.for_requester
async def disable(by: Requester, email: str) -> None:
    """End a user's sessions, revoke their keys, and keep them out."""
    user = await users.disable(by, email)
    note(f"disabled {user.email}; `alerts list --assignee` and `cases list --assignee` show what they held")


@command.command()
@email_argument
@options.actor_options
@options.for_requester
async def enable(by: Requester, email: str) -> None:
    """Let a disabled or locked user sign in again."""
    note(f"{(await users.enable(by, email)).email} can sign in")
