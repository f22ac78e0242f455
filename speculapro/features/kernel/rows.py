"""Packs and unpacks one record's row. layout.py has the format."""

import struct
from functools import lru_cache

import cython
from xxhash import xxh3_64_intdigest

from speculapro.records.model import DIRECTIONS

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import (
        AMOUNT_BITS,
        CHANNEL_SHIFT,
        HALF,
        HAS_TURN,
        INDEX_START,
        INDEX_WORDS,
        LABEL_BITS,
        LEASE_MASK,
        LEASE_SHIFT,
        LENGTH_MASK,
        PARTY_BITS,
        ROW_AMOUNT,
        ROW_TRAITS,
        ROW_WHEN,
        ROW_WORDS,
        STATUS_SHIFT,
        TABLE_AMOUNT,
        TABLE_NEWEST,
        TABLE_PARTY,
        TABLE_TIME,
        TABLE_TRAITS,
        TABLE_WORDS,
        TAIL_MARKER,
        TAIL_ROW,
        TAIL_STAMP,
        TAIL_WORDS,
        TURN_WORDS,
        TYPE_SHIFT,
        WORD_BYTES,
    )
    from speculapro.features.kernel.words import copy_words, words

STATUS_CODES = {"": 0, "completed": 0, "pending": 0, "failed": 1, "reversal": 2}

pack_turn = struct.Struct("<3Q").pack

# Declared, because Cython does arithmetic on literals this large with Python's integers.
_LOW_32 = cython.declare(cython.ulonglong, 0xFFFFFFFF)
_LOW_50 = cython.declare(cython.ulonglong, 0x3FFFFFFFFFFFF)


@lru_cache(maxsize=4096)
def label_hash(label: str) -> int:
    return xxh3_64_intdigest(label.encode()) >> (64 - LABEL_BITS)


@lru_cache(maxsize=4096)
def traits_of(direction: str, status: str, type: str, channel: str) -> int:
    code = 0 if direction == "event" else STATUS_CODES[status]
    labels = label_hash(type) << TYPE_SHIFT | label_hash(channel) << CHANNEL_SHIFT
    return DIRECTIONS.index(direction) | code << STATUS_SHIFT | labels


@cython.cfunc
def party_hash(digest: bytes) -> cython.ulonglong:
    """Never 0, which stands for no party."""
    return (words(digest)[0] >> (64 - PARTY_BITS)) or 1


@cython.cfunc
@cython.exceptval(check=False)
def write_row(
    rows: cython.p_ulonglong,
    at: cython.Py_ssize_t,
    traits: cython.ulonglong,
    time_s: cython.ulonglong,
    party: cython.ulonglong,
    amount: cython.ulonglong,
) -> cython.void:
    rows[at + ROW_TRAITS] = traits
    rows[at + ROW_WHEN] = time_s << HALF | party & _LOW_32
    rows[at + ROW_AMOUNT] = party >> HALF << AMOUNT_BITS | amount


@cython.cfunc
def write_tail_row(
    tail: cython.p_ulonglong,
    at: cython.Py_ssize_t,
    marker: cython.ulonglong,
    lease: cython.ulonglong,
    clock_s: cython.ulonglong,
    traits: cython.ulonglong,
    time_s: cython.ulonglong,
    party: cython.ulonglong,
    amount: cython.ulonglong,
    inputs: bytes,
    turn: bytes,
) -> cython.Py_ssize_t:
    """Returns where it ends."""
    turn_at: cython.Py_ssize_t = TAIL_WORDS + len(inputs) // WORD_BYTES
    length: cython.ulonglong = turn_at + len(turn) // WORD_BYTES
    if length > LENGTH_MASK or time_s >> HALF or amount >> AMOUNT_BITS:
        raise ValueError("a record is outside the limits that decoding enforces")
    tail[at + TAIL_MARKER] = marker
    tail[at + TAIL_STAMP] = (
        clock_s << HALF | (lease & LEASE_MASK) << LEASE_SHIFT | (HAS_TURN if turn else 0) | length
    )
    write_row(tail, at + TAIL_ROW, traits, time_s, party, amount)
    if inputs:
        copy_words(words(inputs), 0, tail, at + TAIL_WORDS, turn_at - TAIL_WORDS)
    if turn:
        copy_words(words(turn), 0, tail, at + turn_at, TURN_WORDS)
    return at + length


