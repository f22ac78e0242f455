"""What a rule looks for, and a path drawn in plain text. Names end their lines, so none can bend it."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from speculapro.casework.paths import Branch, Path, PathParty, Step, branches
from speculapro.casework.reason_findings import amount_of, search_of, shortfall
from speculapro.cli.output import display, safe_text


def print_search(rule: dict[str, Any], indent: str = "") -> None:
    for key, text in search_of(rule).items():
        for number, line in enumerate(text.splitlines()):
            click.echo(f"{indent}{' ' * (len(key) + 1) if number else key + ':'} {safe_text(line)}")


def print_path(path: Path, currency: str, indent: str = "") -> None:
    shapes = {"gather_scatter": _bow_tie, "scatter_gather": _diamond}
    for line in filter(None, (*shapes.get(path.shape, _walk)(path, currency), shortfall(path))):
        click.echo(f"{indent}{safe_text(line)}")


def _called(party: PathParty) -> str:
    return f"{party.kind} {party.label}" + f" ({party.name})" * (party.name not in ("", party.label))


def _branch(branch: Branch, word: str) -> str:
    return f"{word} {_called(branch.party)}" if branch.party else branch.label


def _amounts(groups: Sequence[Sequence[Step]], currency: str) -> list[str]:
    """Of one width, and aligned on their currency."""
    parts = [amount_of(steps).partition(" (") for steps in groups]
    width = max(len(amount) for amount, _, _ in parts)
    texts = [
        f"{amount:>{width}} {currency if steps else ''}{bracket}{count}"
        for steps, (amount, bracket, count) in zip(groups, parts, strict=True)
    ]
    return [text.ljust(max(map(len, texts))) for text in texts]


def _walk(path: Path, currency: str) -> Iterator[str]:
    is_ring = path.shape == "cycle"
    margin = "|   " * is_ring
    yield f"{'+-> ' * is_ring}{_called(path.subject)}"
    for step, amount in zip(path.steps, _amounts([[each] for each in path.steps], currency), strict=True):
        closes = is_ring and step is path.steps[-1]
        arrow = "+---+" if closes else f"{margin}v"
        yield f"{arrow}  {amount}  {display(step.occurred_at)}  {step.external_id}"
        if not closes:
            yield f"{margin}{_called(step.payee)}"


def _bow_tie(path: Path, currency: str) -> Iterator[str]:
    payers, payees = branches(paid=path.other_steps), branches(received=path.own_steps)
    amounts = iter(_amounts([each.paid or each.received for each in (*payers, *payees)], currency))
    yield from (f"+-- {next(amounts)}  {_branch(each, 'from')}" for each in payers)
    yield from ("v", _called(path.subject))
    yield from (f"+-> {next(amounts)}  {_branch(each, 'to')}" for each in payees)


def _diamond(path: Path, currency: str) -> Iterator[str]:
    middles = branches(path.own_steps, path.other_steps)
    received = _amounts([each.received for each in middles], currency)
    paid = _amounts([each.paid for each in middles], currency)
    yield _called(path.subject)
    for branch, got, gave in zip(middles, received, paid, strict=True):
        yield f"+-> {got} -> {gave} --+  {_branch(branch, 'through')}"
    margin = " " * len(f"+-> {received[0]} -> {paid[0]} --")
    yield from (f"{margin}v", f"{margin}{_called(path.other_steps[0].payee)}")
