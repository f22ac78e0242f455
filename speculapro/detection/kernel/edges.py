# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Payments as edges between numbered parties, in arrays that a search walks."""

from typing import Any

import cython


@cython.locals(party_at=cython.int[::1], next_of=cython.int[::1], listed=cython.int[::1])
def group(parties: Any, starts: Any, order: Any) -> None:
    """A counting sort: lists places in `order` by their party, where party p's begin at starts[p]."""
    party_at, next_of, listed = memoryview(parties), memoryview(starts.copy()), memoryview(order)
    place: cython.int
    for place in range(len(parties)):
        listed[next_of[party_at[place]]] = place
        next_of[party_at[place]] += 1


@cython.final
@cython.cclass
class Edges:
    """Sorted by payer and then by time, so that party p paid those from paid[p] up to paid[p + 1].

    `incoming` lists them by payee and then by time, and `received` divides it in the same way.
    """

    def __init__(self, arrays: dict[str, Any], within_ms: int, keeps: float) -> None:
        self.payer = memoryview(arrays["payer"])
        self.payee = memoryview(arrays["payee"])
        self.ms = memoryview(arrays["ms"])
        self.amount = memoryview(arrays["amount"])
        self.paid = memoryview(arrays["paid"])
        self.incoming = memoryview(arrays["incoming"])
        self.received = memoryview(arrays["received"])
        self.is_hub = memoryview(arrays["is_hub"])
        self.within_ms = within_ms
        self.keeps_10000 = round(keeps * 10_000)  # whole, so that exactly `keeps` of an amount is enough
        self.hubs_met: set[int] = set()

    @cython.cfunc
    @cython.exceptval(check=False)
    def first_paid(self, party: cython.int, from_ms: cython.longlong) -> cython.int:
        low: cython.int = self.paid[party]
        high: cython.int = self.paid[party + 1]
        while low < high:
            middle: cython.int = low + (high - low) // 2
            if self.ms[middle] < from_ms:
                low = middle + 1
            else:
                high = middle
        return low

    @cython.cfunc
    @cython.exceptval(check=False)
    def after_received(self, party: cython.int, until_ms: cython.longlong) -> cython.int:
        """The place in `incoming` after the last that the party had received by then."""
        low: cython.int = self.received[party]
        high: cython.int = self.received[party + 1]
        while low < high:
            middle: cython.int = low + (high - low) // 2
            if self.ms[self.incoming[middle]] <= until_ms:
                low = middle + 1
            else:
                high = middle
        return low

    @cython.ccall
    @cython.exceptval(check=False)
    def is_enough(self, passed: cython.double, received: cython.double) -> cython.bint:
        return passed * 10_000 >= received * self.keeps_10000

    @cython.cfunc
    @cython.exceptval(check=False)
    def are_alike(self, one: cython.int, other: cython.int) -> cython.bint:
        first: cython.double = self.amount[one]
        second: cython.double = self.amount[other]
        return self.is_enough(first, second) and self.is_enough(second, first)

    @cython.cfunc
    def stops_at(self, party: cython.int) -> cython.bint:
        if self.is_hub[party]:
            self.hubs_met.add(party)
        return self.is_hub[party]
