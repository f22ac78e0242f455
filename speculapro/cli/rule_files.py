"""The `speculapro rules` commands that work on files alone."""

from pathlib import Path

import click

from speculapro.base.errors import Invalid
from speculapro.cli import options
from speculapro.cli.output import note, print_rows, safe_text
from speculapro.rules.files import load_pack, load_rules, pack_names

paths_argument = click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)


@click.command()
@paths_argument
def check(paths: tuple[Path, ...]) -> None:
    """Check the keys, features and conditions of rule files, or directories of them."""
    for rule in load_rules(paths):
        click.echo(f"ok  {rule.id}")


@click.command()
@paths_argument
def test(paths: tuple[Path, ...]) -> None:
    """Run the stories in rule files, on a private Redis."""
    from speculapro.backtest.stories import run_stories

    rules = load_rules(paths)
    for rule in rules:
        if not rule.tests:
            note(f"{rule.id} has no stories under `tests`")
    results = options.run(run_stories(rules))
    for result in results:
        click.echo(safe_text(f"{'FAIL' if result.failures else 'ok  '}  {result.rule}: {result.story}"))
        for failure in result.failures:
            click.echo(f"      {safe_text(failure)}")
    if failed := sum(bool(result.failures) for result in results):
        raise Invalid(f"{failed} of {len(results)} stories failed")
    note(f"{len(results)} passed")


@click.command()
@options.format_option
def packs(output_format: str) -> None:
    """List the rules of the packs that `rules install` takes."""
    listed = (
        {"pack": pack, "rule": rule.id, **rule.document} for pack in pack_names() for rule in load_pack(pack)
    )
    print_rows(listed, ("pack", "rule", "severity", "action", "description"), output_format)


COMMANDS = [check, test, packs]
