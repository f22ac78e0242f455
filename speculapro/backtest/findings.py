"""What the rules found, added up as the hits go past."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID, uuid5
from zoneinfo import ZoneInfo

import msgspec

from speculapro.backtest.labels import Labels
from speculapro.casework.merge import OpenAlert, extend
from speculapro.casework.subjects import Subject
from speculapro.engine.evaluator import Outcome
from speculapro.records.hit import Hit
from speculapro.records.identity import Identity, identity_of
from speculapro.records.model import Workspace
from speculapro.rules.definition import RunningRule


class Count:
    """Of one rule, or of all those that raise alerts."""

    def __init__(self) -> None:
        self.hits = 0
        self.errors = 0
        self.first_error = ""
        self.subjects: set[Subject] = set()
        self.customers: set[str] = set()
        self.flagged: set[str] = set()  # in the unit that labels are scored by

    def add(self, hit: Hit, labels: Labels | None) -> None:
        self.hits += 1
        self.subjects.add((hit.subject_type, hit.subject))
        self.customers.update(record.customer for record in hit.records)
        if labels:
            self.flagged.update(map(labels.unit_of, hit.records))


class FoundHit(msgspec.Struct, kw_only=True):
    id: UUID
    external_id: str | None
    direction: str | None
    occurred_at: datetime
    evaluated_at: datetime
    rule: str
    version: int
    subject_type: str
    subject: str
    shadow: bool
    suppression: UUID | None
    alert: UUID | None
    features: dict[str, int | float]
    inputs: dict[str, Any]


def as_found(workspace: Workspace, hit: Hit) -> FoundHit:
    only = hit.records[0] if len(hit.records) == 1 else None
    return FoundHit(
        **{name: getattr(hit, name) for name in FoundHit.__struct_fields__ if hasattr(hit, name)},
        external_id=only.external_id if only else None,
        direction=only.direction if only else None,
        evaluated_at=datetime.now(UTC),
        alert=uuid5(workspace.id, f"{hit.subject_type}:{hit.subject}") if hit.raises_alert else None,
    )


class FoundAlert(msgspec.Struct):
    """Nobody closes alerts in a backtest, so each subject has at most one."""

    first_hit: Hit
    last_day: date
    merged: OpenAlert = OpenAlert(UUID(int=0))
    counted: set[Identity] = set()
    first_hits: dict[str, Hit] = {}  # by rule
    hits: dict[str, int] = {}  # by rule

    def add(self, hit: Hit, day: date) -> None:
        self.merged, self.last_day = extend(self.merged, [hit], self.counted), day
        self.counted.update(map(identity_of, hit.records))
        self.first_hits.setdefault(hit.rule, hit)
        self.hits[hit.rule] = self.hits.get(hit.rule, 0) + 1


class Findings:
    def __init__(self, rules: Iterable[RunningRule], timezone: str, labels: Labels | None) -> None:
        self.transactions = 0  # that rules ran on
        self.together = Count()
        self.alerts: dict[Subject, FoundAlert] = {}
        self.opened_on: Counter[date] = Counter()
        self.extended_on: Counter[date] = Counter()  # alerts opened on an earlier day that had more hits
        self._counts = {(running.rule.id, running.version): Count() for running in rules}
        self.zone = ZoneInfo(timezone)
        self._labels = labels

    def of(self, running: RunningRule) -> Count:
        return self._counts[running.rule.id, running.version]

    def add(self, outcome: Outcome) -> None:
        for error in outcome.errors:
            count = self._counts[error.rule, error.version]
            count.errors += error.count
            count.first_error = count.first_error or error.message
        for hit in outcome.hits:
            self._counts[hit.rule, hit.version].add(hit, self._labels)
            if hit.raises_alert:
                self.together.add(hit, self._labels)
                self._add_to_alert(hit)

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.zone).date()

    def _add_to_alert(self, hit: Hit) -> None:
        day = self.day_of(hit.occurred_at)
        alert = self.alerts.get((hit.subject_type, hit.subject))
        if alert is None:
            alert = self.alerts[hit.subject_type, hit.subject] = FoundAlert(hit, day)
            self.opened_on[day] += 1
        elif alert.last_day != day:
            self.extended_on[day] += 1
        alert.add(hit, day)
