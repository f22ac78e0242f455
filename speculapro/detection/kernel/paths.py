# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Follows the money from a first payment, depth first, for cycles and for chains."""

from array import array
from collections.abc import Sequence

import cython

if not cython.compiled:  # otherwise the .pxd file supplies it
    from speculapro.detection.kernel.edges import Edges

_MOST_CYCLES = cython.declare(cython.int, 200)  # from one first payment: each takes its share of the steps


@cython.final
@cython.cclass
class Paths:
    def __init__(self, edges: Edges, min_hops: int, max_hops: int, max_steps: int) -> None:
        self.edges = edges
        self.min_hops = min_hops
        self.max_hops = max_hops
        self.max_steps = max_steps  # payments looked at, from one first payment
        self.cut_short = 0  # first payments from which the steps ran out
        self.path = array("i", [0]) * max_hops
        self.is_on_path = array("B", [0]) * len(edges.is_hub)
        self.found: list[list[int]] = []

    def cycles(self, firsts: list[int]) -> list[list[int]]:
        edges: Edges = self.edges
        first: cython.int
        self.found, self.closes = [], True
        for first in firsts:
            origin: cython.int = edges.payer[first]
            back: cython.int = edges.after_received(origin, edges.ms[first] + edges.within_ms)
            if back == edges.received[origin]:
                continue
            self.last_ms = edges.ms[edges.incoming[back - 1]]  # nothing later can lead back
            most_hops: cython.int = self.max_hops
            if self.last_ms < edges.ms[first] or self._search(first, most_hops):
                continue
            self.cut_short += 1
            while most_hops > self.min_hops:  # a deep maze must not hide a short way back
                most_hops = max(self.min_hops, most_hops // 2)
                if self._search(first, most_hops):
                    break
        return [list(path) for path in dict.fromkeys(map(tuple, self.found))]

    def chains(self, firsts: list[int]) -> list[list[int]]:
        """The longest from each first payment, unless it is the end of another."""
        edges: Edges = self.edges
        first: cython.int
        self.found, self.closes = [], False
        for first in firsts:
            self.last_ms = edges.ms[first] + edges.within_ms
            self.longest_hops = self.min_hops - 1
            self.cut_short += not self._search(first, self.max_hops)
            if self.longest_hops >= self.min_hops and not self._continues_another(self.longest):
                self.found.append(self.longest)
        return self.found

    @cython.cfunc
    def _search(self, first: cython.int, most_hops: cython.int) -> cython.bint:
        """False if the steps ran out."""
        self.path[0], self.most_hops, self.steps_left = first, most_hops, self.max_steps
        self.is_on_path[self.edges.payer[first]] = True
        self._follow(1)
        self.is_on_path[self.edges.payer[first]] = False
        return self.steps_left >= 0

    @cython.cfunc
    def _follow(self, hops: cython.int) -> cython.void:
        edges: Edges = self.edges
        last: cython.int = self.path[hops - 1]
        party: cython.int = edges.payee[last]
        if not self.closes and hops > self.longest_hops:
            self.longest, self.longest_hops = self._path_of(hops), hops
            if hops == self.most_hops:
                self.most_hops = 0  # nothing can be longer
        if hops >= self.most_hops or edges.stops_at(party):
            return
        self.is_on_path[party] = True
        edge: cython.int = edges.first_paid(party, edges.ms[last])
        while edge < edges.paid[party + 1] and edges.ms[edge] <= self.last_ms and self.most_hops:
            self.steps_left -= 1
            if self.steps_left < 0:
                break
            if edges.are_alike(last, edge):
                self.path[hops] = edge
                if not self.is_on_path[edges.payee[edge]]:
                    self._follow(hops + 1)
                elif (
                    self.closes
                    and edges.payee[edge] == edges.payer[self.path[0]]
                    and hops + 1 >= self.min_hops
                ):
                    self.found.append(self._path_of(hops + 1))
                    self.steps_left -= self.max_steps // _MOST_CYCLES
            edge += 1
        self.is_on_path[party] = False

    @cython.cfunc
    def _path_of(self, hops: cython.int) -> Sequence[int]:
        return [self.path[hop] for hop in range(hops)]

    @cython.cfunc
    def _continues_another(self, chain: Sequence[int]) -> cython.bint:
        """Whether an earlier payment makes it a longer chain, or the end of a cycle."""
        edges: Edges = self.edges
        edge: cython.int
        first: cython.int = chain[0]
        last: cython.int = chain[len(chain) - 1]
        origin: cython.int = edges.payer[first]
        if edges.is_hub[origin]:
            return False
        parties = {edges.payee[edge] for edge in chain}
        end: cython.int = edges.after_received(origin, edges.ms[first])
        at: cython.int
        for at in range(end - 1, max(edges.received[origin], end - self.max_steps) - 1, -1):
            edge = edges.incoming[at]
            if edges.ms[edge] < edges.ms[last] - edges.within_ms:
                break
            is_cycle: cython.bint = (
                edges.payer[edge] == edges.payee[last] and edges.ms[edge] < edges.ms[first]
            )
            is_longer: cython.bint = len(chain) < self.max_hops and edges.payer[edge] not in parties
            if (is_cycle or is_longer) and edges.are_alike(edge, first):
                return True
        return False
