"""Prints one alert with its hits, which may be too many to hold."""

import sys
import textwrap
from collections.abc import AsyncIterator

import click
import msgspec

from speculapro.casework.evidence import AlertInFull, Evidence
from speculapro.casework.hits import HitTransaction, StoredHit
from speculapro.casework.paths import path_in
from speculapro.cli import queue
from speculapro.cli.output import display, json_line, print_fields, safe_text
from speculapro.cli.party_facts import who_it_is
from speculapro.cli.path_text import print_path, print_search
from speculapro.records.model import Workspace
from speculapro.workspace.parties.profile import Profile

_MAX_PARAM_CHARS = 1000
_MAX_TRANSACTIONS = 10  # of one hit


async def print_json(alert: AlertInFull, hits: AsyncIterator[StoredHit]) -> None:
    """One object, written a hit at a time. `hits` and `story` are each their object's last member."""
    versions = {(each.rule["id"], each.version): each for each in alert.evidence}
    write, current = sys.stdout.write, None
    write(json_line(msgspec.structs.replace(alert, evidence=[])).removesuffix("]}"))
    async for hit in hits:
        if (own := versions[hit.rule, hit.version]) is current:
            write(",")
        else:
            write(("]}," if current else "") + json_line(own).removesuffix("]}"))
        write(json_line(hit))
        current = own
    write("]}]}\n" if current else "]}\n")


def print_text(workspace: Workspace, alert: AlertInFull, party: Profile, hits: list[StoredHit]) -> None:
    closing = f"{display(alert.closed_at)} by {alert.closed_by} as {alert.disposition}: {alert.close_reason}"
    rest = f"{alert.hit_count}, the newest {len(hits)} shown; --limit shows more"
    print_fields(
        {
            "alert": alert.id,
            "revision": alert.revision,
            "subject": f"{alert.subject_type} {alert.subject_name}",
            **who_it_is(party),
            "status": alert.status,
            "severity": alert.severity,
            "hits": rest if len(hits) < alert.hit_count else len(hits),
            "exposure": f"{alert.exposure:,f} {workspace.currency}",
            "assignee": alert.assignee,
            "case": alert.case,
            "opened": alert.opened_at,
            "due": queue.deadline(display(alert.sla_due_at), alert),
            "closed": closing if alert.closed_at else None,
        }
    )
    for each in alert.evidence:
        _print_rule(each)
        for hit in hits:
            if (hit.rule, hit.version) == (each.rule["id"], each.version):
                _print_hit(workspace, hit, each)


def _print_rule(evidence: Evidence) -> None:
    rule, hits = evidence.rule, f"{evidence.hit_count:,} hit{'s' * (evidence.hit_count != 1)}"
    click.secho(f"\n{rule['id']}, version {evidence.version} ({rule['severity']}), {hits}", bold=True)
    for text in (rule["description"], f"Newest hit: {evidence.reason.sentence}" if evidence.reason else ""):
        for line in textwrap.wrap(text, 100):
            click.echo(f"  {safe_text(line)}")
    print_search(rule, "  ")
    parts = {f"{key}.{name}": value for key in ("params", "features") for name, value in rule[key].items()}
    print_fields({name: _in_short(value) for name, value in parts.items()}, "    ")


def _in_short(value: object) -> object:
    text = display(value)
    return (
        value if len(text) <= _MAX_PARAM_CHARS else f"{text[:_MAX_PARAM_CHARS]}... (`rules show` has it all)"
    )


def _describe(workspace: Workspace, one: HitTransaction, subject: tuple[str, str]) -> str:
    facts = one.transaction
    amount = f"{one.amount:,f} {workspace.currency}"
    if facts["currency"] != workspace.currency:
        amount += f" ({facts['original_amount']} {facts['currency']})"
    words = [display(one.occurred_at), one.external_id, f"{facts['type']} {one.direction}"]
    if one.direction != "event":
        words.append(amount)
    if facts["status"] != "completed":
        words.append(facts["status"])
    if subject != ("customer", facts["customer"]):
        words.append(f"customer {facts['customer']}")
    if other := facts["counterparty"]:
        name = " ".join(filter(None, (other["identifier"] or other.get("customer"), other["name"])))
        words.append(f"{'from' if one.direction == 'in' else 'to'} {name}")
    return "  ".join(words)


def _print_transactions(workspace: Workspace, hit: StoredHit) -> None:
    subject, earlier = (hit.subject_type, hit.subject), len(hit.transactions) - _MAX_TRANSACTIONS
    if earlier > 0:
        click.echo(f"  ({earlier:,} before these; `hits explain` lists them)")
    lines = [_describe(workspace, each, subject) for each in hit.transactions[-_MAX_TRANSACTIONS:]]
    for line in lines or [display(hit.occurred_at)]:
        click.echo(f"  {safe_text(line)}")


def _print_hit(workspace: Workspace, hit: StoredHit, evidence: Evidence) -> None:
    click.echo()
    if path := evidence.path if hit.id == evidence.newest.id else path_in(evidence.rule, hit):
        print_path(path, workspace.currency, "  ")
    else:
        _print_transactions(workspace, hit)
    values = {f"features.{name}": value for name, value in hit.features.items()} | hit.inputs
    printed = {f"params.{name}" for name in evidence.rule["params"]}  # with the rule
    read = {name: _as_cel(value) for name, value in values.items() if name not in printed}
    for name in hit.inexact:
        read[f"features.{name}"] += " (inexact: it may be off)"
    if "hit" in read:  # a query's column
        read['"hit"'] = read.pop("hit")
    print_fields(read | {"hit": hit.id}, "    ")


def _as_cel(value: object) -> str:
    """Spelled as a condition would, so that empty text and false still show."""
    return display(value) if isinstance(value, float) else json_line(value)
