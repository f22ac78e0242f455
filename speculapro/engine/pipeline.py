"""The one way from records to hits: parties, then tallies, then rules."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from speculapro.engine.evaluator import Evaluator, Outcome
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.records.model import Record
from speculapro.records.party import Parties


class Facts(msgspec.Struct):
    """Records, with everything that rules read about them."""

    records: Sequence[Record]
    readings: Sequence[Reading | None]  # None where no rule runs: most events, history or a duplicate
    parties: Parties


class Sources(ABC):
    """What differs between the stream, the API and a backtest, for one batch of one workspace."""

    @abstractmethod
    async def look_up_parties(self, records: Sequence[Record]) -> Parties: ...

    @abstractmethod
    async def add_to_tallies(self, plan: Plan, records: Sequence[Record]) -> None: ...

    @abstractmethod
    async def read_tallies(self) -> Sequence[Reading | None]:
        """As of each record that was added."""

    async def run_rules(self, evaluator: Evaluator, facts: Facts) -> Outcome:
        """A caller that has a deadline runs them a few records at a time."""
        return evaluator.evaluate(facts.records, facts.readings, facts.parties)


Finish = Callable[[], Awaitable[tuple[Facts, Outcome]]]


async def evaluate(evaluator: Evaluator, records: Sequence[Record], sources: Sources) -> Finish:
    """Counts the records now, and returns the call that gives their hits.

    In between, a stream worker waits for the others to count theirs, and a backtest reads its next batch.
    """
    parties = await sources.look_up_parties(records)
    await sources.add_to_tallies(evaluator.plan, records)

    async def finish() -> tuple[Facts, Outcome]:
        readings = await sources.read_tallies()
        counted = [
            (reading and reading.updated) or each for each, reading in zip(records, readings, strict=True)
        ]
        facts = Facts(counted, readings, parties)
        return facts, await sources.run_rules(evaluator, facts)

    return finish
