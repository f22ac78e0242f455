"""`speculapro rules run` and `rules runs`, for scheduled rules."""

import click

from speculapro.base.errors import Conflict
from speculapro.base.times import parse_since
from speculapro.cli import options
from speculapro.cli.output import Printer, display, note, print_stream
from speculapro.detection import runs
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.rules.schedules import Run

_RAN = ("rule", "version", "shadow", "since", "until", "records", "findings", "hits", "seconds")
_HISTORY = ("finished_at", *_RAN[1:], "asked_by", "cut_short", "error")


@click.command()
@click.argument("rule", type=options.TEXT)
@click.option("--since", metavar="TIME", help="Also run it as of each time that it was due from then on.")
@click.option(
    "--wait",
    type=click.FloatRange(0, 10**7),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Without the system login, how long to wait for a worker to take it up.",
)
@options.format_option
@options.actor_options
@options.for_requester
async def run(by: Requester, rule: str, since: str | None, wait: float, output_format: str) -> None:
    """Run a scheduled rule now, and record its hits."""
    loaded = options.loaded_settings()
    printer, made = None, []
    try:
        async for each in runs.run_now(by, loaded, rule, parse_since(since, by.workspace.timezone), wait):
            printer = printer or Printer(Run, output_format, _RAN)
            printer.add(each)
            made.append(each)
    finally:
        if printer:
            printer.finish()
    remarks = [f"cut short: {text}" for each in made for text in each.cut_short]
    for remark in dict.fromkeys([*remarks, *(each.caution for each in made if each.caution)]):
        note(f"{rule}: {remark}")
    if failed := next((each for each in made if each.error), None):
        raise Conflict(f"{rule} version {failed.version} failed: {display(failed.error)}")


@click.command("runs")
@click.argument("rule", type=options.TEXT)
@options.limit_option
@options.format_option
@options.for_requester
async def list_runs(by: Requester, rule: str, limit: int | None, output_format: str) -> None:
    """List a scheduled rule's runs, oldest first."""
    await print_stream((await runs.list_runs(by, rule)).last(limit), Run, output_format, _HISTORY)


COMMANDS = (run, list_runs)
