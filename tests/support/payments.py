"""A plain model of payments that change, with no product code. It does not judge conflicts."""

from dataclasses import dataclass, field
from typing import Any

MONEY = ("completed", "pending")


@dataclass(eq=False)
class Row:
    """One thing that gross features count."""

    sent: Any  # the record that it was first counted from
    status: str
    minor: int
    update: int = 0
    reversed_minor: int | None = None
    is_void: bool = False

    @property
    def net_minor(self) -> int | None:
        if self.is_void or (self.reversed_minor is not None and self.reversed_minor >= self.minor):
            return None
        return self.minor - (self.reversed_minor or 0)


@dataclass
class _Payment:
    customer: str
    said: list[tuple] = field(default_factory=list)  # the status, amount and time of each record that counted
    status: str = ""
    money: Row | None = None


class Book:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.unknown_reversals = 0
        self.payments: dict[str, _Payment] = {}

    def take(self, sent, id, customer, status, minor, at, reverses="") -> Row | None:
        """Gives the row that rules run on, if they do. No ID is used in two directions."""
        payment = self.payments.setdefault(id, _Payment(customer))
        was, money, update = payment.status, payment.money, len(payment.said)
        if status == "blocked":
            if was not in MONEY:
                return None
        elif (was, status) != ("blocked", "completed") and (
            (status, minor, at) in payment.said
            or (status == "pending" and any(each[0] == "completed" for each in payment.said))
        ):
            return None
        payment.said.append((status, minor, at))
        if status == "reversal":
            self._reverse(self.payments.get(reverses or id), customer, minor)
        else:
            payment.status = status
            if money:
                money.is_void = status not in MONEY
        if status == "blocked":
            return None
        if money and status in MONEY:
            if (minor, was == "failed") == (money.minor, False):
                return None
            money.minor, money.status, money.update = minor, status, update
            return money
        self.rows.append(row := Row(sent, status, minor, update))
        if status in MONEY:
            payment.money = row
        return row

    def _reverse(self, named: _Payment | None, customer: str, minor: int) -> None:
        if named is None or named.customer != customer or not named.status:
            self.unknown_reversals += 1
        elif (money := named.money) and money.net_minor is not None:
            money.reversed_minor = (money.reversed_minor or 0) + min(minor, money.net_minor)
