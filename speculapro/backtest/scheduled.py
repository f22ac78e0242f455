"""Runs scheduled rules on records that were fed in, as of each time that they would have been due."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from speculapro.detection.findings import new_hits
from speculapro.detection.search import Search
from speculapro.detection.snapshot import Snapshot, empty_snapshot
from speculapro.detection.timetable import stretches
from speculapro.engine.evaluator import Outcome, RuleError
from speculapro.engine.setup import Setup
from speculapro.records.model import Record
from speculapro.rules.definition import RunningRule
from speculapro.rules.query import Limits
from speculapro.workspace.parties.book import KnownParty

MAX_RUNS = 100_000  # of one rule


class Searches:
    def __init__(self, setup: Setup, snapshot: Snapshot) -> None:
        self._setup = setup
        self._snapshot = snapshot
        self._span: tuple[datetime, datetime] | None = None  # of the records that are not history

    def add(self, records: Sequence[Record]) -> None:
        self._snapshot.add_arrived(records)
        if times := [each.occurred_at for each in records if not each.backfill]:
            times += self._span or ()
            self._span = min(times), max(times)

    def run(self, parties: Iterable[KnownParty]) -> Iterator[tuple[RunningRule, Outcome, list[str]]]:
        """Each rule's hits, and how its search was first cut short."""
        scheduled = [(each, each.rule.schedule) for each in self._setup.rules if each.rule.schedule]
        if not self._span:
            return
        self._snapshot.add_parties(parties)
        self._snapshot.finish(for_sql=any(schedule.sql for _, schedule in scheduled))
        search = Search(self._snapshot, Limits())
        for running, schedule in scheduled:
            due, runs, error = [], 0, ""
            for stretch in stretches(schedule, self._setup.workspace.timezone, *self._span):
                due.append(stretch)
                if (runs := runs + (len(stretch.moments) if schedule.sql else 1)) > MAX_RUNS:
                    due, error = [], f"it would run over {MAX_RUNS:,} times; take a shorter period"
                    break
            outcome, cut_short, known = Outcome([], []), list[str](), set[bytes]()
            for searched in search.run(running.rule, due) if due else ():
                outcome.hits += new_hits(self._setup, running, searched.findings, known)
                cut_short, error = cut_short or searched.cut_short, searched.error
            if error:
                outcome.errors.append(RuleError(running.rule.id, running.version, 1, error, running.shadow))
            yield running, outcome, cut_short


@contextmanager
def searching(setup: Setup) -> Iterator[Searches]:
    with empty_snapshot(setup.workspace, Limits().memory_mb) as snapshot:
        yield Searches(setup, snapshot)
