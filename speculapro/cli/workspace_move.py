"""`speculapro workspace export`, `import` and `delete`."""

from pathlib import Path

import click

from speculapro.base.errors import UsageError
from speculapro.base.settings import load
from speculapro.cli import options
from speculapro.cli.output import note
from speculapro.cli.progress import showing_progress
from speculapro.workspace.access.requester import Actor

_folder_argument = click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))


@click.command("export")
@_folder_argument
@options.workspace_option
@click.option("--force", is_flag=True, help="Export even if the workers are behind, or Kafka is down.")
@options.actor_options
@options.env_file_option
def export(folder: Path, workspace_name: str, force: bool, asker: Actor, env_file: Path | None) -> None:
    """Write everything of a workspace to a new folder. Connects with SP_DB_SYSTEM_URL.

    Stop its producers first. If it is interrupted, run it again.
    """
    from speculapro.operations.move.exporting import export_workspace

    with showing_progress() as show:
        work = export_workspace(load(env_file), asker, workspace_name, folder, force=force, report=show)
        manifest, digest = options.run(work)
    note(f"Exported {manifest.name} to {folder}: {manifest.rows:,} rows, digest {digest}.")
    note("Keep it secret: it has customers' data, password hashes, webhook secrets and a key, unencrypted.")
    _warn(manifest.cautions)


@click.command("import")
@_folder_argument
@options.days_option("Count the records received in this many days, as `rebuild` does.")
@options.actor_options
@options.env_file_option
def import_(folder: Path, days: int, asker: Actor, env_file: Path | None) -> None:
    """Add an exported workspace, with its tallies. Needs SP_DB_ADMIN_URL.

    Nothing serves it until it is whole. If it is interrupted, run it again.
    """
    from speculapro.operations.move.importing import import_workspace

    with showing_progress() as show:
        done = options.run(import_workspace(load(env_file), asker, folder, days, show))
    manifest = done.manifest
    if done.replayed is None:
        note(f"{manifest.name} has already been imported from this export.")
        return
    note(f"Imported {manifest.name}: {manifest.rows:,} rows, digest {done.digest}.")
    note(f"Its tallies are counted from {done.replayed:,} records, and it is now served.")
    _warn(manifest.cautions)
    if done.has_early_records:
        retry = f"speculapro dead-letters retry -w {manifest.name}"
        _warn([f"records that came while it was not here are dead letters; run `{retry}`"])


@click.command("delete")
@click.argument("name", type=options.TEXT)
@click.option("--yes", is_flag=True, help="Confirm that it cannot be undone.")
@options.actor_options
@options.env_file_option
def delete(name: str, yes: bool, asker: Actor, env_file: Path | None) -> None:
    """Remove a workspace for good, with its audit log. Needs SP_DB_ADMIN_URL.

    It is safe while services are running. If it is interrupted, run it again.
    """
    from speculapro.operations.move.deleting import delete_workspace, unexported_records

    settings = load(env_file)
    if not yes:
        _warn_of_unexported(options.run(unexported_records(settings, name)))
        raise UsageError(f"this removes all of {name} for good, its cases and audit log too; add --yes")
    with showing_progress() as show:
        done = options.run(delete_workspace(settings, asker, name, show))
    topics = ", ".join(filter(None, (settings.topic, settings.dead_letter_topic, settings.alerts_topic)))
    note(f"Deleted {name}: {done.rows:,} rows and {done.keys:,} Redis keys. The name is free.")
    note(f"Kafka keeps its messages until retention removes them, in {topics}.")
    note("Exports, archives and backups of PostgreSQL and Redis keep what they had.")
    _warn_of_unexported(done.unexported)
    if done.detached:
        _warn([f"these detached months were left as they are: {', '.join(done.detached)}"])


def _warn_of_unexported(count: int) -> None:
    if count:
        _warn([f"{count:,} records came after its last export; a target needs them sent again"])


def _warn(cautions: list[str]) -> None:
    for caution in cautions:
        note(f"warning: {caution}")


COMMANDS = (export, import_, delete)
