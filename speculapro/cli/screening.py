"""`speculapro screening`."""

from pathlib import Path

import click

from speculapro.base.errors import UsageError
from speculapro.cli import options
from speculapro.cli.output import note, print_rows, print_stream
from speculapro.names.entries import Entry, Match
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.screening import files, watchlists

_CHANGES_SHOWN = 20
list_argument = click.argument("name", metavar="LIST", type=options.TEXT)


@click.group("screening")
def command() -> None:
    """Import sanctions and other lists of names, and check names against them."""


@command.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=options.FILE)
@click.option("--list", "name", required=True, type=options.TEXT, metavar="NAME", help="The list to replace.")
@click.option("--allow-fewer", is_flag=True, help="The list has really shrunk; the file is not cut off.")
@options.detail_format_option
@options.actor_options
@options.for_requester
async def import_list(
    by: Requester, paths: tuple[Path, ...], name: str, allow_fewer: bool, output_format: str
) -> None:
    """Replace a list with these files, and say what changed.

    They are the UN's XML, OFAC's sdn.xml or its sdn.csv with alt.csv, OpenSanctions' targets.simple.csv, or a
    table with a column called name.
    """
    by.require("write_rules")
    done = await watchlists.replace_list(by, name, files.read_list(paths), allow_fewer)
    if output_format == "jsonl":
        print_rows([done], watchlists.Changes, output_format)
    elif done.list.version > 1:
        for verb, entries in (("added", done.added), ("changed", done.changed), ("removed", done.removed)):
            for entry, listed in list(entries.items())[:_CHANGES_SHOWN]:
                note(f"{verb} {entry}: {listed}")
            if (more := len(entries) - _CHANGES_SHOWN) > 0:
                note(f"and {more:,} more, which the audit log lists")
    note(str(done))
    for doubt in done.list.doubts:
        note(f"warning: this may be only a part of the list: {doubt}")


@command.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, type=options.TEXT)
@click.option("--file", type=options.FILE, help="A table of names and birth dates, or a name on each line.")
@click.option("--birth-date", default="", metavar="DATE", help="Of the NAME; a year will do.")
@click.option("--list", "only", type=options.TEXT, metavar="NAME", help="[default: every list]")
@click.option("--threshold", type=float, metavar="SCORE", help="From 0.7 to 1. [default: each list's own]")
@options.format_option
@options.for_requester
async def check(
    by: Requester,
    names: tuple[str, ...],
    file: Path | None,
    birth_date: str,
    only: str | None,
    threshold: float | None,
    output_format: str,
) -> None:
    """Print a row for each match, with its score and why. Nothing is stored."""
    if not (names or file) or (birth_date and not names):
        raise UsageError("give the names as arguments, or in a --file, which has its own birth dates")
    people = [(each.name, (*each.birth_dates, "")[0]) for each in files.read_names(file)] if file else []
    found = await watchlists.check_names(by, list(names), birth_date, only, threshold) if names else []
    found += await watchlists.check_people(by, people, only, threshold) if people else []
    print_rows(found, Match, output_format, ("query", "list", "entry", "name", "score", "why"))
    note(f"checked {len(names) + len(people):,}; matches: {len(found):,}")


@command.command("lists")
@options.format_option
@options.for_requester
async def list_lists(by: Requester, output_format: str) -> None:
    """List the lists, and how far customers have been screened against each."""
    table = ("name", "entries", "names", "published", "imported_at", "threshold", "screened", "nameless")
    found = await watchlists.summaries(by)
    print_rows(found, watchlists.Summary, output_format, (*table, "screened_at", "doubts"))
    if due := [each.name for each in found if each.due_since]:
        note(f"the worker role has yet to screen all customers against {', '.join(due)}")


@command.command()
@list_argument
@click.option("--search", type=options.TEXT, help="Only the entries that have this text.")
@options.format_option
@options.for_requester
async def show(by: Requester, name: str, search: str | None, output_format: str) -> None:
    """List a list's entries."""
    table = ("entry", "name", "kind", "birth_dates", "nationalities", "aliases")
    await print_stream(await watchlists.list_entries(by, name, search), Entry, output_format, table)


@command.command("set")
@list_argument
@click.option("--threshold", type=float, required=True, metavar="SCORE", help="From 0.7 to 1.")
@options.actor_options
@options.for_requester
async def set_threshold(by: Requester, name: str, threshold: float) -> None:
    """Set the score from which a customer's match raises an alert."""
    note(
        f"{name}: alerts from a score of {(await watchlists.set_threshold(by, name, threshold)).threshold:g}"
    )


@command.command()
@list_argument
@options.actor_options
@options.for_requester
async def remove(by: Requester, name: str) -> None:
    """Remove a list. Its hits and alerts stay."""
    note(f"removed {name}, with its {(await watchlists.remove_list(by, name)).entries:,} entries")
