"""Prints what `speculapro hits explain` says of a scheduled rule's hit."""

from collections.abc import Iterator
from typing import Any

import click
from msgspec.structs import asdict

from speculapro.cli.output import json_line, print_fields, print_rows
from speculapro.cli.path_text import print_path, print_search
from speculapro.operations.explain import ExplainedHit
from speculapro.operations.explain_finding import ExplainedFinding, Rechecked
from speculapro.records.model import Workspace

CSV = ("payer", "payee", "change", "amount_now", "status_now")  # beyond a feature's columns
_TABLE = ("occurred_at", "external_id", "type", "payer", "payee", "amount", "since_then")
_TABLE_ROWS = 50


def tell(workspace: Workspace, explained: ExplainedHit) -> None:
    hit, rule, found = explained.hit, explained.rule, explained.finding
    assert found
    print_fields(
        {
            "Hit": hit.id,
            "Rule": f"{hit.rule} version {hit.version}",
            "Description": rule["description"],
            "Why": found.sentence,
            "Subject": f"{hit.subject_type} {hit.subject_name}",
            "Occurred": hit.occurred_at,
            "Params": rule["params"],
            "Inputs": " ".join(f"{name}={json_line(value)}" for name, value in hit.inputs.items()),
            "Note": found.warning,
        }
    )
    click.echo()
    print_search(rule)
    if found.path:
        click.echo()
        print_path(found.path, workspace.currency)
    if found.transactions:
        click.echo()
        _print_transactions(found.transactions)
    click.echo()


def _print_transactions(listed: list[Rechecked]) -> None:
    """Where there is no room for all, those that have changed are kept."""
    kept = sorted(range(len(listed)), key=lambda at: listed[at].change == "unchanged")[:_TABLE_ROWS]
    print_rows((_row(listed[at]) | {"since_then": listed[at].since} for at in sorted(kept)), _TABLE, "table")
    if len(listed) > _TABLE_ROWS:
        click.echo(f"These are {_TABLE_ROWS} of {len(listed):,}; --format csv lists them all.")


def _row(each: Rechecked) -> dict[str, Any]:
    return asdict(each) | {"payer": each.payer and each.payer.label, "payee": each.payee and each.payee.label}


def flattened(found: ExplainedFinding) -> Iterator[dict[str, Any]]:
    for row in [*map(_row, found.transactions)] or [{}]:
        yield {"hit": found.hit, "rule": found.rule, "version": found.version} | row
