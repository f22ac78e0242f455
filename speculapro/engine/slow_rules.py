"""Keeps rules with long loops from holding up a batch: what they have no time for is deferred."""

import time
from collections.abc import Callable

import msgspec

from speculapro.engine.evaluator import Evaluator, Outcome
from speculapro.engine.pipeline import Facts
from speculapro.engine.prepared import Prepared
from speculapro.features.readings import Reading
from speculapro.records.model import Record

_SLICE = 8  # records between looks at the clock
_PIECE = 100


class Unevaluated(msgspec.Struct):
    """Transactions with their readings, and the rules that have yet to run on them. It is stored."""

    rules: list[tuple[str, int, bool]]  # ID, version, and whether it is a shadow
    feature_keys: list[str]
    records: list[Record]
    readings: list[Reading]

    def readings_for(self, evaluator: Evaluator) -> list[Reading]:
        places = {key: at for at, key in enumerate(self.feature_keys)}
        columns = [places[key] for key in evaluator.plan.feature_keys]
        return [
            Reading(
                [each.values[column] for column in columns],
                each.signals,
                inexact=tuple(at for at, column in enumerate(columns) if column in each.inexact),
            )
            for each in self.readings
        ]

    def part(self, start: int, stop: int | None = None) -> "Unevaluated":
        return Unevaluated(self.rules, self.feature_keys, self.records[start:stop], self.readings[start:stop])


def evaluate_until(
    evaluator: Evaluator, facts: Facts, deadline: float, beat: Callable[[], None]
) -> tuple[Outcome, int]:
    """The outcome of the first records, and how many they are. It always does some."""
    records, readings, outcome, done = facts.records, facts.readings, Outcome([], []), 0
    while done < len(records) and not (done and time.monotonic() > deadline):
        part = evaluator.evaluate(
            records[done : done + _SLICE], readings[done : done + _SLICE], facts.parties
        )
        outcome.extend(part)
        done += _SLICE
        beat()
    return outcome, done


def evaluate_in_time(
    prepared: Prepared, facts: Facts, deadline: float, beat: Callable[[], None]
) -> tuple[Outcome, list[Unevaluated]]:
    """Rules without loops run on every record, whatever the time."""
    evaluator, records, readings, parties = prepared.evaluator, facts.records, facts.readings, facts.parties
    if not prepared.looping:
        return evaluator.evaluate(records, readings, parties), []
    outcome, done = evaluate_until(evaluator, facts, deadline, beat)
    left = Unevaluated(
        [(each.rule.id, each.version, each.shadow) for each in prepared.looping],
        evaluator.plan.feature_keys,
        [record for record, reading in zip(records[done:], readings[done:], strict=True) if reading],
        [reading for reading in readings[done:] if reading],
    )
    if left.records:
        rest = prepared.plain_evaluator.evaluate(
            left.records, left.readings_for(prepared.plain_evaluator), parties
        )
        outcome.extend(rest)
    return outcome, [left.part(start, start + _PIECE) for start in range(0, len(left.records), _PIECE)]
