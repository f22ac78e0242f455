"""The stored form of one record in one journal.

A base row is three little-endian 64-bit words:
    kind     direction (2 bits), status (2), local hour (5), spare (1), type hash (27), channel hash (27)
    when     the other party's low 32 bits, then the time in seconds (32)
    amount   minor units (50), then the other party's high 14 bits

A tail row puts two words before those, and may carry a profile's inputs after them:
    marker   tells this record in this journal from any other
    stamp    length in words (7), has a turn (1), the writer's lease (24), how far it moves the clock (32)

A row that was appended from a backlog ends with its turn, which is three times in ms:
    place    where it belongs in the order of reading
    arrived  when its record reached Kafka
    open     until when a record that reaches Kafka may still be placed before it
"""

import struct
from functools import lru_cache

import cython
from xxhash import xxh3_64_intdigest

from speculapro.features.keys import LEASE_S
from speculapro.records.model import DIRECTIONS

if not cython.compiled:  # otherwise the .pxd file imports them
    from speculapro.features.kernel.words import prefix_of, words

EVENT = DIRECTIONS.index("event")
STATUS_CODES = {"": 0, "completed": 0, "pending": 0, "failed": 1, "reversal": 2}

# The status of a row that only holds a record's place in a journal whose condition it does not meet.
PLACEHOLDER = 3 << 2

pack_turn = struct.Struct("<3Q").pack
TURN_WORDS = cython.declare(cython.Py_ssize_t, 3)
_LEASE_S = cython.declare(cython.ulonglong, LEASE_S)
_HAS_TURN = cython.declare(cython.ulonglong, 0x80)

# Declared, because Cython does arithmetic on literals this large with Python's integers.
_LOW_32 = cython.declare(cython.ulonglong, 0xFFFFFFFF)
_LOW_50 = cython.declare(cython.ulonglong, 0x3FFFFFFFFFFFF)


@lru_cache(maxsize=4096)
def label_hash(label: str) -> int:
    return xxh3_64_intdigest(label.encode()) >> 37


@lru_cache(maxsize=4096)
def kind_of(direction: str, status: str, type: str, channel: str) -> int:
    code = 0 if direction == "event" else STATUS_CODES[status]
    return DIRECTIONS.index(direction) | code << 2 | label_hash(type) << 10 | label_hash(channel) << 37


@cython.cfunc
def party_hash(digest: bytes) -> cython.ulonglong:
    """46 bits, never 0, which stands for no party."""
    return (words(digest)[0] >> 18) or 1


@cython.cfunc
def tail_row(
    scratch: bytearray,
    marker: cython.ulonglong,
    lease: cython.ulonglong,
    clock_s: cython.ulonglong,
    kind: cython.ulonglong,
    time_s: cython.ulonglong,
    party: cython.ulonglong,
    amount: cython.ulonglong,
    inputs: bytes,
    turn: bytes,
) -> bytes:
    extra = inputs + turn if turn else inputs
    length: cython.ulonglong = 5 + len(extra) // 8
    if length >= _HAS_TURN or time_s >> 32 or amount >> 50:
        raise ValueError("a record is outside the limits that decoding enforces")
    row: cython.p_ulonglong = words(scratch)
    row[0] = marker
    row[1] = clock_s << 32 | (lease & 0xFFFFFF) << 8 | (_HAS_TURN if turn else 0) | length
    row[2] = kind
    row[3] = time_s << 32 | party & _LOW_32
    row[4] = party >> 32 << 50 | amount
    return prefix_of(scratch, 40) + extra if extra else prefix_of(scratch, 40)


@cython.cfunc
@cython.exceptval(check=False)
def length_at(tail: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
    return tail[at + 1] & (_HAS_TURN - 1)


@cython.cfunc
@cython.exceptval(check=False)
def has_turn(tail: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.bint:
    return tail[at + 1] & _HAS_TURN != 0


@cython.cfunc
@cython.exceptval(check=False)
def length_before_turn(tail: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
    return length_at(tail, at) - (TURN_WORDS if has_turn(tail, at) else 0)


@cython.cfunc
@cython.exceptval(check=False)
def arrived_at(tail: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.ulonglong:
    return tail[at + length_before_turn(tail, at) + 1]


@cython.cfunc
@cython.exceptval(check=False)
def goes_before(tail: cython.p_ulonglong, at: cython.Py_ssize_t, other: cython.Py_ssize_t) -> cython.bint:
    """Whether a row that has a turn is read as coming before another."""
    ours: cython.Py_ssize_t = at + length_before_turn(tail, at)
    is_earlier: cython.bint
    arrived_in_time: cython.bint
    if has_turn(tail, other):
        theirs: cython.Py_ssize_t = other + length_before_turn(tail, other)
        is_earlier = tail[ours] < tail[theirs] or (tail[ours] == tail[theirs] and at < other)
        arrived_in_time = tail[ours + 1] <= tail[theirs + 2]
    else:  # a live row, whose lease shows when it was written
        is_earlier = cython.cast(cython.longlong, tail[ours] // 1000) < clock_at(tail, other)
        arrived_in_time = age_s_at(tail, other, tail[ours + 1] // 1000 + 1 + _LEASE_S) == 0
    return is_earlier and arrived_in_time


@cython.cfunc
@cython.exceptval(check=False)
def clock_at(tail: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.longlong:
    return tail[at + 1] >> 32


@cython.cfunc
@cython.exceptval(check=False)
def age_s_at(tail: cython.p_ulonglong, at: cython.Py_ssize_t, lease: cython.ulonglong) -> cython.longlong:
    """How much older than `lease` the row's own is; 0 if it is newer."""
    age: cython.longlong = (lease - (tail[at + 1] >> 8)) & 0xFFFFFF
    return age if age < 0xFF0000 else 0


@cython.cfunc
@cython.exceptval(check=False)
def time_of(rows: cython.p_ulonglong, kind_at: cython.Py_ssize_t) -> cython.longlong:
    return rows[kind_at + 1] >> 32


@cython.cfunc
@cython.exceptval(check=False)
def party_of(rows: cython.p_ulonglong, kind_at: cython.Py_ssize_t) -> cython.ulonglong:
    return rows[kind_at + 2] >> 50 << 32 | rows[kind_at + 1] & _LOW_32


@cython.cfunc
@cython.exceptval(check=False)
def amount_of(rows: cython.p_ulonglong, kind_at: cython.Py_ssize_t) -> cython.longlong:
    return rows[kind_at + 2] & _LOW_50


@cython.cfunc
@cython.exceptval(check=False)
def unpack(
    rows: cython.p_ulonglong,
    kind_at: cython.Py_ssize_t,
    table: cython.p_ulonglong,
    first: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
) -> cython.void:
    """Spread consecutive base rows over these rows of the table that tally.py reads."""
    newest_s: cython.longlong = table[5 * first - 1] if first else 0
    at: cython.Py_ssize_t
    for at in range(5 * first, 5 * stop, 5):
        time_s: cython.longlong = rows[kind_at + 1] >> 32
        newest_s = max(newest_s, time_s)
        table[at] = time_s
        table[at + 1] = rows[kind_at]
        table[at + 2] = amount_of(rows, kind_at)
        table[at + 3] = party_of(rows, kind_at)
        table[at + 4] = newest_s
        kind_at += 3
