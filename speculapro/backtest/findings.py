"""What the rules found, added up as the hits go past."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from zoneinfo import ZoneInfo

import msgspec

from speculapro.backtest.labels import Labels
from speculapro.engine.evaluator import Outcome
from speculapro.records.hit import SEVERITIES, Hit
from speculapro.records.model import Record
from speculapro.rules.definition import RunningRule

SubjectKey = tuple[str, str]


class Count:
    """Of one rule, or of all those that raise alerts."""

    def __init__(self) -> None:
        self.hits = 0
        self.errors = 0
        self.first_error = ""
        self.subjects: set[SubjectKey] = set()
        self.customers: set[str] = set()
        self.flagged: set[str] = set()  # in the unit that labels are scored by

    def add(self, hit: Hit, labels: Labels | None) -> None:
        self.hits += 1
        self.subjects.add((hit.subject_type, hit.subject))
        self.customers.add(hit.record.customer)
        if labels:
            self.flagged.add(labels.unit_of(hit.record))


class Alert(msgspec.Struct):
    """Nobody closes alerts in a backtest, so each subject has at most one."""

    first_hits: dict[str, Hit]  # by rule
    hits: dict[str, int]  # by rule
    last_record: Record | None = None
    exposure_minor: int = 0

    @property
    def first_hit(self) -> Hit:
        return next(iter(self.first_hits.values()))

    @property
    def severity(self) -> str:
        return max((hit.severity for hit in self.first_hits.values()), key=SEVERITIES.index)

    def add(self, hit: Hit) -> None:
        self.first_hits.setdefault(hit.rule, hit)
        self.hits[hit.rule] = self.hits.get(hit.rule, 0) + 1
        # A record's hits come together, so this counts each transaction once.
        if hit.record is not self.last_record:
            self.last_record = hit.record
            self.exposure_minor += hit.record.amount_minor


class Findings:
    def __init__(self, rules: Iterable[RunningRule], timezone: str, labels: Labels | None) -> None:
        self.transactions = 0  # that rules ran on
        self.together = Count()
        self.alerts: dict[SubjectKey, Alert] = {}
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
        day = self.day_of(hit.record.occurred_at)
        alert = self.alerts.get((hit.subject_type, hit.subject))
        if alert is None:
            alert = self.alerts[hit.subject_type, hit.subject] = Alert({}, {})
            self.opened_on[day] += 1
        elif alert.last_record and self.day_of(alert.last_record.occurred_at) != day:
            self.extended_on[day] += 1
        alert.add(hit)
