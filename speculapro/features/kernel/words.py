"""Bytes seen as 64-bit numbers: C pointers when compiled, memoryviews otherwise.

A view is valid only while its bytes are alive and unresized, and compiled code does not check indexes.
"""

from typing import Any

import cython

COMPILED: bool = cython.compiled


@cython.cfunc
@cython.exceptval(check=False)
def words(data: Any) -> cython.p_ulonglong:
    if cython.compiled:
        return cython.cast(cython.p_ulonglong, cython.cast(cython.p_char, data))
    else:
        return _whole_words(data).cast("Q")


@cython.cfunc
@cython.exceptval(check=False)
def doubles(data: Any) -> cython.p_double:
    if cython.compiled:
        return cython.cast(cython.p_double, cython.cast(cython.p_char, data))
    else:
        return _whole_words(data).cast("d")


@cython.cfunc
@cython.exceptval(check=False)
def octets(data: Any) -> cython.p_uchar:
    if cython.compiled:
        return cython.cast(cython.p_uchar, cython.cast(cython.p_char, data))
    else:
        return memoryview(data)


@cython.cfunc
@cython.exceptval(check=False)
def copy_words(
    source: cython.p_ulonglong,
    at: cython.Py_ssize_t,
    target: cython.p_ulonglong,
    to: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
) -> cython.void:
    each: cython.Py_ssize_t
    for each in range(count):
        target[to + each] = source[at + each]


@cython.cfunc
def bytes_of(word: cython.p_ulonglong, start: cython.Py_ssize_t, stop: cython.Py_ssize_t) -> bytes:
    """A copy of these words, without Python's slicing."""
    if cython.compiled:
        return cython.cast(cython.p_char, word)[8 * start : 8 * stop]
    else:
        return bytes(word[start:stop])


def _whole_words(data: Any) -> memoryview:
    return memoryview(data)[: len(data) & ~7]
