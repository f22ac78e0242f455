"""`speculapro dev`: the local stack."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from speculapro.cli.output import note

if TYPE_CHECKING:
    from speculapro.dev.stack import Stack

_DEFAULT_DIRECTORY = Path(".speculapro")
_directory_option = click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=_DEFAULT_DIRECTORY,
    show_default=True,
    help="Where the stack keeps its data, logs and env file.",
)
_server_argument = click.argument("server", type=click.Choice(["postgres", "redis", "kafka"]))


def clean_up_on_signals() -> None:
    """Make a kill or a closed terminal unwind the command as Ctrl-C does, stopping what it started."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
            signal.signal(number, signal.default_int_handler)


def _stack(directory: Path) -> "Stack":
    from speculapro.dev.stack import Stack

    return Stack(directory)


@click.group()
def command() -> None:
    """Run PostgreSQL, Redis and Kafka locally, on free loopback ports."""


@command.command()
@_directory_option
@click.option("--kafka", type=click.Choice(["builtin", "apache"]), help="The broker.  [default: builtin]")
@click.option(
    "--redis", type=click.Choice(["standalone", "sentinel", "cluster"]), help="[default: standalone]"
)
def up(directory: Path, kafka: str | None, redis: str | None) -> None:
    """Start the servers, migrate them and write DIR/env. Safe to repeat."""
    clean_up_on_signals()
    stack = _stack(directory).up(kafka=kafka, redis=redis, tied=False)
    note(
        f"PostgreSQL, Redis ({stack.servers['redis'].kind}) and Kafka ({stack.servers['kafka'].kind}) are up."
    )
    if directory == _DEFAULT_DIRECTORY:
        note(f"Commands run from this directory read {directory / 'env'} unless SP_* variables name servers.")
    else:
        note(f"Give commands --env-file {directory / 'env'}")


@command.command()
@_directory_option
@click.option("--delete", is_flag=True, help="Also delete the stack's data, logs and env file.")
def down(directory: Path, delete: bool) -> None:
    """Stop the servers. Their data stays for the next `dev up`."""
    stack = _stack(directory)
    if not stack.servers:
        note(f"There is no local stack in {directory}.")
    elif delete:
        stack.delete()
        note(f"The stack in {directory} is stopped and deleted.")
    else:
        stack.down()
        note(f"The stack in {directory} is stopped; `dev down --delete` removes its data.")


@command.command()
@_server_argument
@_directory_option
def stop(server: str, directory: Path) -> None:
    """Stop one server, as an outage would."""
    _stack(directory).stop(server)


@command.command()
@_server_argument
@_directory_option
def start(server: str, directory: Path) -> None:
    """Start a stopped or killed server again, on its port and data."""
    clean_up_on_signals()
    _stack(directory).start(server)
