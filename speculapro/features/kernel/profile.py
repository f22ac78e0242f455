"""What a customer has been seen with, and the signals that follow. Its inputs ride in their tail rows."""

import math
import struct
from functools import lru_cache

import cython
import msgspec
from xxhash import xxh3_64_digest

from speculapro.features.readings import Signals
from speculapro.records.model import Record

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from math import asin, cos, sin, sqrt

    from speculapro.features.kernel.layout import (
        DAY_BITS,
        DAY_MASK,
        DIRECTION_MASK,
        EVENT,
        INPUT_COUNTRY,
        INPUT_DEVICE,
        INPUT_EVENT_TYPE,
        INPUT_LATITUDE,
        INPUT_LONGITUDE,
        INPUT_NETWORK,
        INPUT_TIME_MS,
        INPUT_WORDS,
        LATITUDE,
        LONGITUDE,
        PARTY_BITS,
        PROFILE_CLOCK,
        PROFILE_EARLIER_LOCATION,
        PROFILE_LENGTH,
        PROFILE_LOCATION,
        PROFILE_PAYMENT,
        PROFILE_WORDS,
        ROW_TRAITS,
        SEEN_FIRST_MS,
        SEEN_KEY,
        SEEN_WORDS,
        SETS_PROFILE,
        STATUS_MASK,
        TAIL_ROW,
        WORD_BYTES,
    )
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

_HEADER = struct.pack("<9Q", PROFILE_WORDS, *[0] * (PROFILE_WORDS - 1))
_NO_EVENTS: dict[str, float] = {}  # shared, since nobody changes a reading
_NO_LOCATION = (math.nan, math.nan)
_pack_time = struct.Struct("<Q").pack
_pack_plain = struct.Struct("<4Q").pack
_pack_located = struct.Struct("<4Q2d").pack
_decode_events = msgspec.msgpack.Decoder(dict[str, int]).decode


@lru_cache(maxsize=16384)
def _text_hash(text: str) -> int:
    return party_hash(xxh3_64_digest(text.encode())) if text else 0


@cython.cfunc
def profile_inputs(record: Record, device: cython.ulonglong, sets_profile: cython.bint) -> bytes:
    if record.direction != "event":
        return payment_inputs(record, device)
    name = record.type.encode()
    name += bytes(-len(name) & 7)
    if sets_profile:
        return _pack_located(record.occurred_ms, device, 0, 0, *(record.location or _NO_LOCATION)) + name
    return _pack_time(record.occurred_ms) + name


@cython.cfunc
def payment_inputs(record: Record, device: cython.ulonglong) -> bytes:
    """Signals are worked out from these, for an event too."""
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
    return (state[at + SEEN_KEY] & DAY_MASK) << (64 - DAY_BITS) | state[at + SEEN_FIRST_MS]


