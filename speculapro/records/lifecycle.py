"""What a record does to the payment that it belongs to. Every path that meets an ID again asks here."""

from collections.abc import Iterable
from decimal import Decimal
from enum import Enum, auto
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from speculapro.records.identity import Identity, digest_of, identity_of, parties_of
from speculapro.records.model import BLOCKED, MONEY_DIRECTIONS, MONEY_STATUSES, Record

MAX_UPDATES = 100
REVERSED = "reversed"  # the status of a payment of which nothing is left

# The kinds of adjustment. Redis holds these numbers.
LEAVES_NET, ENTERS_NET, WITHDRAWS = 1, 2, 3


class Verdict(Enum):
    FIRST = auto()
    UPDATE = auto()
    DUPLICATE = auto()
    CONFLICT = auto()

    @property
    def is_new(self) -> bool:
        return self in (Verdict.FIRST, Verdict.UPDATE)


class Adjustment(Record, kw_only=True):
    """Corrects the tallies of a payment, whose fields it has. Its `update` counts down from -1."""

    kind: int
    by_minor: int
    goes_ahead: bool = False  # of the payment's own row, which is about to be added


class Change(msgspec.Struct, gc=False):
    verdict: Verdict
    adjustments: list[Adjustment] = []
    counted: Record | None = None  # after the adjustments; rules run on it
    names_no_payment: bool = False  # of a reversal

    @property
    def records(self) -> list[Record]:
        """What it adds to the tallies, in order."""
        return [*self.adjustments, self.counted] if self.counted else [*self.adjustments]


class Payment:
    """The records under one identity, and how the tallies hold them."""

    def __init__(self, first: Record) -> None:
        self.versions = [first]
        self.status = first.status
        self.money = first if first.status in MONEY_STATUSES else None  # as gross features have it
        self._reversed_minor: int | None = None
        self._adjustments = 0

    @property
    def is_money(self) -> bool:
        return self.status in MONEY_STATUSES and self.versions[0].direction != "event"

    @property
    def net_minor(self) -> int | None:
        """What net features have of it. None, unlike 0, is not counted either."""
        if not (self.money and self.is_money):
            return None
        if self._reversed_minor is None:
            return self.money.amount_minor
        return max(0, self.money.amount_minor - self._reversed_minor) or None

    def as_it_stands(self) -> Record:
        """With its latest status, and what is left of its amount."""
        record, net_minor = self.money or self.versions[0], self.net_minor
        record = replace(record, backfill=all(each.backfill for each in self.versions))
        if not self.is_money:
            return replace(record, status="failed" if self.status == BLOCKED else self.status)
        if net_minor is None:
            return replace(record, status=REVERSED)
        return replace(record, status=self.status, amount_minor=net_minor)

    def judge(self, record: Record) -> Verdict:
        first, status = self.versions[0], record.status
        if (parties_of(record), payment_id_of(record)) != (parties_of(first), payment_id_of(first)):
            return Verdict.CONFLICT
        if status == BLOCKED and not self.is_money:
            return Verdict.DUPLICATE
        if status != BLOCKED and (self.status, status) != (BLOCKED, "completed"):
            if digest_of(record) in map(digest_of, self.versions) or self._is_stale(record):
                return Verdict.DUPLICATE
            if not self._may_follow(record):
                return Verdict.CONFLICT
        return Verdict.UPDATE if len(self.versions) <= MAX_UPDATES else Verdict.CONFLICT

    def _is_stale(self, record: Record) -> bool:
        """Whether it reports an earlier stage than is known."""
        first, reports = self.versions[0], self._reports()
        if first.status == "reversal":
            is_same = (record.original_amount, record.type) == (first.original_amount, first.type)
            return is_same and record.status != "reversal"
        if record.status != "pending" or reports[-1].status == "pending":
            return False
        return self._is_back_dated(record) or any(each.status == "completed" for each in reports)

    def _may_follow(self, record: Record) -> bool:
        if record.status == "reversal":
            return all(each.status != "reversal" for each in self.versions)
        if self.status == "reversal" or record.status == self._reports()[-1].status:
            return False
        # Many systems report every stage with the time at which the payment was made.
        return _second_of(record) == _second_of(self.versions[0]) or not self._is_back_dated(record)

    def _is_back_dated(self, record: Record) -> bool:
        outcomes = (each for each in self._reports() if each.status != "pending")
        return any(_second_of(record) < _second_of(each) for each in outcomes)

    def _reports(self) -> list[Record]:
        return [each for each in self.versions if each.status not in (BLOCKED, "reversal")]

    def update(self, record: Record) -> Change:
        """For a record that `judge` has called an update."""
        record = replace(record, update=len(self.versions))
        self.versions.append(record)
        if record.status == "reversal":
            return Change(Verdict.UPDATE, self.reverse(record), record)
        old, old_net, had_failed = self.money, self.net_minor, self.status == "failed"
        self.status = record.status
        if old is None:
            self.money = record if self.is_money else None
            return Change(Verdict.UPDATE, [], record)
        is_amended = (record.original_amount, record.currency) != (old.original_amount, old.currency)
        if not (self.is_money and (is_amended or had_failed)):
            counted = record if record.status == "failed" else None
            return Change(Verdict.UPDATE, self._moving_net(old, old_net, self.net_minor), counted)
        self.money = new = _amended(old, record)
        adjustments = [
            *self._moving_net(old, old_net, old.amount_minor),
            self._adjustment(old, WITHDRAWS, old.amount_minor),
            *self._moving_net(new, new.amount_minor, self.net_minor, goes_ahead=True),
        ]
        return Change(Verdict.UPDATE, adjustments, new)

    def reverse(self, reversal: Record) -> list[Adjustment]:
        money, old_net = self.money, self.net_minor
        if money is None or old_net is None:
            return []
        by_minor = reversal.amount_minor
        if reversal.currency == money.currency and money.original_amount:  # at the payment's own rate
            by_minor = round(Decimal(money.amount_minor) * reversal.original_amount / money.original_amount)
        self._reversed_minor = (self._reversed_minor or 0) + min(old_net, by_minor)
        return self._moving_net(money, old_net, self.net_minor)

    def _moving_net(
        self, money: Record, old: int | None, new: int | None, *, goes_ahead: bool = False
    ) -> list[Adjustment]:
        moves = ((LEAVES_NET, old), (ENTERS_NET, new)) if old != new else ()
        return [self._adjustment(money, kind, by, goes_ahead) for kind, by in moves if by is not None]

    def _adjustment(self, money: Record, kind: int, by_minor: int, goes_ahead: bool = False) -> Adjustment:
        self._adjustments += 1
        fields: dict[str, Any] = asdict(money) | {"update": -self._adjustments, "backfill": True}
        return Adjustment(**fields, kind=kind, by_minor=by_minor, goes_ahead=goes_ahead)


