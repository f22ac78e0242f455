"""`speculapro ingest`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from speculapro.cli.options import FILE, database, env_file_option, format_option, run, workspace_option
from speculapro.cli.output import note, print_rows

if TYPE_CHECKING:
    from speculapro.cli.intake import Intake
    from speculapro.ingest.reader import Accepted
    from speculapro.ingest.send import Sender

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
    from speculapro import settings
    from speculapro.cli.intake import Intake
    from speculapro.ingest.ordering import in_time_order
    from speculapro.ingest.send import Sender
    from speculapro.workspaces import registry
    from speculapro.workspaces.rates import load_rates

    async def work(intake: Intake) -> None:
        loaded = settings.load(env_file)
        async with database(loaded.db_url) as conn:
            workspace = await registry.find(conn, workspace_name)
            rows = intake.rows(workspace, await load_rates(conn, workspace), loaded.hash_key)
            if dry_run:
                intake.dry_run(rows, workspace, output_format)
                return
            rows = (
                intake.counted(in_time_order(rows), "sending") if history or sort else _noting_disorder(rows)
            )
            await _send(Sender(conn, loaded, workspace, history), rows, intake, output_format)

    with Intake(files, mapping, rejects) as intake:
        run(work(intake))
    intake.raise_if_rejected()


async def _send(sender: "Sender", rows: Iterable["Accepted"], intake: "Intake", output_format: str) -> None:
    try:
        await sender.send(rows)
    except BaseException:
        if sender.sent:
            note(f"stopped after sending {sender.sent:,} records; those count once if they are sent again")
        raise
    duplicates = sender.already_stored + intake.repeated
    summary = {"sent": sender.sent, "duplicates": duplicates, "rejected": intake.rejected}
    summary_with_totals = summary | intake.totals(sender.workspace)
    print_rows([summary_with_totals], list(summary_with_totals), output_format)


def _noting_disorder(rows: Iterator["Accepted"]) -> Iterator["Accepted"]:
    newest_ms = 0
    for row in rows:
        yield row
        if row.record.occurred_ms < newest_ms - _LATE_MS:
            note(
                f"{row.file}:{row.line}: not in time order, so rules see these rows as late; --sort orders them"
            )
            break
        newest_ms = max(newest_ms, row.record.occurred_ms)
    yield from rows
