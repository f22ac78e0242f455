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
def prefix_of(data: Any, size: cython.Py_ssize_t) -> bytes:
    """A copy of the first `size` bytes, without Python's slicing."""
    if cython.compiled:
        return cython.cast(cython.p_char, data)[:size]
    else:
        return bytes(data[:size])


def _whole_words(data: Any) -> memoryview:
    return memoryview(data)[: len(data) & ~7]
