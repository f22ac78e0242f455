"""What a customer has been seen with, and the signals that follow from it.

Its inputs ride in the customer's tail rows, from word 5: the time in ms, then an event's type, or the
hashes of a transaction's device, country and network and, if it has one, its location.

A stored profile is words, then the latest time of each event type in MessagePack:
    0 its length in words   1 the customer's clock   2 the latest payment
    3-5 the latest location: time, latitude, longitude   6-8 the one before
    then pairs: sort (2 bits), hash (46) and day last seen (16); time first seen
Times in words 2, 3 and 6 are in ms plus one, so that 0 means never.
"""

import math
import struct
from functools import lru_cache

import cython
import msgspec
from xxhash import xxh3_64_digest

from speculapro.features.readings import Signals
from speculapro.records.model import Record

if not cython.compiled:  # otherwise the .pxd file imports them
    from math import asin, cos, sin, sqrt

    from speculapro.features.kernel.rows import length_before_turn, party_hash, party_of
    from speculapro.features.kernel.words import doubles, words

DEVICE = cython.declare(cython.ulonglong, 0)
COUNTRY = cython.declare(cython.ulonglong, 1)
NETWORK = cython.declare(cython.ulonglong, 2)
COUNTERPARTY = cython.declare(cython.ulonglong, 3)
MOST_KEPT = (128, 64, 128, 1024)  # of each sort above; the one unseen for longest makes room
MOST_EVENT_TYPES = 64
LIFE_S = cython.declare(cython.longlong, 180 * 86400)
EARTH_RADIUS_KM = cython.declare(cython.double, 6371.0088)
RADIAN = cython.declare(cython.double, math.pi / 180)

_HEADER = struct.pack("<9Q", 9, *[0] * 8)
_pack_time = struct.Struct("<Q").pack
_pack_plain = struct.Struct("<4Q").pack
_pack_located = struct.Struct("<4Q2d").pack
_decode_events = msgspec.msgpack.Decoder(dict[str, int]).decode


@lru_cache(maxsize=16384)
def _text_hash(text: str) -> int:
    return party_hash(xxh3_64_digest(text.encode())) if text else 0


@cython.cfunc
def profile_inputs(record: Record, device_digest: bytes) -> bytes:
    if record.direction == "event":
        name = record.type.encode()
        return _pack_time(record.occurred_ms) + name + bytes(-len(name) & 7)
    device = party_hash(device_digest) if device_digest else 0
    country, network = _text_hash(record.country), _text_hash(record.network)
    if record.location is None:
        return _pack_plain(record.occurred_ms, device, country, network)
    return _pack_located(record.occurred_ms, device, country, network, *record.location)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _hours(later_ms: cython.longlong, earlier_ms: cython.longlong) -> cython.double:
    return max(0, later_ms - earlier_ms) / 3600000.0


