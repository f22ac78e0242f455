"""Static types. `dyn` stands for a value whose type is known only when the condition runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce


@dataclass(frozen=True)
class Type:
    kind: str
    parameters: tuple["Type", ...] = ()  # a list's element; a map's key and value

    def __str__(self) -> str:
        return f"{self.kind}({', '.join(map(str, self.parameters))})" if self.parameters else self.kind


BOOL = Type("bool")
INT = Type("int")
UINT = Type("uint")
DOUBLE = Type("double")
STRING = Type("string")
BYTES = Type("bytes")
TIMESTAMP = Type("timestamp")
DURATION = Type("duration")
NULL = Type("null_type")
TYPE = Type("type")
DYN = Type("dyn")
NUMBERS = (INT, UINT, DOUBLE)


def list_of(element: Type) -> Type:
    return Type("list", (element,))


def map_of(key: Type, value: Type) -> Type:
    return Type("map", (key, value))


def join(types: Iterable[Type]) -> Type:
    """The narrowest type that covers them all."""
    listed = list(types)
    return reduce(_join_two, listed) if listed else DYN


def _join_two(left: Type, right: Type) -> Type:
    if left.kind != right.kind:
        return DYN
    return Type(left.kind, tuple(map(_join_two, left.parameters, right.parameters)))


def can_equal(left: Type, right: Type) -> bool:
    """Whether `==` between the two could ever be true."""
    if DYN in (left, right) or (left in NUMBERS and right in NUMBERS):
        return True
    return left.kind == right.kind and all(map(can_equal, left.parameters, right.parameters))
