"""Counts different parties: exactly up to EXACT_UP_TO, then with a HyperLogLog of 2**14 registers.

The answer depends only on the set of parties, never on their order or on how they were stored.
"""

from collections.abc import Iterable

import cython

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import (
        DISTINCT_SLOTS,
        EXACT_UP_TO,
        PARTY_BITS,
        SKETCH_BITS,
        SKETCH_BYTES,
        WORD_BYTES,
    )
    from speculapro.features.kernel.words import octets, words

_LAST_RANK = cython.declare(cython.ulonglong, 0x100000000)
_LOW_46 = cython.declare(cython.ulonglong, 0x3FFFFFFFFFFF)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _rank(party: cython.ulonglong) -> cython.uchar:
    """One more than the run of zero bits above the register number."""
    rest: cython.ulonglong = party >> SKETCH_BITS | _LAST_RANK
    rank: cython.uchar = 1
    while not rest & 1:
        rest >>= 1
        rank += 1
    return rank


def sketch_of(parties: Iterable[int], earlier: bytes = b"") -> bytes:
    sketch = bytearray(earlier or SKETCH_BYTES)
    register: cython.p_uchar = octets(sketch)
    party: cython.ulonglong
    for party in parties:
        register[party & (SKETCH_BYTES - 1)] = max(register[party & (SKETCH_BYTES - 1)], _rank(party))
    return bytes(sketch)


@cython.final
@cython.cclass
class Distinct:
    def __init__(self) -> None:
        self._slots = bytearray(WORD_BYTES * DISTINCT_SLOTS)
        self._registers = bytearray(SKETCH_BYTES)
        self._histogram = bytearray(WORD_BYTES * 64)
        self._slot = words(self._slots)
        self._register = octets(self._registers)
        self._with_rank = words(self._histogram)
        self._round = 0
        self.clear()

    @cython.cfunc
    def clear(self) -> cython.void:
        # A slot is in use only if its top bits name this round, so clearing seldom touches the table.
        self._round += 1
        if self._round >> (64 - PARTY_BITS):
            self._slots[:] = bytes(len(self._slots))
            self._round = 1
        self._size = 0
        self._sketching = False

    @cython.cfunc
    @cython.exceptval(check=False)
    def add(self, party: cython.ulonglong) -> cython.void:
        if self._sketching:
            self._raise_register(party)
            return
        entry: cython.ulonglong = self._round << PARTY_BITS | party
        at: cython.Py_ssize_t = party & (DISTINCT_SLOTS - 1)
        while self._slot[at] >> PARTY_BITS == self._round:
            if self._slot[at] == entry:
                return
            at = (at + 1) & (DISTINCT_SLOTS - 1)
        self._slot[at] = entry
        self._size += 1
        if self._size > EXACT_UP_TO:
            self._start_sketching()

    @cython.cfunc
    def merge(self, page: bytes, offset: cython.Py_ssize_t) -> cython.void:
        if not self._sketching:
            self._start_sketching()
        theirs: cython.p_uchar = octets(page)
        ours: cython.p_uchar = self._register
        at: cython.Py_ssize_t
        for at in range(SKETCH_BYTES):
            ours[at] = max(ours[at], theirs[offset + at])
        self._histogram_is_stale = True

    @cython.cfunc
    def count(self) -> cython.longlong:
        return max(EXACT_UP_TO + 1, round(self._estimate())) if self._sketching else self._size

    @cython.cfunc
    @cython.exceptval(check=False)
    def _start_sketching(self) -> cython.void:
        self._sketching = True
        self._histogram_is_stale = True
        register: cython.p_uchar = self._register
        at: cython.Py_ssize_t
        for at in range(SKETCH_BYTES):
            register[at] = 0
        for at in range(DISTINCT_SLOTS):
            if self._slot[at] >> PARTY_BITS == self._round:
                self._raise_register(self._slot[at] & _LOW_46)

    @cython.cfunc
    @cython.exceptval(check=False)
    def _raise_register(self, party: cython.ulonglong) -> cython.void:
        held: cython.uchar = self._register[party & (SKETCH_BYTES - 1)]
        if party >> SKETCH_BITS & ((cython.cast(cython.ulonglong, 1) << held) - 1):
            return
        rank: cython.uchar = _rank(party)
        self._register[party & (SKETCH_BYTES - 1)] = rank
        if not self._histogram_is_stale:
            self._with_rank[held] -= 1
            self._with_rank[rank] += 1

    @cython.cfunc
    def _estimate(self) -> cython.double:
        """Otmar Ertl's improved estimator, which needs no bias table at any size."""
        with_rank: cython.p_ulonglong = self._with_rank
        at: cython.Py_ssize_t
        if self._histogram_is_stale:
            for at in range(64):
                with_rank[at] = 0
            for at in range(SKETCH_BYTES):
                with_rank[self._register[at] & 63] += 1
            self._histogram_is_stale = False
        harmonic: cython.double = 0.0
        for at in range(33, 0, -1):
            harmonic = 0.5 * (harmonic + with_rank[at])
        empty: cython.double = with_rank[0] / (1.0 * SKETCH_BYTES)
        correction: cython.double = empty
        weight: cython.double = 1.0
        while 1e-18 < empty < 1.0:
            empty *= empty
            correction += empty * weight
            weight += weight
        return 0.7213475204444817 * SKETCH_BYTES * SKETCH_BYTES / (harmonic + SKETCH_BYTES * correction)
