"""Packs a base's rows into a word each. Their traits and parties repeat, so each is listed only once."""

import cython

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import (
        FORM_PARTY_SHIFT,
        FORM_TIME_SHIFT,
        FORM_WIDTH_MASK,
        HALF,
        HOUR_BITS,
        HOUR_MASK,
        HOUR_SHIFT,
        ROW_TRAITS,
        ROW_WORDS,
        TABLE_AMOUNT,
        TABLE_NEWEST,
        TABLE_PARTY,
        TABLE_TIME,
        TABLE_TRAITS,
        TABLE_WORDS,
        WORD_BYTES,
    )
    from speculapro.features.kernel.rows import amount_of, party_of, time_of
    from speculapro.features.kernel.words import bytes_of, words

_ONE = cython.declare(cython.ulonglong, 1)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _bits(most: cython.ulonglong) -> cython.int:
    bits: cython.int = 0
    while most >> bits:
        bits += 1
    return bits


@cython.final
@cython.cclass
class _Listing:
    """Numbers each different word in the order of its first coming."""

    _buffer: bytearray
    _word: cython.p_ulonglong
    _slots_at: cython.Py_ssize_t
    _slots: cython.Py_ssize_t
    size: cython.Py_ssize_t

    def __init__(self, most: cython.Py_ssize_t) -> None:
        self._slots_at, self._slots, self.size = most, 2 * most + 1, 0
        self._buffer = bytearray(WORD_BYTES * (most + self._slots))
        self._word = words(self._buffer)

    @cython.cfunc
    @cython.exceptval(check=False)
    def number_of(self, value: cython.ulonglong) -> cython.ulonglong:
        slot: cython.Py_ssize_t = value % self._slots
        while self._word[self._slots_at + slot]:
            if self._word[self._word[self._slots_at + slot] - 1] == value:
                return self._word[self._slots_at + slot] - 1
            slot = slot + 1 if slot + 1 < self._slots else 0
        self._word[self.size] = value
        self.size += 1
        self._word[self._slots_at + slot] = self.size
        return self.size - 1


@cython.cfunc
def packed(rows: bytes) -> bytes:
    """Empty if that would save nothing."""
    row: cython.p_ulonglong = words(rows)
    count: cython.Py_ssize_t = len(rows) // WORD_BYTES // ROW_WORDS
    listing: _Listing = _Listing(ROW_WORDS * count)
    first_s: cython.longlong = time_of(row, 0) if count else 0
    last_s: cython.longlong = first_s
    at: cython.Py_ssize_t
    for at in range(0, ROW_WORDS * count, ROW_WORDS):
        first_s, last_s = min(first_s, time_of(row, at)), max(last_s, time_of(row, at))
        listing.number_of(row[at + ROW_TRAITS] - (row[at + ROW_TRAITS] & HOUR_MASK))
    traits_bits: cython.int = _bits(listing.size)
    for at in range(0, ROW_WORDS * count, ROW_WORDS):
        listing.number_of(party_of(row, at))
    party_bits: cython.int = _bits(listing.size)
    time_bits: cython.int = _bits(last_s - first_s)
    amount_bits: cython.int = 63 - time_bits - HOUR_BITS - traits_bits - party_bits
    if amount_bits < _bits(ROW_WORDS * count):
        return b""
    buffer = bytearray(WORD_BYTES * (1 + count))
    word: cython.p_ulonglong = words(buffer)
    word[0] = cython.cast(cython.ulonglong, first_s) << HALF | time_bits << FORM_TIME_SHIFT
    word[0] |= party_bits << FORM_PARTY_SHIFT | traits_bits
    for at in range(count):
        traits: cython.ulonglong = row[ROW_WORDS * at + ROW_TRAITS]
        amount: cython.ulonglong = amount_of(row, ROW_WORDS * at)
        whole: cython.ulonglong = listing.number_of(amount) << 1 | 1 if amount >> amount_bits else amount << 1
        whole = whole << party_bits | listing.number_of(party_of(row, ROW_WORDS * at))
        whole = whole << traits_bits | listing.number_of(traits - (traits & HOUR_MASK))
        whole = whole << HOUR_BITS | (traits & HOUR_MASK) >> HOUR_SHIFT
        word[1 + at] = whole << time_bits | (time_of(row, ROW_WORDS * at) - first_s)
    if 1 + count + listing.size >= ROW_WORDS * count:
        return b""
    return bytes_of(word, 0, 1 + count) + bytes_of(listing._word, 0, listing.size)


@cython.cfunc
@cython.exceptval(check=False)
def unpack_packed(
    base: cython.p_ulonglong,
    at: cython.Py_ssize_t,
    stop: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
    table: cython.p_ulonglong,
    from_s: cython.longlong,
) -> cython.bint:
    """Spreads them over a blank table, from the first that is not before `from_s`. False if damaged."""
    first_s: cython.longlong = base[at] >> HALF
    time_bits: cython.int = base[at] >> FORM_TIME_SHIFT & FORM_WIDTH_MASK
    party_bits: cython.int = base[at] >> FORM_PARTY_SHIFT & FORM_WIDTH_MASK
    traits_bits: cython.int = base[at] & FORM_WIDTH_MASK
    listed_at: cython.Py_ssize_t = at + 1 + count
    newest_s: cython.longlong = 0
    to: cython.Py_ssize_t = -TABLE_WORDS
    each: cython.Py_ssize_t
    for each in range(at + 1, listed_at):
        to += TABLE_WORDS
        time_s: cython.longlong = first_s + (base[each] & (_ONE << time_bits) - 1)
        newest_s = max(newest_s, time_s)
        if newest_s < from_s:
            continue
        rest: cython.ulonglong = base[each] >> time_bits
        hour: cython.ulonglong = rest << HOUR_SHIFT & HOUR_MASK
        rest >>= HOUR_BITS
        traits_at: cython.Py_ssize_t = listed_at + (rest & (_ONE << traits_bits) - 1)
        rest >>= traits_bits
        party_at: cython.Py_ssize_t = listed_at + (rest & (_ONE << party_bits) - 1)
        rest >>= party_bits
        amount_at: cython.Py_ssize_t = listed_at + (rest >> 1 if rest & 1 else 0)
        if max(traits_at, party_at, amount_at) >= stop:
            return False
        table[to + TABLE_TIME] = time_s
        table[to + TABLE_TRAITS] = base[traits_at] | hour
        table[to + TABLE_AMOUNT] = base[amount_at] if rest & 1 else rest >> 1
        table[to + TABLE_PARTY] = base[party_at]
        table[to + TABLE_NEWEST] = newest_s
    return True
