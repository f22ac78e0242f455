"""`speculapro ingest`."""

from pathlib import Path

import click
from msgspec.structs import asdict

from speculapro.cli.options import FILE, env_file_option, format_option, run, workspace_option
from speculapro.cli.output import print_rows


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@workspace_option
@click.option("--mapping", type=FILE, help="How the file's columns become records.")
@click.option("--history", is_flag=True, help="Load the past: sort by time, tally and store, run no rules.")
@click.option("--sort", is_flag=True, help="Send in time order, not file order.")
@click.option("--dry-run", is_flag=True, help="Check every row, show the first ones, and send nothing.")
@click.option(
    "--rejects",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write bad rows to this .csv or .jsonl.",
)
@format_option
@env_file_option
def command(
    files: tuple[Path, ...],
    workspace_name: str,
    mapping: Path | None,
    history: bool,
    sort: bool,
    dry_run: bool,
    rejects: Path | None,
    output_format: str,
    env_file: Path | None,
) -> None:
    """Send files of records to the stream: CSV, TSV, JSON Lines or xlsx, gzipped or not; - is stdin."""
    from speculapro.base.settings import load
    from speculapro.cli.intake import TerminalIntake
    from speculapro.operations.ingest import ingest, read_files

    intake, settings = TerminalIntake(files, mapping, rejects), load(env_file)
    workspace, rows = run(
        read_files(settings, workspace_name, intake, sources=bool(rejects), history=history)
    )
    with intake:
        if dry_run:
            intake.dry_run(rows, workspace, output_format)
        else:
            done = run(ingest(settings, workspace, intake, rows, sort=history or sort))
            summary = asdict(done) | asdict(intake.totals(workspace))
            if intake.skipped:
                summary["skipped"] = intake.skipped
            print_rows([summary], list(summary), output_format)
    intake.raise_if_rejected()
