"""The `speculapro-supervisor` command."""

import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import click

from speculapro.errors import UserError
from speculapro.settings import MAX_WORKERS, Settings, load

ROLES = ("stream", "persist", "api")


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
        settings.require()
        return replace(settings, stream_workers=count) if count else settings

    count = workers or (None if role == "stream" else 1)
    settings = read_settings()
    count = settings.stream_workers
    # Imported before the fork, so that workers share the pages. Importing opens nothing.
    run = import_module(f"speculapro.{role}.role").run
    sys.exit(Supervisor(role, run, settings, read_settings).run())


def main() -> None:
    try:
        command()
    except UserError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(error.exit_code)
