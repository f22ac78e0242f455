"""The stream's steps on tallies of its own, with the results kept in memory."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

import msgspec

from speculapro.backtest.activity import Activity
from speculapro.backtest.distributions import Distributions
from speculapro.backtest.findings import Findings, as_found, party_name
from speculapro.backtest.labels import Labels
from speculapro.backtest.results import FoundHit
from speculapro.backtest.sweep import Sweep
from speculapro.backtest.tallier import Tallier, Unmatched
from speculapro.engine.evaluator import Evaluator, Outcome
from speculapro.engine.pipeline import Facts, Finish, Sources, evaluate
from speculapro.engine.setup import Setup
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.records.hit import Hit
from speculapro.records.model import Record
from speculapro.records.party import Parties
from speculapro.rules.definition import RunningRule
from speculapro.rules.traits import Traits
from speculapro.rules.triggers import trigger_of
from speculapro.workspace.parties.book import PartyBook

if TYPE_CHECKING:
    from speculapro.backtest.scheduled import Searches

Result = TypeVar("Result")
# Takes a batch and finishes the batch before it, so the last one must be empty.
Feed = Callable[[list[Record]], None]


@dataclass
class _PrivateSources(Sources):
    parties: PartyBook
    tallier: Tallier

    async def look_up_parties(self, records: Sequence[Record]) -> Parties:
        return self.parties.look_up(records)

    async def add_to_tallies(self, plan: Plan, records: Sequence[Record]) -> None:
        self.tallier.send(records)

    async def read_tallies(self) -> list[Reading | None]:
        return self.tallier.readings()


def _at_once(step: Awaitable[Result]) -> Result:
    """These sources block and never suspend, so the engine needs no event loop to run on them."""
    try:
        next(step.__await__())
    except StopIteration as done:
        return cast(Result, done.value)
    raise RuntimeError("a backtest's step was suspended")


class Backtest:
    findings: Findings
    activity: Activity
    traits: Traits
    unmatched: Unmatched
    distributions: Distributions
    earliest: datetime | None  # of all the records, history included
    records_fed = 0
    on_hit: Callable[[FoundHit], object] | None = None
    on_batch: Callable[[Facts, Outcome], object] | None = None
    on_search: Callable[[Outcome], object] | None = None  # of each scheduled rule, after the last batch

    def __init__(
        self,
        setup: Setup,
        parties: PartyBook,
        *,
        sweeps: Sequence[Sweep] = (),
        copies: Sequence[RunningRule] = (),
        labels: Labels | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        for_report: bool = False,
    ) -> None:
        """The sweeps' rules and the `copies` run too, but add nothing to the setup's results."""
        self.setup = setup
        self.sweeps = sweeps
        self.labels = labels
        self.parties = parties
        self.since = since
        self.until = until
        self._for_report = for_report
        copies = [*copies, *(running for sweep in sweeps for _, running in sweep.variants)]
        self._copies = {running.rule.id for running in copies}
        self._evaluator = Evaluator(
            msgspec.structs.replace(setup, rules=[*setup.rules, *copies], unloadable=[])
        )
        self.plan = self._evaluator.plan

    @contextmanager
    def started(self) -> Iterator[Feed]:
        """From empty tallies and no findings."""
        plan = self.plan
        self.findings = Findings(self._evaluator.setup.rules, self.setup.workspace, self.labels)
        self.distributions = Distributions(plan, self.setup.rules if self._for_report else [])
        self.activity = Activity(self.findings.zone)
        self.traits = Traits()
        self.earliest, self.records_fed = None, 0
        self._waiting: tuple[list[Record], Finish] | None = None
        self._searches: Searches | None = None
        with closing(Tallier(plan, self.parties)) as tallier, ExitStack() as stack:
            if any(each.rule.schedule for each in self._evaluator.setup.rules):
                from speculapro.backtest.scheduled import searching  # DuckDB starts slowly, and with threads

                self._searches = stack.enter_context(searching(self._evaluator.setup))
            yield partial(self._feed, _PrivateSources(self.parties, tallier))
            self.unmatched = tallier.unmatched

    def _feed(self, sources: Sources, records: list[Record]) -> None:
        self.records_fed += len(records)
        waiting, self._waiting = self._waiting, None
        if records:
            self._waiting = records, _at_once(evaluate(self._evaluator, records, sources))
        if waiting:
            self._add(waiting[0], *_at_once(waiting[1]()))
        if self._searches and records:
            self._searches.add(records)
        elif self._searches:
            self._search(self._searches)

    def _search(self, searches: "Searches") -> None:
        for running, outcome, cut_short in searches.run(self.parties.known()):
            self.findings.of(running).cut_short = cut_short
            if self.on_search:
                self.on_search(outcome)
            self._report(outcome, lambda hit: self.parties.name_of(hit.subject_type, hit.subject), [])

    def _add(self, fed: list[Record], facts: Facts, outcome: Outcome) -> None:
        records, readings = facts.records, facts.readings
        # An update counts at its payment's time, but the work that it makes comes at its own.
        ran_on = [
            msgspec.structs.replace(given, update=record.update) if record.update else given
            for given, record, reading in zip(fed, records, readings, strict=True)
            if reading
        ]
        updates = [each for each in ran_on if each.update]
        self._report(outcome, lambda hit: party_name(hit, facts.parties), updates)
        self.traits.add_records(records)
        self.traits.add_parties(facts.parties)
        self.distributions.add(records, readings)
        self.activity.add(ran_on)
        for record, reading in zip(records, readings, strict=True):
            if reading and reading.inexact:
                self._count_inexact(record, reading)
        earliest = min(record.occurred_at for record in fed)
        self.earliest = min(earliest, self.earliest or earliest)
        if self.on_batch:
            self.on_batch(facts, outcome)

    def _count_inexact(self, record: Record, reading: Reading) -> None:
        for at, running in enumerate(self.setup.rules):
            if trigger_of(record) in running.rule.triggers:
                self.findings.of(running).inexact.update(self._evaluator.inexact(at, reading))

    def _report(self, outcome: Outcome, name_of: Callable[[Hit], str], updates: list[Record]) -> None:
        self.findings.add(outcome, name_of, updates)
        for hit in outcome.hits:
            if self.on_hit and hit.rule not in self._copies:
                self.on_hit(as_found(self.setup.workspace, hit, name_of(hit)))