@cython.cfunc
@cython.exceptval(check=False)
def has_turn(tail: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.bint:
    return tail[at + TAIL_STAMP] & HAS_TURN != 0


@cython.cfunc
@cython.exceptval(check=False)
def length_before_turn(tail: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
    return (tail[at + TAIL_STAMP] & LENGTH_MASK) - (TURN_WORDS if has_turn(tail, at) else 0)


@cython.cfunc
@cython.exceptval(check=False)
def clock_at(tail: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.longlong:
    return tail[at + TAIL_STAMP] >> HALF


@cython.cfunc
@cython.exceptval(check=False)
def lease_at(tail: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.longlong:
    return tail[at + TAIL_STAMP] >> LEASE_SHIFT & LEASE_MASK


@cython.cfunc
@cython.exceptval(check=False)
def age_s_at(tail: cython.p_ulonglong, at: cython.Py_ssize_t, lease: cython.ulonglong) -> cython.longlong:
    """How much older than `lease` the row's own is; 0 if it is newer."""
    age: cython.longlong = (lease - (tail[at + TAIL_STAMP] >> LEASE_SHIFT)) & LEASE_MASK
    return age if age < LEASE_MASK - 0xFFFF else 0  # past that, it has wrapped round


@cython.cfunc
@cython.exceptval(check=False)
def time_of(rows: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.longlong:
    return rows[at + ROW_WHEN] >> HALF


@cython.cfunc
@cython.exceptval(check=False)
def party_of(rows: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.ulonglong:
    return rows[at + ROW_AMOUNT] >> AMOUNT_BITS << HALF | rows[at + ROW_WHEN] & _LOW_32


@cython.cfunc
@cython.exceptval(check=False)
def amount_of(rows: cython.p_ulonglong, at: cython.Py_ssize_t) -> cython.longlong:
    return rows[at + ROW_AMOUNT] & _LOW_50


@cython.cfunc
@cython.exceptval(check=False)
def unpack(
    rows: cython.p_ulonglong,
    at: cython.Py_ssize_t,
    table: cython.p_ulonglong,
    first: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
) -> cython.void:
    """Spread consecutive rows, from `at` on, over these rows of the table."""
    newest_s: cython.longlong = table[TABLE_WORDS * (first - 1) + TABLE_NEWEST] if first else 0
    to: cython.Py_ssize_t
    for to in range(TABLE_WORDS * first, TABLE_WORDS * stop, TABLE_WORDS):
        time_s: cython.longlong = time_of(rows, at)
        newest_s = max(newest_s, time_s)
        table[to + TABLE_TIME] = time_s
        table[to + TABLE_TRAITS] = rows[at + ROW_TRAITS]
        table[to + TABLE_AMOUNT] = amount_of(rows, at)
        table[to + TABLE_PARTY] = party_of(rows, at)
        table[to + TABLE_NEWEST] = newest_s
        at += ROW_WORDS


@cython.cfunc
@cython.exceptval(check=False)
def unpack_tail(
    tail: cython.p_ulonglong,
    index: cython.p_ulonglong,
    count: cython.Py_ssize_t,
    table: cython.p_ulonglong,
    first: cython.Py_ssize_t,
) -> cython.void:
    """In the order of its index."""
    each: cython.Py_ssize_t
    for each in range(count):
        unpack(
            tail, index[INDEX_WORDS * each + INDEX_START] + TAIL_ROW, table, first + each, first + each + 1
        )