@cython.cfunc
@cython.exceptval(check=False)
def _staleness_rank(state: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.ulonglong:
    """Lowest for the pair to forget: the day last seen, then the time first seen."""
    return (state[at] & 0xFFFF) << 48 | state[at + 1]


@cython.final
@cython.cclass
class Profile:
    def __init__(self, stored: bytes) -> None:
        stored = stored or _HEADER
        size: cython.Py_ssize_t = 8 * words(stored)[0]
        self._state = bytearray(stored[:size])
        self._events = _decode_events(stored[size:]) if len(stored) > size else {}

    @cython.cfunc
    def dump(self) -> bytes:
        return bytes(self._state) + (msgspec.msgpack.encode(self._events) if self._events else b"")

    @cython.cfunc
    def enter(self, clock_s: cython.longlong) -> cython.void:
        """Move the clock to a record's, forgetting everything if the customer was away too long."""
        last_s: cython.longlong = words(self._state)[1]
        if last_s and clock_s - last_s > LIFE_S:
            self._state = bytearray(_HEADER)
            self._events = {}
        words(self._state)[1] = max(last_s, clock_s)

    @cython.cfunc
    def note(self, rows: bytes, at: cython.Py_ssize_t) -> cython.void:
        row: cython.p_ulonglong = words(rows)
        time_ms: cython.ulonglong = row[at + 5]
        if row[at + 2] & 3 == 3:
            name = rows[8 * (at + 6) : 8 * (at + length_before_turn(row, at))].rstrip(b"\0").decode()
            self._events[name] = max(self._events.get(name, 0), time_ms)
            if len(self._events) > MOST_EVENT_TYPES:
                del self._events[min(self._events, key=self._events.__getitem__)]
        elif not row[at + 2] & 12:  # a failed or reversed payment makes nothing familiar
            words(self._state)[2] = max(words(self._state)[2], time_ms + 1)
            self._see(DEVICE, row[at + 6], time_ms)
            self._see(COUNTRY, row[at + 7], time_ms)
            self._see(NETWORK, row[at + 8], time_ms)
            self._see(COUNTERPARTY, party_of(row, at + 2), time_ms)
            if length_before_turn(row, at) > 9:
                self._move(time_ms, doubles(rows)[at + 9], doubles(rows)[at + 10])

    @cython.cfunc
    def signals(self, row: bytes, already_noted: cython.bint) -> object:
        word: cython.p_ulonglong = words(row)
        time_ms: cython.longlong = word[5]
        device: cython.double = self._hours_known(DEVICE, word[6], time_ms, already_noted)
        country: cython.double = self._hours_known(COUNTRY, word[7], time_ms, already_noted)
        network: cython.double = self._hours_known(NETWORK, word[8], time_ms, already_noted)
        other: cython.double = self._hours_known(COUNTERPARTY, party_of(word, 2), time_ms, already_noted)
        signals = Signals(
            device < 0, max(device, 0.0), other < 0, max(other, 0.0),
            country < 0, max(country, 0.0), network < 0, max(network, 0.0),
        )  # fmt: skip
        last_payment: cython.longlong = words(self._state)[2]
        if last_payment:
            signals.has_previous_txn = True
            signals.hours_since_last_txn = _hours(time_ms, last_payment - 1)
        if self._events:
            signals.hours_since = {name: _hours(time_ms, then) for name, then in self._events.items()}
        if length_before_turn(word, 0) > 9:
            self._travel(signals, time_ms, doubles(row)[9], doubles(row)[10], already_noted)
        return signals

    @cython.cfunc
    @cython.exceptval(check=False)
    def _find(self, key: cython.ulonglong) -> cython.Py_ssize_t:
        state: cython.p_ulonglong = words(self._state)
        at: cython.Py_ssize_t
        for at in range(9, len(self._state) >> 3, 2):
            if state[at] >> 16 == key:
                return at
        return 0

    @cython.cfunc
    def _see(
        self, sort: cython.ulonglong, digest: cython.ulonglong, time_ms: cython.ulonglong
    ) -> cython.void:
        if not digest:
            return
        key: cython.ulonglong = sort << 46 | digest
        day: cython.ulonglong = time_ms // 86400000
        state: cython.p_ulonglong = words(self._state)
        at: cython.Py_ssize_t = self._find(key)
        if at:
            state[at] = max(state[at], key << 16 | day)
            state[at + 1] = min(state[at + 1], time_ms)
            return
        kept: cython.Py_ssize_t = 0
        each: cython.Py_ssize_t
        for each in range(9, len(self._state) >> 3, 2):
            if state[each] >> 62 == sort:
                kept += 1
                if not at or _staleness_rank(state, each) < _staleness_rank(state, at):
                    at = each
        if kept < MOST_KEPT[sort]:
            at = len(self._state) >> 3
            self._state = self._state + bytes(16)
            state = words(self._state)
            state[0] = at + 2
        state[at] = key << 16 | day
        state[at + 1] = time_ms

    @cython.cfunc
    @cython.exceptval(check=False)
    def _hours_known(
        self,
        sort: cython.ulonglong,
        digest: cython.ulonglong,
        time_ms: cython.longlong,
        already_noted: cython.bint,
    ) -> cython.double:
        """Negative for something new, and 0 for something that the record lacks."""
        if not digest:
            return 0.0
        at: cython.Py_ssize_t = self._find(sort << 46 | digest)
        if not at:
            return -2.0
        first_ms: cython.longlong = words(self._state)[at + 1]
        return -2.0 if already_noted and first_ms == time_ms else _hours(time_ms, first_ms)

    @cython.cfunc
    def _move(
        self, time_ms: cython.longlong, latitude: cython.double, longitude: cython.double
    ) -> cython.void:
        state: cython.p_ulonglong = words(self._state)
        at: cython.Py_ssize_t = 6
        if time_ms + 1 >= cython.cast(cython.longlong, state[3]):
            state[6], state[7], state[8] = state[3], state[4], state[5]
            at = 3
        elif time_ms + 1 < cython.cast(cython.longlong, state[6]):
            return
        state[at] = time_ms + 1
        doubles(self._state)[at + 1] = latitude
        doubles(self._state)[at + 2] = longitude

    @cython.cfunc
    def _travel(
        self,
        signals: Signals,
        time_ms: cython.longlong,
        latitude: cython.double,
        longitude: cython.double,
        again: cython.bint,
    ) -> cython.void:
        state: cython.p_ulonglong = words(self._state)
        at: cython.Py_ssize_t = 6 if again and cython.cast(cython.longlong, state[3]) == time_ms + 1 else 3
        if not state[at]:
            return
        here: cython.double = latitude * RADIAN
        there: cython.double = doubles(self._state)[at + 1] * RADIAN
        north: cython.double = sin((here - there) / 2)
        east: cython.double = sin((longitude - doubles(self._state)[at + 2]) * RADIAN / 2)
        chord: cython.double = north * north + cos(here) * cos(there) * (east * east)
        minutes: cython.double = max(0, time_ms + 1 - cython.cast(cython.longlong, state[at])) / 60000.0
        signals.km_from_last = 2 * EARTH_RADIUS_KM * asin(sqrt(min(chord, 1.0)))
        signals.minutes_since_last_location = minutes
        signals.kmh_from_last = signals.km_from_last * 60 / max(minutes, 1.0)