def _second_of(record: Record) -> int:
    return record.occurred_ms // 1000  # a core system's report may be coarser than a switch's


def _amended(old: Record, update: Record) -> Record:
    """It keeps its time, and so its buckets, and what else was known when it was made."""
    return replace(
        old,
        status=update.status,
        amount_minor=update.amount_minor,
        original_amount=update.original_amount,
        currency=update.currency,
        attributes=old.attributes | update.attributes,
        backfill=update.backfill,
        update=update.update,
    )


def payment_id_of(record: Record) -> str:
    """The ID of the payment that it is about: for a reversal, the one that it names."""
    return (record.status == "reversal" and record.reverses) or record.external_id


class Payments:
    """Takes records in the order of their arrival."""

    def __init__(self, earlier: Iterable[Record] = ()) -> None:
        self.by_identity: dict[Identity, Payment] = {}
        for record in earlier:
            self.take(record)

    def judge(self, record: Record) -> Verdict:
        if payment := self.by_identity.get(identity_of(record)):
            return payment.judge(record)
        return Verdict.CONFLICT if record.status == BLOCKED else Verdict.FIRST

    def take(self, record: Record) -> Change:
        verdict = self.judge(record)
        if verdict is Verdict.UPDATE:
            return self.by_identity[identity_of(record)].update(record)
        if verdict is not Verdict.FIRST:
            return Change(verdict)
        change = Change(verdict, [], record)
        if record.status == "reversal":
            named = self.named_by(record)
            change.adjustments = named.reverse(record) if named else []
            change.names_no_payment = named is None
        self.by_identity[identity_of(record)] = Payment(record)
        return change

    def named_by(self, reversal: Record) -> Payment | None:
        """A transfer between a customer's own accounts is two payments under one ID."""

        def fit(payment: Payment) -> tuple[bool, ...]:
            first = payment.versions[0]
            is_undone = payment.net_minor is None
            return first.account == reversal.account, not is_undone, first.direction != reversal.direction

        under_id = (self.by_identity.get((payment_id_of(reversal), way)) for way in MONEY_DIRECTIONS)
        theirs = [
            each
            for each in under_id
            if each and each.status != "reversal" and each.versions[0].customer == reversal.customer
        ]
        return max(theirs, key=fit, default=None)
