"""`speculapro hits explain`."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import click
from msgspec.structs import asdict

from speculapro.cli import explain_finding, options
from speculapro.cli.output import display, note, print_fields, print_rows
from speculapro.operations.explain import Counted, ExplainedHit, Explanation, explain_hits
from speculapro.operations.explain_finding import ExplainedFinding
from speculapro.records.model import Workspace
from speculapro.workspace.access.requester import Requester

_FEATURE_COLUMNS = ("hit", "rule", "version", "feature", "window_start", "window_end", "value", "recount")
CSV = (*_FEATURE_COLUMNS, "reconciled", "in_recount", *Counted.__struct_fields__, *explain_finding.CSV)
TABLE = ("occurred_at", "external_id", "direction", "type", "amount", "customer", "account", "counterparty")
TABLE_ROWS = 50


@click.command("explain")
@click.argument("references", metavar="ID...", nargs=-1, required=True, type=options.TEXT)
@options.format_option
@options.for_requester
async def command(by: Requester, references: tuple[str, ...], output_format: str) -> None:
    """List each feature's window and the stored transactions that make up its value.

    For a scheduled rule's hit, draw its path and say what has become of each payment.

    An ID is a hit's, or its first 8 or more characters, or a transaction's to explain all of its hits.
    """
    explained = [each for reference in references for each in await explain_hits(by, reference)]
    explanations = [feature for each in explained for feature in each.features]
    findings = [each.finding for each in explained if each.finding]
    if output_format == "table":
        for one in explained:
            (explain_finding.tell if one.finding else _tell)(by.workspace, one)
    elif output_format == "jsonl":
        print_rows(explanations, Explanation, output_format)
        print_rows(findings, ExplainedFinding, output_format)
    elif output_format == "csv":
        rows = chain(*map(_flattened, explanations), *map(explain_finding.flattened, findings))
        print_rows(rows, CSV, output_format)
    for each in explanations:
        if not each.reconciled:
            note(
                f"warning: {each.rule} read {display(each.value)} for {each.feature}, but the stored"
                f" transactions give {display(each.recount)}; docs/how-to/explain.md lists the causes"
            )


def _flattened(explanation: Explanation) -> Iterator[dict[str, Any]]:
    feature = asdict(explanation)
    if not explanation.transactions:
        yield feature
    left_out = [*explanation.undone_transactions, *explanation.later_transactions]
    for in_recount, listed in ((True, explanation.transactions), (False, left_out)):
        for transaction in listed:
            yield feature | {"in_recount": in_recount} | asdict(transaction)


def _tell(workspace: Workspace, explained: ExplainedHit) -> None:
    hit, rule = explained.hit, explained.rule
    print_fields(
        {
            "Hit": hit.id,
            "Rule": f"{hit.rule} version {hit.version}",
            "Description": rule.get("description"),
            "Why": explained.reason.sentence,
            "When": " ".join(rule["when"].split()),
            "Subject": f"{hit.subject_type} {hit.subject_name}",
            "Transaction": "; ".join(
                f"{each.external_id}, {each.direction}, "
                + (
                    each.transaction["type"]
                    if each.direction == "event"
                    else f"{each.amount:f} {workspace.currency}"
                )
                for each in hit.transactions
            ),
            "Occurred": hit.occurred_at,
            "Inputs": hit.inputs,
            "May be off": ", ".join(hit.inexact) or None,
            "Note": explained.note,
        }
    )
    for each in explained.features:
        click.echo()
        verdict = "" if each.reconciled else ", which is NOT the value that the rule read"
        print_fields(
            {
                "Feature": f"{each.feature} = {display(each.value)}",
                "Definition": each.definition,
                "By": each.by or None,
                "Window": f"from {display(each.window_start)} until {display(each.window_end)}",
                "Recount": f"{display(each.recount)} from {len(each.transactions):,} stored{verdict}",
            }
        )
        _print_transactions(each.transactions)
        if each.undone_transactions:
            click.echo("Left out, since they had failed, or been blocked or reversed:")
            _print_transactions(each.undone_transactions)
        if each.later_transactions:
            click.echo("Received later on other partitions, and possibly counted first:")
            _print_transactions(each.later_transactions)
    click.echo()


def _print_transactions(transactions: list[Counted]) -> None:
    if transactions:
        rows = (
            asdict(each) | {"counterparty": each.counterparty_identifier or each.counterparty_name}
            for each in transactions[-TABLE_ROWS:]
        )
        extra = [name for name in ("undone", "of") if any(getattr(each, name) for each in transactions)]
        print_rows(rows, (*TABLE, *extra), "table")
    if (more := len(transactions) - TABLE_ROWS) > 0:
        click.echo(
            f"These are the newest {TABLE_ROWS}; --format csv also lists the {more:,} more before them."
        )
