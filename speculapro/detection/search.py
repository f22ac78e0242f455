"""Runs scheduled rules on a snapshot. One that fails does not stop another."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from speculapro.detection import patterns, queries
from speculapro.detection.findings import Searched
from speculapro.detection.graph import Graph
from speculapro.detection.snapshot import Snapshot
from speculapro.detection.timetable import Stretch
from speculapro.records.party import is_alias
from speculapro.rules.definition import Rule
from speculapro.rules.query import Limits, RuleFailed


class Search:
    def __init__(self, snapshot: Snapshot, limits: Limits) -> None:
        self._snapshot = snapshot
        self._limits = limits

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._snapshot)

    def run(self, rule: Rule, stretches: Sequence[Stretch]) -> Iterator[Searched]:
        """In order of time. After an error there is no more."""
        try:
            for searched in self._parts(rule, stretches):
                searched.findings = [
                    each for each in searched.findings if not (each.is_history or is_alias(each.subject_name))
                ]
                yield searched
        except RuleFailed as error:
            yield Searched(error=str(error))

    def _parts(self, rule: Rule, stretches: Sequence[Stretch]) -> Iterator[Searched]:
        if rule.schedule and rule.schedule.pattern:
            return (
                patterns.seek(self._snapshot, self._graph, rule, each, self._limits) for each in stretches
            )
        moments = [moment for stretch in stretches for moment in stretch.moments]
        return queries.ask(self._snapshot, rule, moments, self._limits)
