"""`speculapro workspace retention`, `parties erase` and `parties erasures`."""

import asyncio
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import click

from speculapro.base.errors import Conflict, Unavailable, UsageError
from speculapro.cli import options
from speculapro.cli.holds import customer_option
from speculapro.cli.output import note, print_fields, print_rows, print_stream
from speculapro.removal import erasures, expiry, periods
from speculapro.services.postgres.migrate import database
from speculapro.workspace.access.requester import Requester

_PATIENCE_S = 60


def _period_option(name: str, what: str) -> Callable[[options.Body], options.Body]:
    return click.option(f"--{name}", type=options.TEXT, metavar="PERIOD", help=what)


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{noun.replace('_', ' ')} {count:,}" for noun, count in sorted(counts.items()) if count)


@click.command()
@_period_option("records", "Stored records, their IDs and decisions.")
@_period_option("hits", "Hits and closed alerts that are in no case.")
@_period_option("cases", "Closed cases, with everything in them.")
@click.option(
    "--archive", type=options.TEXT, metavar="DIR", help="Write rows here before they go, or `none`."
)
@click.option("--dry-run", is_flag=True, help="Say what would go now, and change nothing.")
@options.format_option
@options.actor_options
@options.for_requester
async def retention(
    by: Requester, output_format: str, dry_run: bool, archive: str | None, **given: str
) -> None:
    """Show, or set, how long data is kept. A period is like 5y or 400d, or `forever`, the default."""
    if dry_run:
        found = (await expiry.dry_run(by, **given)).kinds
        print_rows(found, expiry.Expired, output_format)
        return note("nothing was changed" if found else "no period is set, so nothing would go")
    if archive and archive.lower() != periods.NO_ARCHIVE:
        archive = str(Path(archive).absolute())
    if archive is None and set(given.values()) == {None}:
        shown = await periods.show_retention(by)
    elif (shown := await periods.set_retention(by, archive=archive, **given)).due_at:
        note(
            "the worker now removes what is past these periods" + (", with no archive" * (not shown.archive))
        )
    if output_format != "table":
        return print_rows([shown], periods.Retention, output_format)
    last = {
        "last pass": shown.finished_at,
        "it removed": shown.finished_at and (_counted(shown.removed) or "nothing"),
    }
    kept = {name: shown.choices[name] or periods.FOR_EVER for name in periods.NAMES}
    archived = {"archive": shown.archive or periods.NO_ARCHIVE}
    return print_fields(kept | archived | last | {"next pass": shown.due_at, "error": shown.error})


@click.command()
@customer_option
@click.option("--yes", is_flag=True, help="Confirm it. An erasure cannot be undone.")
@options.detail_format_option
@options.actor_with_reason_options
@options.for_requester
async def erase(by: Requester, customer: str, yes: bool, output_format: str) -> None:
    """Erase a customer and their accounts from PostgreSQL and Redis. Connects with SP_DB_SYSTEM_URL too."""
    from speculapro.removal import erasing

    if not yes:
        raise UsageError("an erasure cannot be undone; add --yes to go ahead")
    settings, deadline = options.loaded_settings(), time.monotonic() + _PATIENCE_S
    settings.require("SP_REDIS_URL")
    async with database(settings.db_system_url, as_system=True) as conn:
        erasure = await erasures.ask_for_erasure(by, customer)
        while erasure.status == "waiting":
            try:
                erasure = await erasing.carry_out(Requester(conn, by.workspace), settings.redis, erasure.id)
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise Unavailable(
                        f"{error}; the worker will go on with this erasure: see `speculapro parties erasures`"
                    ) from None
                await asyncio.sleep(1)
    if erasure.status == "refused":
        raise Conflict(erasure.error or "")
    if output_format != "table":
        return print_rows([erasure], erasures.Erasure, output_format)
    print_fields(
        {"erasure": erasure.id, "removed": _counted(erasure.removed), "changed": _counted(erasure.changed)}
    )
    click.echo("\nWhat remains:")
    for each in erasure.remains:
        print_fields({"-": each})
    return None


@click.command("erasures")
@options.format_option
@options.for_requester
async def list_erasures(by: Requester, output_format: str) -> None:
    """List the erasures that have been asked for. One that is done names nobody."""
    table = ("id", "status", "customer", "asked_by", "asked_at", "finished_at", "error")
    await print_stream(erasures.list_erasures(by), erasures.Erasure, output_format, table)
