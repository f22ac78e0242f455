"""Prints what a backtest found."""

import textwrap

import click

from speculapro.backtest import wording
from speculapro.backtest.results import LabelledCase, Proposal, ResultLine, Scoring, Summary
from speculapro.cli.output import print_rows, safe_text

MISSED_SHOWN = 10
_LINE_CHARS = 110


def print_summary(summary: Summary) -> None:
    heading, period = f"{summary.transactions:,} transactions", summary.period
    if period:
        heading += f" from {period.first} to {period.last}"
    if summary.scoring:
        heading += f"; {summary.scoring.labelled:,} {summary.scoring.unit}s labelled as bad"
    click.echo(f"{heading}\n")
    _print_lines("rule", summary.table)
    if period:
        _say(f"Payments: {summary.payments:,}. Customers: {period.customers:,}. {wording.workload(summary)}")
    if summary.scoring and summary.scoring.missed:
        _print_missed(summary.scoring)
    for sweep in summary.sweeps:
        click.echo(f"\nSweep of {safe_text(sweep.name)}")
        _print_lines("value", sweep.lines)


def print_proposal(proposal: Proposal) -> None:
    _say(f"Proposal for a budget of {proposal.budget:g} alerts a month for each 1,000 customers")
    if proposal.changes:
        print_rows(proposal.changes, proposal.changes[0].__struct_fields__, "table")
    _say(wording.verdict(proposal))
    rows = []
    for each in (*proposal.rules, proposal.total):
        before, after = _cells(each.before), _cells(each.after)
        shown = (name for name in ("workload", "rate", "precision", "recall") if name in before)
        rows.append(
            {"later part": each.before.name} | {name: f"{before[name]} -> {after[name]}" for name in shown}
        )
    click.echo()
    print_rows(rows, list(rows[0]), "table")
    for note in proposal.notes:
        _say(note)


def _say(paragraph: str) -> None:
    click.echo("\n" + textwrap.fill(safe_text(paragraph), _LINE_CHARS, break_on_hyphens=False))


def _print_missed(scoring: Scoring) -> None:
    more = f"; the {MISSED_SHOWN} largest" if scoring.missed > MISSED_SHOWN else ""
    _say(f"Missed {scoring.missed:,} of the {scoring.labelled:,} labelled {scoring.unit}s{more}")
    print_rows(scoring.largest_missed[:MISSED_SHOWN], LabelledCase, "table")


def _print_lines(heading: str, lines: list[ResultLine]) -> None:
    rows = [
        {heading: f"{line.name} (now)" if line.is_current else line.name} | _cells(line) for line in lines
    ]
    print_rows(rows, list(rows[0]) if rows else [heading], "table")


def _cells(line: ResultLine) -> dict[str, object]:
    """New columns go last, for scripts that count them."""
    cells: dict[str, object] = {"hits": line.hits, "alerts": line.alerts, "errors": line.errors}
    if line.flagged is not None:
        shares = {"precision": wording.percent(line.precision), "recall": wording.percent(line.recall)}
        cells |= {"flagged": line.flagged, "caught": line.caught, **shares}
    per_1000, rate = wording.rounded(line.per_1000), wording.rounded(line.rate)
    return cells | {"per_1000": per_1000, "workload": line.workload, "rate": rate}
