"""`speculapro ingest`."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from speculapro.cli.options import FILE, database, env_file_option, format_option, run, workspace_option
from speculapro.cli.output import note, print_rows

if TYPE_CHECKING:
    from speculapro.files.reader import Accepted
    from speculapro.operations.ingest import Sender
    from speculapro.records.model import Workspace
    from speculapro.records.rates import Rates

# The shortest time for which tallies keep a bucket: a record later than this may find its bucket gone.
_LATE_MS = 20 * 60 * 1000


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
    from speculapro.cli.intake import Intake
    from speculapro.files.ordering import in_time_order
    from speculapro.operations.ingest import Sender

    intake = Intake(files, mapping, rejects)
    settings = load(env_file)
    workspace, rates = run(_look_up(settings.db_url, workspace_name))
    with intake:
        rows = intake.rows(
            workspace, rates, settings.hash_key, messages=True, sources=bool(rejects), history=history
        )
        if dry_run:
            intake.dry_run(rows, workspace, output_format)
        else:
            rows = (
                intake.counted(in_time_order(rows), "sending") if history or sort else _noting_disorder(rows)
            )
            first = list(islice(rows, 1))  # any sorting is done here, before a connection is left waiting
            sender = Sender(settings, workspace, intake.take_back)
            run(_send(sender, chain(first, rows)))
            counts = {"sent": sender.sent, "duplicates": sender.already_stored + intake.repeated}
            summary = {**counts, "rejected": intake.rejected, **intake.totals(workspace)}
            print_rows([summary], list(summary), output_format)
    intake.raise_if_rejected()


async def _look_up(db_url: str, name: str) -> tuple["Workspace", "Rates"]:
    from speculapro.workspace import registry
    from speculapro.workspace.reference.rates import load_rates

    async with database(db_url) as conn:
        workspace = await registry.find(conn, name)
        return workspace, await load_rates(conn, workspace)


async def _send(sender: "Sender", rows: Iterable["Accepted"]) -> None:
    try:
        async with database(sender.settings.db_url) as conn:
            await sender.send(conn, rows)
    except BaseException:
        if sender.sent:
            note(f"stopped after sending {sender.sent:,} records")
        raise


def _noting_disorder(rows: Iterator["Accepted"]) -> Iterator["Accepted"]:
    newest_ms = 0
    for row in rows:
        yield row
        if row.record.occurred_ms < newest_ms - _LATE_MS:
            note(f"{row.file}:{row.line}: out of time order, so rules see it as late; try --sort")
            break
        newest_ms = max(newest_ms, row.record.occurred_ms)
    yield from rows
