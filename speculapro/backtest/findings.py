"""What the rules found, added up as the hits go past."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime
from uuid import UUID, uuid5
from zoneinfo import ZoneInfo

import msgspec

from speculapro.backtest.labels import Labels
from speculapro.backtest.results import FoundHit, FoundTransaction
from speculapro.casework.merge import Exposure, OpenAlert, extend
from speculapro.casework.subjects import Subject
from speculapro.engine.evaluator import Outcome
from speculapro.records.hit import ALERTING_ACTIONS, Hit
from speculapro.records.identity import Identity, identity_of
from speculapro.records.model import Record, Workspace
from speculapro.records.money import to_major
from speculapro.records.party import Parties, counterparty_key
from speculapro.rules.definition import RunningRule

SubjectDay = tuple[str, str, date]  # one alert, if alerts are closed daily


class Count:
    """Of one rule, or of all those that raise alerts."""

    def __init__(self, is_scheduled: bool = False) -> None:
        self._is_scheduled = is_scheduled
        self.hits = 0
        self.errors = 0
        self.first_error = ""
        self.inexact = Counter[str]()  # by feature, the readings that may be off
        self.cut_short: list[str] = []  # of a scheduled rule: how a bound first cut its search short
        self.days: set[SubjectDay] = set()
        self.customers: set[str] = set()
        self.flagged: set[str] = set()  # in the unit that labels are scored by

    def add(self, hit: Hit, day: date, labels: Labels | None) -> None:
        self.hits += 1
        self.days.add((hit.subject_type, hit.subject, day))
        # A search's records may be those of the subject's payers, or it may list none.
        is_own = self._is_scheduled and hit.subject_type == "customer"
        customers = [hit.subject] if is_own else [record.customer for record in hit.records]
        self.customers.update(customers)
        if labels:
            self.flagged.update(customers if labels.unit == "customer" else map(labels.unit_of, hit.records))

    @classmethod
    def of_all(cls, counts: Iterable["Count"]) -> "Count":
        total = cls()
        for count in counts:
            total.hits += count.hits
            total.errors += count.errors
            total.days |= count.days
            total.flagged |= count.flagged
        return total


def raises_alerts(running: RunningRule) -> bool:
    return running.rule.action in ALERTING_ACTIONS and not running.shadow


def party_name(hit: Hit, parties: Parties) -> str:
    """The subject's own name, if one is known. An account goes by its customer's."""
    if not hit.records:
        return ""
    record = hit.records[0]
    if hit.subject_type == "account":
        return parties["account"][record.account].name or parties["customer"][record.customer].name
    if (hit.subject_type, hit.subject) == ("customer", record.customer) or not record.counterparty:
        return parties["customer"][record.customer].name
    return parties["counterparty"][counterparty_key(record.counterparty)].name or record.counterparty.name


def as_found(workspace: Workspace, hit: Hit, name: str) -> FoundHit:
    only = hit.records[0] if len(hit.records) == 1 else None
    return FoundHit(
        **{name: getattr(hit, name) for name in FoundHit.__struct_fields__ if hasattr(hit, name)},
        external_id=only.external_id if only else None,
        direction=only.direction if only else None,
        party_name=name,
        update=only.update if only else 0,
        customer=only.customer if only else None,
        transactions=[FoundTransaction(*identity_of(each)) for each in hit.records],
        amount=to_major(sum(record.amount_minor for record in hit.records), workspace.exponent),
        evaluated_at=datetime.now(UTC),
        alert=uuid5(workspace.id, f"{hit.subject_type}:{hit.subject}") if hit.raises_alert else None,
    )


class FoundAlert(msgspec.Struct):
    """Nobody closes alerts in a backtest, so each subject has at most one."""

    first_hit: Hit
    party_name: str
    exposure: Exposure
    days: set[date] = set()
    merged: OpenAlert = OpenAlert(UUID(int=0))
    first_hits: dict[str, Hit] = {}  # by rule
    hits: dict[str, int] = {}  # by rule

    def add(self, hit: Hit, day: date) -> None:
        self.merged = extend(self.merged, [hit], self.exposure)
        self.days.add(day)
        self.first_hits.setdefault(hit.rule, hit)
        self.hits[hit.rule] = self.hits.get(hit.rule, 0) + 1


class Findings:
    def __init__(self, rules: Iterable[RunningRule], workspace: Workspace, labels: Labels | None) -> None:
        self.alerts: dict[Subject, FoundAlert] = {}
        self._counts = {
            (running.rule.id, running.version): Count(bool(running.rule.schedule)) for running in rules
        }
        self.zone = ZoneInfo(workspace.timezone)
        self._wallets = workspace.wallets
        self._labels = labels
        self._updated_at: dict[tuple[Identity, int], datetime] = {}

    @property
    def opened_on(self) -> Counter[date]:
        return Counter(min(alert.days) for alert in self.alerts.values())

    @property
    def extended_on(self) -> Counter[date]:
        """Alerts opened on an earlier day that had more hits."""
        return Counter(day for alert in self.alerts.values() for day in sorted(alert.days)[1:])

    def of(self, running: RunningRule) -> Count:
        return self._counts[running.rule.id, running.version]

    def add(self, outcome: Outcome, name_of: Callable[[Hit], str], updates: Iterable[Record] = ()) -> None:
        """`updates` are those of the outcome's batch, each with its own time."""
        self._updated_at = {(identity_of(each), each.update): each.occurred_at for each in updates}
        for error in outcome.errors:
            count = self._counts[error.rule, error.version]
            count.errors += error.count
            count.first_error = count.first_error or error.message
        for hit in outcome.hits:
            day = self.raised_on(hit)
            self._counts[hit.rule, hit.version].add(hit, day, self._labels)
            if hit.raises_alert:
                subject = hit.subject_type, hit.subject
                if subject not in self.alerts:
                    self.alerts[subject] = FoundAlert(hit, name_of(hit), Exposure(self._wallets))
                self.alerts[subject].add(hit, day)

    def raised_on(self, hit: Hit) -> date:
        """For a hit of the latest batch."""
        updates = (self._updated_at[identity_of(each), each.update] for each in hit.records if each.update)
        return self.day_of(max(updates, default=hit.occurred_at))

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.zone).date()
