# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Money that gathers at a party and scatters, or scatters from one and gathers again.

Each is judged as of every payment that could complete it, on the `within` before that payment. So the answer
does not depend on where a run's lookback starts. Those that share payments are one finding.
"""

from array import array
from collections.abc import Collection, Iterable, Sequence

import cython

if not cython.compiled:  # otherwise the .pxd file supplies it
    from speculapro.detection.kernel.edges import Edges

_COUNT = cython.declare(cython.int, 0)
_COLLECT = cython.declare(cython.int, 1)
_CLEAR = cython.declare(cython.int, 2)
_STEPS_A_LEG = cython.declare(cython.int, 20)  # it takes memory too


@cython.final
@cython.cclass
class Fans:
    def __init__(self, edges: Edges, since_ms: int, max_steps: int) -> None:
        self.edges = edges
        self.since_ms = since_ms
        self.max_steps = max_steps  # payments looked at, for what one party scatters
        self.cut_short = 0  # parties for which the steps ran out
        self.legs: dict[int, list[tuple[int, int, int]]] = {}  # by collector
        # Counts by party, which are all zero between calls.
        self.as_payer = array("i", [0]) * len(edges.is_hub)
        self.as_payee = array("i", [0]) * len(edges.is_hub)

    def gather_scatters(self, party: cython.int, min_in: cython.int, min_out: cython.int) -> list[list[int]]:
        """One pass over the party's payments, however many have paid it."""
        edges: Edges = self.edges
        if edges.stops_at(party):
            return []
        # What came in is incoming[first_in:end_in]. By quorum_end, min_in different payers had paid.
        first_in: cython.int = edges.received[party]
        end_in: cython.int = first_in
        quorum_end: cython.int = first_in
        first_out: cython.int = edges.paid[party]
        payers: cython.int = 0
        payees: cython.int = 0
        gathered: cython.double = 0
        scattered: cython.double = 0
        last: cython.int
        edge: cython.int
        spans: list[list[int]] = []
        for last in range(edges.paid[party], edges.paid[party + 1]):
            scattered += edges.amount[last]
            payees += self._count_payee(edges.payee[last], 1)
            while end_in < edges.received[party + 1] and edges.ms[edges.incoming[end_in]] <= edges.ms[last]:
                gathered += edges.amount[edges.incoming[end_in]]
                end_in += 1
            while first_in < end_in and edges.ms[edges.incoming[first_in]] < edges.ms[last] - edges.within_ms:
                gathered -= edges.amount[edges.incoming[first_in]]
                if first_in < quorum_end:
                    payers += self._count_payer(edges.payer[edges.incoming[first_in]], -1)
                first_in += 1
            quorum_end = max(quorum_end, first_in)
            while quorum_end < end_in and payers < min_in:
                payers += self._count_payer(edges.payer[edges.incoming[quorum_end]], 1)
                quorum_end += 1
            if payers < min_in or edges.ms[edges.incoming[first_in]] < self.since_ms:
                continue
            while edges.ms[first_out] < edges.ms[edges.incoming[quorum_end - 1]]:
                scattered -= edges.amount[first_out]
                payees += self._count_payee(edges.payee[first_out], -1)
                first_out += 1
            if payees >= min_out and edges.is_enough(scattered, gathered):
                _add_span(spans, [first_in, end_in, first_out, last + 1])
        for edge in range(first_in, quorum_end):
            self.as_payer[edges.payer[edges.incoming[edge]]] = 0
        for edge in range(first_out, edges.paid[party + 1]):
            self.as_payee[edges.payee[edge]] = 0
        return [[*[edges.incoming[edge] for edge in range(a, b)], *range(c, d)] for a, b, c, d in spans]

    @cython.cfunc
    @cython.exceptval(check=False)
    def _count_payer(self, party: cython.int, change: cython.int) -> cython.int:
        """Returns the change in the number of different ones."""
        self.as_payer[party] += change
        return change if self.as_payer[party] == (change > 0) else 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def _count_payee(self, party: cython.int, change: cython.int) -> cython.int:
        self.as_payee[party] += change
        return change if self.as_payee[party] == (change > 0) else 0

    def scatter_gathers(self, party: cython.int, min_middle: cython.int) -> list[list[int]]:
        edges: Edges = self.edges
        if edges.stops_at(party):
            return []
        # Nearly every party has no collector, and counting shows that without building anything.
        self._walk(party, _COUNT, 0)
        self.legs, self.steps_left = {}, self.max_steps
        self._walk(party, _COLLECT, min_middle)
        self._walk(party, _CLEAR, 0)
        found = [each for legs in self.legs.values() for each in self._gatherings(legs, min_middle)]
        self.cut_short += self.steps_left < 0
        return found

    @cython.cfunc
    def _walk(self, party: cython.int, task: cython.int, least: cython.int) -> cython.void:
        """Over each leg: a payment by the party, and one that its payee then makes to a third."""
        edges: Edges = self.edges
        sent: cython.int
        for sent in range(edges.paid[party], edges.paid[party + 1]):
            middle: cython.int = edges.payee[sent]
            if edges.stops_at(middle):
                continue
            passed: cython.int = edges.first_paid(middle, edges.ms[sent])
            while passed < edges.paid[middle + 1] and edges.ms[passed] <= edges.ms[sent] + edges.within_ms:
                collector: cython.int = edges.payee[passed]
                if task == _CLEAR:
                    self.as_payee[collector] = self.as_payer[collector] = 0
                elif task == _COLLECT and self.as_payee[collector] >= least and self.steps_left >= 0:
                    self.steps_left -= _STEPS_A_LEG
                    self.legs.setdefault(collector, []).append((middle, sent, passed))
                elif task == _COUNT and collector != party and self.as_payer[collector] != middle + 1:
                    self.as_payer[collector] = middle + 1  # the last to pay it
                    self.as_payee[collector] += 1
                passed += 1

    @cython.cfunc
    def _gatherings(
        self, legs: Iterable[tuple[int, int, int]], min_middle: cython.int
    ) -> Iterable[list[int]]:
        """Of the legs to one collector."""
        edges: Edges = self.edges
        sent_to: dict[int, set[int]] = {}
        passed_by: dict[int, set[int]] = {}
        for middle, sent, passed in legs:
            sent_to.setdefault(middle, set()).add(sent)
            passed_by.setdefault(middle, set()).add(passed)
        found: list[set[int]] = []
        closings = sorted([(edges.ms[edge], middle) for middle in passed_by for edge in passed_by[middle]])
        for until_ms, closer in closings if len(sent_to) >= min_middle else ():
            if self.steps_left < 0:
                break
            if not self._passed_on(sent_to[closer], passed_by[closer], until_ms):
                continue
            parts = [self._passed_on(sent_to[middle], passed_by[middle], until_ms) for middle in sent_to]
            payments = {edge for part in parts for edge in part}
            earliest_ms = min([edges.ms[edge] for edge in payments])
            if len(parts) - parts.count([]) >= min_middle and earliest_ms >= self.since_ms:
                apart = [each for each in found if each.isdisjoint(payments)]
                found = [*apart, payments.union(*[each for each in found if each not in apart])]
        return [list(each) for each in found]

    @cython.cfunc
    def _passed_on(
        self, sent: Collection[int], passed: Collection[int], until_ms: cython.longlong
    ) -> Sequence[int]:
        """One middle party's payments in the window, if it passed on enough of what it had been sent."""
        edges: Edges = self.edges
        edge: cython.int
        from_ms: cython.longlong = until_ms + 1
        last_ms: cython.longlong = -1
        total_sent: cython.double = 0
        total_passed: cython.double = 0
        payments = []
        self.steps_left -= len(sent) + len(passed)
        for edge in sent:
            if until_ms - edges.within_ms <= edges.ms[edge] < from_ms:
                from_ms = edges.ms[edge]
        for edge in passed:
            if from_ms <= edges.ms[edge] <= until_ms:
                payments.append(edge)
                total_passed += edges.amount[edge]
                last_ms = max(last_ms, edges.ms[edge])
        for edge in sent:
            if from_ms <= edges.ms[edge] <= last_ms:
                payments.append(edge)
                total_sent += edges.amount[edge]
        return payments if edges.is_enough(total_passed, total_sent) else []


def _add_span(spans: list[list[int]], span: list[int]) -> None:
    if spans and (span[0] < spans[len(spans) - 1][1] or span[2] < spans[len(spans) - 1][3]):
        spans[len(spans) - 1][1::2] = span[1::2]
    else:
        spans.append(span)
