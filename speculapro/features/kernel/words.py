"""Bytes seen as 64-bit numbers. The compiled kernel has words.pxd in place of this file, with C's pointers.

A view is valid only while its bytes are alive and unresized, and compiled code does not check indexes.
"""

from typing import Any


def words(data: Any) -> Any:
    return _whole_words(data).cast("Q")


def doubles(data: Any) -> Any:
    return _whole_words(data).cast("d")


def octets(data: Any) -> Any:
    return memoryview(data)


def copy_words(source: Any, at: int, target: Any, to: int, count: int) -> None:
    target[to : to + count] = source[at : at + count]


def bytes_of(word: Any, start: int, stop: int) -> bytes:
    """A copy of these words."""
    return bytes(word[start:stop])


def _whole_words(data: Any) -> memoryview:
    return memoryview(data)[: len(data) & ~7]
