"""The `speculapro-supervisor` command."""

import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from speculapro.base.errors import UserError
from speculapro.base.roles import ROLES
from speculapro.base.settings import MAX_WORKERS, Settings, load

if TYPE_CHECKING:
    from speculapro_supervisor.child import Role


@click.command()
@click.option(
    "--role", type=click.Choice(ROLES), default="stream", show_default=True, help="What the workers do."
)
@click.option(
    "--workers",
    type=click.IntRange(1, MAX_WORKERS),
    metavar="N",
    help="Worker processes.  [default: SP_STREAM_WORKERS for stream, 1 for other roles]",
)
@click.option("--env-file", type=click.Path(path_type=Path), help="Read SP_* settings from this file.")
@click.version_option(package_name="speculapro")
def command(role: str, workers: int | None, env_file: Path | None) -> None:
    """Run one role's workers, and keep them running.

    SIGTERM lets them finish their batches and stops. SIGHUP reads the settings again and restarts
    the workers one at a time.
    """
    from speculapro_supervisor.supervisor import Supervisor

    def read_settings() -> Settings:
        settings = load(env_file)
        settings.require(*ROLES[role].needs)
        return replace(settings, stream_workers=count) if count else settings

    count = workers or ROLES[role].workers
    settings = read_settings()
    count = settings.stream_workers
    sys.exit(Supervisor(role, _preload(role), settings, read_settings).run())


def _preload(role: str) -> "Role":
    """Before the fork, so that workers share the pages and start at once. It opens nothing."""
    if ROLES[role].runs_rules:
        from speculapro.cel.parser import parse

        parse("true")  # builds the grammar
    run: Role = import_module(f"speculapro.roles.{role}.role").run
    return run


def main() -> None:
    try:
        command()
    except UserError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(error.exit_code)
