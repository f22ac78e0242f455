"""The stream's steps on a private Redis, with the results kept in memory."""

from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from datetime import datetime

import msgspec

from speculapro.backtest.distributions import Distributions
from speculapro.backtest.findings import Findings
from speculapro.backtest.labels import Labels
from speculapro.backtest.private_store import private_store, tally
from speculapro.backtest.sweep import Sweep
from speculapro.evaluation.evaluator import Evaluator
from speculapro.features.readings import Reading
from speculapro.records.hit import Hit
from speculapro.records.model import Record
from speculapro.workspaces.party_book import PartyBook
from speculapro.workspaces.setup import Setup


class Backtest:
    def __init__(
        self,
        setup: Setup,
        parties: PartyBook | None = None,
        *,
        sweeps: Sequence[Sweep] = (),
        labels: Labels | None = None,
        for_report: bool = False,
    ) -> None:
        self.setup = setup
        self.sweeps = sweeps
        self.labels = labels
        self.span: tuple[datetime, datetime] | None = None  # of the transactions that rules ran on
        self._variants = {running.rule.id: running for sweep in sweeps for _, running in sweep.variants}
        rules = [*setup.rules, *self._variants.values()]
        self._parties = parties or PartyBook(setup.workspace)
        self._evaluator = Evaluator(msgspec.structs.replace(setup, rules=rules))
        self.findings = Findings(rules, setup.workspace.timezone, labels)
        self.distributions = Distributions(self._evaluator.plan, setup.rules if for_report else [])

    @property
    def saw_imported_party(self) -> bool:
        kinds = msgspec.structs.astuple(self._parties.look_up([]))  # the book gives all that it has met
        return any(not party.is_placeholder for parties in kinds for party in parties.values())

    async def run(self, batches: AsyncIterable[list[Record]]) -> AsyncGenerator[list[Hit], None]:
        """Gives each batch's hits. No two records may have the same identity."""
        async with private_store() as store:
            async for records in batches:
                yield self._evaluate(records, await tally(store, self._evaluator.plan, records))

    def _evaluate(self, records: list[Record], readings: list[Reading | None]) -> list[Hit]:
        outcome = self._evaluator.evaluate(records, readings, self._parties.look_up(records))
        self.findings.add(outcome)
        self.distributions.add(records, readings)
        if times := [record.occurred_at for record, read in zip(records, readings, strict=True) if read]:
            self.findings.transactions += len(times)
            times += self.span or ()
            self.span = min(times), max(times)
        return [hit for hit in outcome.hits if hit.rule not in self._variants]
