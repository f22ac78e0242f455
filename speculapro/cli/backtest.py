"""`speculapro backtest`."""

from pathlib import Path
from typing import Any

import click

from speculapro.cli.options import FILE, TEXT, env_file_option
from speculapro.cli.output import FORMATS

_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@click.argument("files", nargs=-1, type=FILE)
@click.option(
    "--rules",
    "rule_paths",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A rule file or a directory of them.",
)
@click.option("--pack", "packs", multiple=True, metavar="NAME", help="A pack of rules, or all.")
@click.option("--currency", metavar="CODE", help="The base currency.")
@click.option("--timezone", metavar="ZONE", help="For local hours and days.  [default: UTC]")
@click.option("--country", metavar="CODE", help="For local phone numbers.")
@click.option("--wallets", is_flag=True, help="A phone number is one party in any spelling. Needs --country.")
@click.option("--events-set-profile", is_flag=True, help="As for `workspace create`.")
@click.option(
    "--counterparty-key", type=click.Choice(["full", "identifier"]), help="identifier ignores names."
)
@click.option(
    "-w",
    "--workspace",
    "workspace_name",
    metavar="NAME",
    help="Use its rules, lists, parties and rates and, without FILES, its stored records.",
)
@click.option("--since", metavar="TIME", help="Earlier records only fill the tallies: 2026-03-01, 90d.")
@click.option("--until", metavar="TIME", help="Leave out the records from this time on.")
@click.option("--mapping", type=FILE, help="How the file's columns become records.")
@click.option("--rates", type=FILE, help="Exchange rates: currency, date and rate.")
@click.option("--list", "lists", multiple=True, metavar="NAME=FILE", help="A list that the rules read.")
@click.option(
    "--watchlist", "watchlists", multiple=True, metavar="NAME=FILE", help="A list that they screen against."
)
@click.option("--parties", "party_files", multiple=True, type=FILE, help="A file as for `parties import`.")
@click.option("--parties-mapping", type=FILE, help="How the columns of --parties become details.")
@click.option("--keep-order", is_flag=True, help="Take the records in file order, not time order.")
@click.option("--label", type=TEXT, metavar="COLUMN", help="Marks the bad ones; adds precision and recall.")
@click.option("--labels", type=FILE, help="A file of customers that has the --label column.")
@click.option("--positive", multiple=True, metavar="VALUE", help="A label that means bad.  [default: 1, yes]")
@click.option(
    "--score-by", type=click.Choice(["transaction", "customer"]), help="What precision and recall count."
)
@click.option("--missed", type=_OUTPUT, help="Write the labelled cases with no alert to this .csv or .jsonl.")
@click.option("--sweep", "sweeps", multiple=True, metavar="RULE.PARAM=A,B,C", help="Try other values too.")
@click.option("--together", is_flag=True, help="Try every combination of one rule's sweeps.")
@click.option(
    "--alert-budget",
    type=float,
    metavar="N",
    help="Propose parameters that give N alerts a month for each 1,000 customers.",
)
@click.option(
    "--split", metavar="DATE", help="Tune on the days before this one, and try the result from it on."
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new directory for the proposed rules.  [default: tuned-rules]",
)
@click.option("--summary", type=_OUTPUT, help="Write the figures as JSON.")
@click.option("--report", type=_OUTPUT, help="Write one self-contained HTML page.")
@click.option("--rejects", type=_OUTPUT, help="Write bad rows to this .csv or .jsonl.")
@click.option("--dry-run", is_flag=True, help="Check every row, show the first ones, and run no rules.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(FORMATS),
    default="table",
    help="table sums up each rule; jsonl and csv list every hit.",
)
@env_file_option
def command(output_format: str, env_file: Path | None, **options: Any) -> None:
    """Run rules on past records, from FILES or stored in a workspace. Nothing live is changed."""
    from speculapro.backtest.request import Request
    from speculapro.cli.backtest_run import backtest

    backtest(Request(**options), output_format, env_file)
