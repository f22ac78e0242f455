"""A batch's values, as one double for each posting and feature. A journal writes to them in no order.

They become Python's numbers in one pass at the end, which keeps a record's together in memory.
"""

from collections.abc import Sequence
from typing import Any

import cython

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import WORD_BYTES
    from speculapro.features.kernel.words import doubles

COMPILED: bool = cython.compiled
Listed = tuple[int, int, list[float]]  # a posting's number, a column, and the value of a `recent` feature


def fill_values(readings: list[Any], zeros: list[Any], cells: Any, listed: Sequence[Listed]) -> None:
    """`readings` has one or None for each posting, and `zeros` each feature's value where nothing counts."""
    cell: cython.p_double = doubles(cells)
    width: cython.Py_ssize_t = len(zeros)
    number: cython.Py_ssize_t
    column: cython.Py_ssize_t
    if len(cells) != WORD_BYTES * width * len(readings):
        raise ValueError("the cells are of another batch")
    for number in range(len(readings)):
        if (reading := readings[number]) is None:
            continue
        values: list[Any] = zeros.copy()
        for column in range(width):
            value: cython.double = cell[width * number + column]
            if value and type(zeros[column]) is int:
                values[column] = cython.cast(cython.longlong, value)
            elif value:
                values[column] = value
        reading.values = values
        if reading.inexact:
            reading.inexact = tuple(sorted(set(reading.inexact)))
    for number, column, amounts in listed:
        readings[number].values[column] = amounts


def added_cells(shares: Sequence[bytes]) -> Any:
    """Each cell is written by one journal, and so is 0 in all the shares but one."""
    total = bytearray(shares[0])
    cell: cython.p_double = doubles(total)
    at: cython.Py_ssize_t
    for share in shares[1:]:
        other: cython.p_double = doubles(share)
        for at in range(min(len(total), len(share)) // WORD_BYTES):
            cell[at] += other[at]
    return total
