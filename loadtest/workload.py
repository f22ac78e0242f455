"""The standard workload: seeded mobile-money traffic, in columns.

A record is named by its position. History comes first, times strictly increase, and every day has a
seed of its own, so any stretch can be made without making what came before it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]

CURRENCY = "GHS"
COUNTRY = "GH"
MINOR_UNITS = 100
DAY_MS = 86_400_000
START_MS = 1_420_070_400_000  # 2015: event time outruns the clock, and must never reach the present
ABSENT = -1


class Kind(NamedTuple):
    direction: str
    type: str
    channel: str
    counterparty: str  # the pool that it is drawn from
    share: float


KINDS = (
    Kind("out", "payment", "momo", "merchant", 0.20),
    Kind("out", "payment", "card", "merchant", 0.08),
    Kind("out", "transfer", "momo", "person", 0.17),
    Kind("out", "transfer", "bank", "person", 0.04),
    Kind("in", "transfer", "momo", "person", 0.17),
    Kind("in", "transfer", "bank", "person", 0.04),
    Kind("in", "cash_in", "agent", "agent", 0.13),
    Kind("out", "cash_out", "agent", "agent", 0.12),
    Kind("internal", "transfer", "app", "", 0.03),
    Kind("event", "otp_failed", "", "", 0.012),
    Kind("event", "pin_reset", "", "", 0.005),
    Kind("event", "sim_swap", "", "", 0.003),
)
STATUSES = ("completed", "pending", "failed")
_IS_EVENT = np.array([kind.direction == "event" for kind in KINDS])
_POOL = np.array([kind.counterparty for kind in KINDS])
_CONTACTS = 8


@dataclass(frozen=True)
class Table:
    """Consecutive records. Parties are numbers, unique within a workspace; ABSENT means none."""

    position: Column
    at_ms: Column
    workspace: Column
    customer: Column
    account: Column
    counterparty: Column
    device: Column
    kind: Column  # an index into KINDS
    status: Column  # an index into STATUSES
    amount_minor: Column

    def __len__(self) -> int:
        return len(self.position)

    @property
    def columns(self) -> list[Column]:
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def is_event(self) -> Column:
        return np.asarray(_IS_EVENT[self.kind])

    def take(self, rows: slice | Column) -> "Table":
        return Table(*(column[rows] for column in self.columns))


@dataclass(frozen=True, kw_only=True)
class Workload:
    seed: int = 1
    customers: int = 10_000  # in all workspaces together
    history_days: int = 180
    daily_records: int = 1  # for each customer
    workspaces: int = 1
    hot_share: float = 0.0  # of the records after the history, sent to the busiest merchant

    @property
    def records_a_day(self) -> int:
        return self.customers * self.daily_records

    @property
    def history(self) -> int:
        """How many records the history has, which is also the first live position."""
        return self.history_days * self.records_a_day

    def days(self, start: int, stop: int) -> Iterator[Table]:
        """The records from position `start` up to `stop`, at most a day at a time."""
        size = self.records_a_day
        for day in range(start // size, -(-stop // size)):
            yield self._day(day).take(slice(max(start - day * size, 0), stop - day * size))

    def table(self, start: int, stop: int) -> Table:
        days = [day.columns for day in self.days(start, stop)]
        return Table(*(np.concatenate(parts) for parts in zip(*days, strict=True)))

    def _day(self, day: int) -> Table:
        # RandomState, unlike Generator, promises the same numbers in every version of numpy.
        random = np.random.RandomState([self.seed, 1, day])
        size = self.records_a_day
        slots, step_ms = np.arange(size), DAY_MS // size
        customer = random.randint(self.customers, size=size)
        in_burst = random.rand(size) < 0.03  # the previous record's customer again
        customer = customer[np.maximum.accumulate(np.where(in_burst, 0, slots))]
        kind = random.choice(len(KINDS), size, p=[kind.share for kind in KINDS])
        counterparty = self._counterparties(random, customer, kind)
        device = self._devices(random, customer)
        status = random.choice(len(STATUSES), size, p=[0.97, 0.02, 0.01])
        amount = self._amounts(random, customer)
        at_ms = START_MS + day * DAY_MS + slots * step_ms + random.randint(step_ms, size=size)
        second_account = (customer % 5 == 0) & (random.rand(size) < 0.3)
        if day >= self.history_days:
            hot = random.rand(size) < self.hot_share
            kind[hot], counterparty[hot] = 0, 0
        money = ~_IS_EVENT[kind]
        return Table(
            position=day * size + slots,
            at_ms=at_ms,
            workspace=(customer % self.workspaces).astype(np.int16),
            customer=customer.astype(np.int32),
            account=(customer * 2 + second_account).astype(np.int32),
            counterparty=counterparty.astype(np.int32),
            device=device.astype(np.int32),
            kind=kind.astype(np.int8),
            status=(status * money).astype(np.int8),
            amount_minor=amount * money,
        )

    def _counterparties(self, random: np.random.RandomState, customer: Column, kind: Column) -> Column:
        """Merchants are numbered first, then agents, then people. Most records go to a usual one."""
        size = len(customer)
        merchants, agents = max(self.customers // 5, 2), max(self.customers // 50, 2)
        habit = self._habits[customer, random.randint(_CONTACTS, size=size)]
        draw = np.where(random.rand(size) < 0.85, habit, random.rand(size))
        pool = _POOL[kind]
        numbers: Column = np.select(
            [pool == "merchant", pool == "agent", pool == "person"],
            [
                _zipf(draw, merchants),
                merchants + _zipf(draw, agents),
                merchants + agents + (draw * 2 * self.customers).astype(np.int64),
            ],
            ABSENT,
        )
        return numbers

    def _devices(self, random: np.random.RandomState, customer: Column) -> Column:
        """On 60% of records: mostly the customer's own, sometimes a shared one or a spare."""
        draw = random.rand(len(customer))
        shared = 2 * self.customers + customer // 100
        choices = [customer, shared, self.customers + customer]
        return np.asarray(np.select([draw < 0.58, draw < 0.595, draw < 0.6], choices, ABSENT))

    def _amounts(self, random: np.random.RandomState, customer: Column) -> Column:
        size = len(customer)
        minor = (self._usual_amount[customer] * random.lognormal(0, 1, size)).astype(np.int64) + 100
        return np.where(random.rand(size) < 0.3, (minor // 1000 + 1) * 1000, minor)

    @cached_property
    def _habits(self) -> Column:
        return np.random.RandomState([self.seed, 2]).rand(self.customers, _CONTACTS)

    @cached_property
    def _usual_amount(self) -> Column:
        return np.random.RandomState([self.seed, 3]).lognormal(np.log(8000), 0.7, self.customers)


def _zipf(draw: Column, size: int) -> Column:
    """Turn uniform draws into ranks below `size`, where rank r has a share of about 1/r."""
    return np.asarray((size + 1.0) ** draw, dtype=np.int64) - 1
