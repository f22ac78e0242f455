"""The stream's steps on a private Redis, with the results kept in memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime

import msgspec

from speculapro.backtest.distributions import Distributions
from speculapro.backtest.findings import Findings
from speculapro.backtest.labels import Labels
from speculapro.backtest.sweep import Sweep
from speculapro.backtest.tallier import Tallier
from speculapro.engine.evaluator import Evaluator
from speculapro.engine.setup import Setup
from speculapro.features.readings import Reading
from speculapro.records.hit import Hit
from speculapro.records.model import Record
from speculapro.workspace.parties.book import PartyBook

# Takes a batch and gives the hits of the batch before it, so the last one must be empty.
Feed = Callable[[list[Record]], list[Hit]]


class Backtest:
    findings: Findings
    distributions: Distributions
    span: tuple[datetime, datetime] | None  # of the transactions that rules ran on

    def __init__(
        self,
        setup: Setup,
        parties: PartyBook,
        sweeps: Sequence[Sweep],
        labels: Labels | None,
        for_report: bool,
    ) -> None:
        self.setup = setup
        self.sweeps = sweeps
        self.labels = labels
        self.saw_imported_party = False
        self._parties = parties
        self._for_report = for_report
        self._variants = {running.rule.id: running for sweep in sweeps for _, running in sweep.variants}
        self._evaluator = Evaluator(
            msgspec.structs.replace(setup, rules=[*setup.rules, *self._variants.values()], unloadable=[])
        )

    @contextmanager
    def started(self) -> Iterator[Feed]:
        """From empty tallies and no findings. No two records may have the same identity."""
        plan = self._evaluator.plan
        self.findings = Findings(self._evaluator.setup.rules, self.setup.workspace.timezone, self.labels)
        self.distributions = Distributions(plan, self.setup.rules if self._for_report else [])
        self.span = None
        with closing(Tallier(plan)) as tallier:
            yield lambda records: self._evaluate(*tallier.exchange(records))
        met = msgspec.structs.astuple(self._parties.look_up([]))  # the book gives every party so far
        self.saw_imported_party = any(not party.is_placeholder for kind in met for party in kind.values())

    def _evaluate(self, records: list[Record], readings: list[Reading | None]) -> list[Hit]:
        outcome = self._evaluator.evaluate(records, readings, self._parties.look_up(records))
        self.findings.add(outcome)
        self.distributions.add(records, readings)
        if times := [record.occurred_at for record, read in zip(records, readings, strict=True) if read]:
            self.findings.transactions += len(times)
            times += self.span or ()
            self.span = min(times), max(times)
        return [hit for hit in outcome.hits if hit.rule not in self._variants]
