"""What the pack rules cost for one transaction, compiled and in celpy's interpreter.

    python -m loadtest.benchmarks.rules

The demo's traffic goes through a private Redis first, so the rules read real tallies and signals.
Only evaluation is timed, and the two evaluators must find the same hits.
"""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median
from typing import Any
from uuid import uuid4

import celpy
import click
from celpy.adapter import json_to_cel

from speculapro.backtest.private_store import private_store, tally
from speculapro.cel.api import check, compile_function
from speculapro.dev import traffic
from speculapro.engine.evaluator import Evaluator
from speculapro.engine.setup import Setup
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.records.model import Record, Workspace
from speculapro.records.normalise import Normaliser
from speculapro.records.party import Parties
from speculapro.rules import variables
from speculapro.rules.definition import Rule, RunningRule
from speculapro.rules.files import load_pack
from speculapro.workspace.parties.book import PartyBook

BATCH = 2000
PASSES = 5
END = datetime(2026, 3, 1, tzinfo=UTC)
LISTS = ("high_risk_countries", "blocked_counterparties", "known_businesses")


@dataclass
class Batch:
    records: list[Record]
    readings: list[Reading]
    parties: Parties


class Interpreted:
    """One rule in celpy. Its variables are built beforehand, which flatters it."""

    def __init__(self, rule: Rule, plan: Plan) -> None:
        features = {name: (each, plan.index(each)) for name, each in rule.features_in(plan.workspace).items()}
        declarations = variables.for_when(plan.workspace, rule.params, features, bool(rule.events))
        paths = {".".join(path.split(".")[:2]) for path in check(rule.when, declarations).reads}
        environment = celpy.Environment()
        self.id = rule.id
        self.program = environment.program(environment.compile(rule.when))
        self._readers = {
            path: compile_function(check(path, declarations, is_condition=False)) for path in paths
        }

    def variables(self, *arguments: object) -> dict[str, Any]:
        objects: dict[str, Any] = {}
        for path, read in self._readers.items():
            owner, field = path.split(".")
            objects.setdefault(owner, {})[field] = read(*arguments)
        return {owner: json_to_cel(fields) for owner, fields in objects.items()}


async def read_traffic(plan: Plan, customers: int) -> list[Batch]:
    normaliser, book = Normaliser(plan.workspace, b"benchmark" * 4), PartyBook(plan.workspace)
    received_ms = int(END.timestamp() * 1000)
    records = [normaliser.record(wire, received_ms) for wire in traffic.generate(customers, END).records]
    batches = []
    async with private_store() as store:
        for start in range(0, len(records), BATCH):
            part = records[start : start + BATCH]
            readings = await tally(store, plan, part, book.find)
            money = [record for record, reading in zip(part, readings, strict=True) if reading]
            batches.append(Batch(money, list(filter(None, readings)), book.look_up(money)))
    for place, party in enumerate(batches[-1].parties["customer"].values()):
        party.kyc_level = f"tier{2 + place % 2}"  # or the limit rules would stop at their second term
    return batches


def cpu_us(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1e6


def time_compiled(setup: Setup, batches: list[Batch]) -> float:
    evaluator = Evaluator(setup)

    def one_pass() -> None:
        for batch in batches:
            evaluator.evaluate(batch.records, batch.readings, batch.parties)

    one_pass()  # compiles
    return median(cpu_us(one_pass) for _ in range(PASSES)) / sum(len(batch.records) for batch in batches)


def time_celpy(evaluator: Evaluator, batches: list[Batch], sample: int) -> float:
    """On `sample` transactions, half of them hits if there are that many."""
    rules = [Interpreted(running.rule, evaluator.plan) for running in evaluator.setup.rules]
    cases = []
    for batch in batches:
        for record, reading in zip(batch.records, batch.readings, strict=True):
            hits = evaluator.evaluate([record], [reading], batch.parties).hits
            arguments = (record, reading.values, reading.signals, batch.parties, evaluator.setup.lists, None)
            cases.append((arguments, {hit.rule for hit in hits}))
    random.Random(1).shuffle(cases)
    hitting = [case for case in cases if case[1]][: sample // 2]
    chosen = hitting + [case for case in cases if not case[1]][: sample - len(hitting)]
    total_s = 0.0
    for arguments, expected in chosen:
        prepared = [(rule, rule.variables(*arguments)) for rule in rules]
        started = time.process_time()
        found = {rule.id for rule, names in prepared if rule.program.evaluate(names)}
        total_s += time.process_time() - started
        if found != expected:
            raise click.ClickException(f"the evaluators disagree on {arguments[0]}: {found ^ expected}")
    return total_s * 1e6 / len(chosen)


@click.command(help=__doc__)
@click.option("--customers", type=click.IntRange(31), default=1000, show_default=True)
@click.option(
    "--sample", type=click.IntRange(2), default=100, show_default=True, help="Transactions for celpy."
)
@click.option("--list-items", type=click.IntRange(5), default=500_000, show_default=True)
def main(customers: int, sample: int, list_items: int) -> None:
    workspace = Workspace(id=uuid4(), name=traffic.WORKSPACE, currency=traffic.CURRENCY, exponent=2)
    rules = [RunningRule(rule, 1) for rule in load_pack("all") if rule.when]

    def setup(items: int) -> Setup:
        return Setup(workspace, rules, dict.fromkeys(LISTS, frozenset(f"item-{n}" for n in range(items))))

    evaluator = Evaluator(setup(5))
    batches = asyncio.run(read_traffic(evaluator.plan, customers))
    outcomes = [evaluator.evaluate(batch.records, batch.readings, batch.parties) for batch in batches]
    if errors := [error for outcome in outcomes for error in outcome.errors]:
        raise click.ClickException(f"a pack rule failed: {errors[0]}")
    count, hits = sum(len(batch.records) for batch in batches), sum(len(each.hits) for each in outcomes)
    click.echo(f"{len(rules)} rules, {count:,} transactions, {hits:,} hits; CPU µs per transaction")
    rows = {
        "compiled, with hits built, lists of 5": time_compiled(setup(5), batches),
        f"compiled, with hits built, lists of {list_items:,}": time_compiled(setup(list_items), batches),
        f"celpy's interpreter, on {sample} of them": time_celpy(evaluator, batches, sample),
    }
    for label, micros in rows.items():
        click.echo(f"{label:<48}{micros:>12,.1f}")


if __name__ == "__main__":
    main()