@cython.final
@cython.cclass
class Profile:
    def __init__(self, stored: bytes) -> None:
        stored = stored or _HEADER
        size: cython.Py_ssize_t = WORD_BYTES * words(stored)[PROFILE_LENGTH]
        self._state = bytearray(stored[:size])
        self._events = _decode_events(stored[size:]) if len(stored) > size else {}

    @cython.cfunc
    def dump(self) -> bytes:
        return bytes(self._state) + (msgspec.msgpack.encode(self._events) if self._events else b"")

    @cython.cfunc
    def enter(self, clock_s: cython.longlong) -> cython.void:
        """Move the clock to a record's, forgetting everything if the customer was away too long."""
        last_s: cython.longlong = words(self._state)[PROFILE_CLOCK]
        if last_s and clock_s - last_s > LIFE_S:
            self._state = bytearray(_HEADER)
            self._events = {}
        words(self._state)[PROFILE_CLOCK] = max(last_s, clock_s)

    @cython.cfunc
    def note(self, rows: bytes, at: cython.Py_ssize_t) -> cython.void:
        row: cython.p_ulonglong = words(rows)
        time_ms: cython.ulonglong = row[at + INPUT_TIME_MS]
        traits: cython.ulonglong = row[at + TAIL_ROW + ROW_TRAITS]
        stop: cython.Py_ssize_t = at + length_before_turn(row, at)
        if traits & DIRECTION_MASK == EVENT:
            name_at: cython.Py_ssize_t = at + INPUT_EVENT_TYPE
            if traits & SETS_PROFILE:
                name_at = at + INPUT_WORDS
                self._see(DEVICE, row[at + INPUT_DEVICE], time_ms)
                if not math.isnan(doubles(rows)[at + INPUT_LATITUDE]):
                    self._move(
                        time_ms, doubles(rows)[at + INPUT_LATITUDE], doubles(rows)[at + INPUT_LONGITUDE]
                    )
            name = rows[WORD_BYTES * name_at : WORD_BYTES * stop].rstrip(b"\0").decode()
            self._events[name] = max(self._events.get(name, 0), time_ms)
            if len(self._events) > MOST_EVENT_TYPES:
                del self._events[min(self._events, key=self._events.__getitem__)]
        elif not traits & STATUS_MASK:  # a failed or reversed payment makes nothing familiar
            words(self._state)[PROFILE_PAYMENT] = max(words(self._state)[PROFILE_PAYMENT], time_ms + 1)
            self._see(DEVICE, row[at + INPUT_DEVICE], time_ms)
            self._see(COUNTRY, row[at + INPUT_COUNTRY], time_ms)
            self._see(NETWORK, row[at + INPUT_NETWORK], time_ms)
            self._see(COUNTERPARTY, party_of(row, at + TAIL_ROW), time_ms)
            if stop > at + INPUT_LATITUDE:
                self._move(time_ms, doubles(rows)[at + INPUT_LATITUDE], doubles(rows)[at + INPUT_LONGITUDE])

    @cython.cfunc
    def signals(self, row: bytes, already_noted: cython.bint) -> object:
        word: cython.p_ulonglong = words(row)
        time_ms: cython.longlong = word[INPUT_TIME_MS]
        device: cython.double = self._hours_known(DEVICE, word[INPUT_DEVICE], time_ms, already_noted)
        country: cython.double = self._hours_known(COUNTRY, word[INPUT_COUNTRY], time_ms, already_noted)
        network: cython.double = self._hours_known(NETWORK, word[INPUT_NETWORK], time_ms, already_noted)
        other: cython.double = self._hours_known(
            COUNTERPARTY, party_of(word, TAIL_ROW), time_ms, already_noted
        )
        last_payment: cython.longlong = words(self._state)[PROFILE_PAYMENT]
        signals = Signals(
            device < 0, max(device, 0.0), other < 0, max(other, 0.0),
            country < 0, max(country, 0.0), network < 0, max(network, 0.0), 0.0, 0.0, 0.0,
            last_payment > 0, _hours(time_ms, last_payment - 1) if last_payment else 0.0,
            self._hours_since_events(time_ms),
        )  # fmt: skip
        if length_before_turn(word, 0) > INPUT_LATITUDE:
            self._travel(
                signals, time_ms, doubles(row)[INPUT_LATITUDE], doubles(row)[INPUT_LONGITUDE], already_noted
            )
        return signals

    @cython.cfunc
    def _hours_since_events(self, time_ms: cython.longlong) -> object:
        if not self._events:
            return _NO_EVENTS
        return {name: _hours(time_ms, then) for name, then in self._events.items()}

    @cython.cfunc
    @cython.exceptval(check=False)
    def _find(self, key: cython.ulonglong) -> cython.Py_ssize_t:
        state: cython.p_ulonglong = words(self._state)
        at: cython.Py_ssize_t
        for at in range(PROFILE_WORDS, len(self._state) // WORD_BYTES, SEEN_WORDS):
            if state[at + SEEN_KEY] >> DAY_BITS == key:
                return at
        return 0

    @cython.cfunc
    def _see(
        self, sort: cython.ulonglong, digest: cython.ulonglong, time_ms: cython.ulonglong
    ) -> cython.void:
        if not digest:
            return
        key: cython.ulonglong = sort << PARTY_BITS | digest
        day: cython.ulonglong = time_ms // 86400000
        state: cython.p_ulonglong = words(self._state)
        at: cython.Py_ssize_t = self._find(key)
        if at:
            state[at + SEEN_KEY] = max(state[at + SEEN_KEY], key << DAY_BITS | day)
            state[at + SEEN_FIRST_MS] = min(state[at + SEEN_FIRST_MS], time_ms)
            return
        kept: cython.Py_ssize_t = 0
        each: cython.Py_ssize_t
        for each in range(PROFILE_WORDS, len(self._state) // WORD_BYTES, SEEN_WORDS):
            if state[each + SEEN_KEY] >> (PARTY_BITS + DAY_BITS) == sort:
                kept += 1
                if not at or _staleness_rank(state, each) < _staleness_rank(state, at):
                    at = each
        if kept < MOST_KEPT[sort]:
            at = len(self._state) // WORD_BYTES
            self._state = self._state + bytes(WORD_BYTES * SEEN_WORDS)
            state = words(self._state)
            state[PROFILE_LENGTH] = at + SEEN_WORDS
        state[at + SEEN_KEY] = key << DAY_BITS | day
        state[at + SEEN_FIRST_MS] = time_ms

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
        at: cython.Py_ssize_t = self._find(sort << PARTY_BITS | digest)
        if not at:
            return -2.0
        first_ms: cython.longlong = words(self._state)[at + SEEN_FIRST_MS]
        return -2.0 if already_noted and first_ms == time_ms else _hours(time_ms, first_ms)

    @cython.cfunc
    def _move(
        self, time_ms: cython.longlong, latitude: cython.double, longitude: cython.double
    ) -> cython.void:
        state: cython.p_ulonglong = words(self._state)
        at: cython.Py_ssize_t = PROFILE_EARLIER_LOCATION
        each: cython.Py_ssize_t
        if time_ms + 1 >= cython.cast(cython.longlong, state[PROFILE_LOCATION]):
            at = PROFILE_LOCATION
            for each in range(PROFILE_EARLIER_LOCATION - PROFILE_LOCATION):
                state[PROFILE_EARLIER_LOCATION + each] = state[at + each]
        elif time_ms + 1 < cython.cast(cython.longlong, state[at]):
            return
        state[at] = time_ms + 1
        doubles(self._state)[at + LATITUDE] = latitude
        doubles(self._state)[at + LONGITUDE] = longitude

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
        is_own: cython.bint = again and cython.cast(cython.longlong, state[PROFILE_LOCATION]) == time_ms + 1
        at: cython.Py_ssize_t = PROFILE_EARLIER_LOCATION if is_own else PROFILE_LOCATION
        if not state[at]:
            return
        here: cython.double = latitude * RADIAN
        there: cython.double = doubles(self._state)[at + LATITUDE] * RADIAN
        north: cython.double = sin((here - there) / 2)
        east: cython.double = sin((longitude - doubles(self._state)[at + LONGITUDE]) * RADIAN / 2)
        chord: cython.double = north * north + cos(here) * cos(there) * (east * east)
        minutes: cython.double = max(0, time_ms + 1 - cython.cast(cython.longlong, state[at])) / 60000.0
        signals.km_from_last = 2 * EARTH_RADIUS_KM * asin(sqrt(min(chord, 1.0)))
        signals.minutes_since_last_location = minutes
        signals.kmh_from_last = signals.km_from_last * 60 / max(minutes, 1.0)
