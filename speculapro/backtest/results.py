"""What a backtest found, as the terminal, the report, the API and the console all get it."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from speculapro.records.hit import Value


class ResultLine(msgspec.Struct):
    """A job that an earlier release ran has only the first four fields."""

    name: str  # a rule, "all that alert", or a sweep's values
    hits: int
    alerts: int  # if it ran alone, and nobody closed any
    errors: int
    per_1000: float | None = None  # those alerts, for each 1,000 customers
    workload: int | None = None  # alerts if each is closed on the day that it opens
    rate: float | None = None  # the workload a month, for each 1,000 active customers
    flagged: int | None = None  # this and the next three need labels
    caught: int | None = None  # flagged, and labelled as bad
    precision: float | None = None  # None also where it would divide by zero
    recall: float | None = None
    is_current: bool = False  # in a sweep, the values that the rule has
    lacks: list[str] = []  # why it cannot hit on these records


class SweepTable(msgspec.Struct):
    rule: str
    params: list[str]
    current: list[Any]
    lines: list[ResultLine]

    @property
    def name(self) -> str:
        return f"{self.rule}.{', '.join(self.params)}"


class Period(msgspec.Struct):
    first: date
    last: date
    customers: int  # with a transaction in it
    customer_months: float  # each month's active customers, added up

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    def rate(self, alerts: int) -> float:
        return round(1000 * alerts / self.customer_months, 2)


class Workload(msgspec.Struct):
    """Of all the rules that alert, if each alert is closed on the day that it opens."""

    a_day: float
    busiest_day: date
    on_busiest_day: int


class LabelledCase(msgspec.Struct):
    """A transaction that is labelled as bad or, for a customer, the largest of theirs."""

    customer: str
    external_id: str
    occurred_at: datetime
    type: str
    amount: Decimal  # in the base currency


class Scoring(msgspec.Struct):
    unit: str  # transaction or customer
    labelled: int
    missed: int  # by every rule that alerts
    largest_missed: list[LabelledCase]


class Change(msgspec.Struct):
    rule: str
    param: str
    now: float | int
    proposed: float | int


class Comparison(msgspec.Struct):
    before: ResultLine
    after: ResultLine


class RuleText(msgspec.Struct):
    rule: str
    text: str


class Proposal(msgspec.Struct, kw_only=True):
    budget: float  # alerts a month for each 1,000 active customers, if they are closed daily
    earlier: Period  # what the parameters were chosen on
    later: Period  # what they were then tried on
    earlier_before: float  # the rates
    earlier_after: float
    changes: list[Change]
    rules: list[Comparison]  # on the later part, each rule that alerted there or changes
    total: Comparison
    is_met: bool  # on the later part
    notes: list[str]
    texts: list[RuleText]  # of the rules that change


class Summary(msgspec.Struct, kw_only=True):
    transactions: int  # that rules ran on, without updates
    payments: int  # the two sides of a transfer are one
    conflicts: int = 0  # records left out because their ID is another payment's
    unknown_reversals: int = 0  # that named no known payment, and so undid nothing
    period: Period | None = None  # None without a transaction
    lines: list[ResultLine]  # of each rule
    total: ResultLine
    workload: Workload | None = None  # None without an alert
    sweeps: list[SweepTable] = []
    scoring: Scoring | None = None
    cautions: list[str] = []
    proposal: Proposal | None = None

    @property
    def table(self) -> list[ResultLine]:
        return [*self.lines, self.total] if len(self.lines) > 1 else self.lines


class FoundTransaction(msgspec.Struct):
    external_id: str
    direction: str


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
    features: dict[str, Value]
    inputs: dict[str, Any]
    subject_name: str  # as in `hits list`
    party_name: str  # the subject's imported name, or a counterparty's on the record
    customer: str | None
    amount: Decimal  # in the base currency
    severity: str
    action: str
    update: int  # which of its payment's updates it is about, or 0 for the first record
    transactions: list[FoundTransaction] = []  # all that it is about
    inexact: list[str] = []  # the features whose values may be off
