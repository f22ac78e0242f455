"""`speculapro lists`."""

from pathlib import Path

import click

from speculapro.base.errors import UsageError
from speculapro.cli import options
from speculapro.cli.output import note, print_rows, print_stream
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.reference import lists

name_argument = click.argument("name", metavar="LIST", type=options.TEXT)
items_argument = click.argument("items", metavar="[ITEM]...", nargs=-1, type=options.TEXT)
file_option = click.option("--file", type=options.FILE, help="Read one item a line; - is standard input.")
column_option = click.option("--column", metavar="NAME", help="The file is a table; read this column.")


@click.group("lists")
def command() -> None:
    """Keep the lists that rules read as `lists.NAME`."""


def _given(items: tuple[str, ...], file: Path | None, column: str | None) -> frozenset[str]:
    if not file and (column or not items):
        raise UsageError("give the items as arguments, or in a --file")
    return lists.read_list_file(file, column).union(items) if file else frozenset(items)


@command.command()
@name_argument
@items_argument
@file_option
@column_option
@click.option("--replace", is_flag=True, help="Also remove every item that is not given.")
@options.actor_options
@options.for_requester
async def add(
    by: Requester, name: str, items: tuple[str, ...], file: Path | None, column: str | None, replace: bool
) -> None:
    """Add items to a list, creating it if need be."""
    given = _given(items, file, column)
    change = await lists.add(by, name, list(given), replace=replace)
    removed = f", {change.removed:,} removed" if replace else ""
    note(f"{name}: {change.added:,} added, {len(given) - change.added:,} already there{removed}")


@command.command()
@name_argument
@items_argument
@file_option
@column_option
@options.actor_options
@options.for_requester
async def remove(
    by: Requester, name: str, items: tuple[str, ...], file: Path | None, column: str | None
) -> None:
    """Remove items from a list."""
    given = _given(items, file, column)
    change = await lists.remove(by, name, list(given))
    note(f"{name}: {change.removed:,} removed, {len(given) - change.removed:,} not in the list")


@command.command("list")
@options.format_option
@options.for_requester
async def list_lists(by: Requester, output_format: str) -> None:
    """List the lists and their sizes."""
    print_rows(await lists.summaries(by), lists.Summary, output_format)


@command.command()
@name_argument
@click.option("--prefix", type=options.TEXT, help="Only the items that start with this.")
@options.format_option
@options.for_requester
async def show(by: Requester, name: str, prefix: str | None, output_format: str) -> None:
    """List a list's items."""
    await print_stream(await lists.list_items(by, name, prefix), lists.Item, output_format)
