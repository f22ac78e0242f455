"""Every function and operator that is chosen by the types of its arguments.

The checker, the compiler and calls on `dyn` values all read this one table.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from speculapro.cel import formatting, numbers, strings, times
from speculapro.cel.errors import EvaluationError
from speculapro.cel.meter import Meter
from speculapro.cel.numbers import as_int, as_uint
from speculapro.cel.types import (
    BOOL,
    BYTES,
    DOUBLE,
    DURATION,
    DYN,
    INT,
    STRING,
    TIMESTAMP,
    UINT,
    Type,
    list_of,
)
from speculapro.cel.values import kind_of


@dataclass(frozen=True)
class Overload:
    name: str
    kinds: tuple[str, ...]  # a method's receiver comes first
    result: Type
    function: Callable[..., Any]
    inline: str = ""  # Python over `a` and `b` with the same result, unless it raises ZeroDivisionError
    is_metered: bool = False  # the function takes a Meter first


ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ASCII_UPPER = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_TO_LOWER = str.maketrans(_ASCII_UPPER, _ASCII_UPPER.lower())
_TO_UPPER = str.maketrans(_ASCII_UPPER.lower(), _ASCII_UPPER)


def _then(first: Callable[..., Any], second: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda *args: second(first(*args))


def _on_doubles(compare: Callable[[float, float], bool]) -> Callable[[float, float], bool]:
    return lambda a, b: compare(float(a), float(b))


def _decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise EvaluationError("the bytes are not UTF-8") from None


def _orderings() -> Iterator[Overload]:
    exact = [(kind, kind) for kind in ("bool", "double", "string", "bytes", "timestamp", "duration")]
    for name, compare in ORDERINGS.items():
        for kinds in (*exact, *product(("int", "uint"), repeat=2)):
            yield Overload(name, kinds, BOOL, compare, f"a {name} b")
        for whole in ("int", "uint"):
            yield Overload(name, (whole, "double"), BOOL, _on_doubles(compare), f"a * 1.0 {name} b")
            yield Overload(name, ("double", whole), BOOL, _on_doubles(compare), f"a {name} b * 1.0")


def _arithmetic() -> Iterator[Overload]:
    plain: dict[str, Callable[..., Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
    for name, function in {**plain, "/": numbers.divide, "%": numbers.remainder}.items():
        yield Overload(name, ("int", "int"), INT, _then(function, as_int))
        yield Overload(name, ("uint", "uint"), UINT, _then(function, as_uint))
    for name, on_doubles in {**plain, "/": numbers.divide_doubles}.items():
        yield Overload(name, ("double", "double"), DOUBLE, on_doubles, f"a {name} b")
    yield Overload("-", ("int",), INT, _then(operator.neg, as_int))
    yield Overload("-", ("double",), DOUBLE, operator.neg, "-a")
    yield Overload("!", ("bool",), BOOL, operator.not_, "not a")
    for joined in (STRING, BYTES, list_of(DYN)):
        yield Overload("+", (joined.kind, joined.kind), joined, operator.add, "a + b")
    for kind in ("string", "bytes", "list", "map"):
        yield Overload("size", (kind,), INT, len)


def _time_arithmetic() -> Iterator[Overload]:
    yield Overload("+", ("timestamp", "duration"), TIMESTAMP, times.shift)
    yield Overload("+", ("duration", "timestamp"), TIMESTAMP, lambda span, time: times.shift(time, span))
    yield Overload("-", ("timestamp", "duration"), TIMESTAMP, lambda time, span: times.shift(time, -span))
    yield Overload("-", ("timestamp", "timestamp"), DURATION, operator.sub, "a - b")
    yield Overload("+", ("duration", "duration"), DURATION, _then(operator.add, times.as_duration))
    yield Overload("-", ("duration", "duration"), DURATION, _then(operator.sub, times.as_duration))


def _conversions() -> Iterator[Overload]:
    sources: dict[Type, dict[str, Callable[..., Any]]] = {
        BOOL: {"string": numbers.parse_bool},
        BYTES: {"string": str.encode},
        DOUBLE: {"int": float, "uint": float, "string": numbers.parse_double},
        DURATION: {"string": times.parse_duration},
        TIMESTAMP: {"string": times.parse_timestamp, "int": times.from_epoch},
        INT: {
            "uint": _then(int, as_int),
            "double": numbers.double_to_int,
            "string": _then(numbers.parse_whole, as_int),
            "timestamp": times.to_epoch,
        },
        UINT: {
            "int": as_uint,
            "double": numbers.double_to_uint,
            "string": _then(numbers.parse_whole, as_uint),
        },
        STRING: {
            "bool": _then(str, str.lower),
            "int": str,
            "uint": str,
            "double": numbers.double_to_string,
            "bytes": _decode,
            "timestamp": times.format_timestamp,
            "duration": times.format_duration,
        },
    }
    for target, functions in sources.items():
        yield Overload(target.kind, (target.kind,), target, lambda value: value, "a")
        for kind, function in functions.items():
            yield Overload(target.kind, (kind,), target, function)


def _string_extensions() -> Iterator[Overload]:
    yield Overload("charAt", ("string", "int"), STRING, strings.char_at)
    yield Overload("reverse", ("string",), STRING, lambda text: text[::-1])
    yield Overload("format", ("string", "list"), STRING, formatting.format_values, is_metered=True)
    for number in ((), ("int",)):
        yield Overload("substring", ("string", "int", *number), STRING, strings.substring)
        yield Overload("indexOf", ("string", "string", *number), INT, strings.index_of)
        yield Overload("lastIndexOf", ("string", "string", *number), INT, strings.last_index_of)
        yield Overload(
            "split", ("string", "string", *number), list_of(STRING), strings.split, is_metered=True
        )
        yield Overload("replace", (*["string"] * 3, *number), STRING, strings.replace, is_metered=True)
    for separator in ((), ("string",)):
        yield Overload("join", ("list", *separator), STRING, strings.join, is_metered=True)


def _functions() -> Iterator[Overload]:
    yield from _conversions()
    yield Overload("strings.quote", ("string",), STRING, strings.quote, is_metered=True)


def _methods() -> Iterator[Overload]:
    yield from _string_extensions()
    yield Overload("contains", ("string", "string"), BOOL, operator.contains, "b in a")
    yield Overload("startsWith", ("string", "string"), BOOL, str.startswith, "a.startswith(b)")
    yield Overload("endsWith", ("string", "string"), BOOL, str.endswith, "a.endswith(b)")
    yield Overload("lowerAscii", ("string",), STRING, lambda text: text.translate(_TO_LOWER))
    yield Overload("upperAscii", ("string",), STRING, lambda text: text.translate(_TO_UPPER))
    yield Overload("trim", ("string",), STRING, str.strip)
    for name, part in times.TIMESTAMP_PARTS.items():
        yield Overload(name, ("timestamp",), INT, part)
        yield Overload(name, ("timestamp", "string"), INT, _then(times.in_zone, part))
    for name, span_part in times.DURATION_PARTS.items():
        yield Overload(name, ("duration",), INT, span_part)


_ALL = (*_orderings(), *_arithmetic(), *_time_arithmetic(), *_functions(), *_methods())
_BY_SIGNATURE = {(overload.name, overload.kinds): overload for overload in _ALL}
METHODS = frozenset({"size", "matches", *(overload.name for overload in _methods())})
FUNCTIONS = frozenset({"size", "matches", "dyn", "type", *(overload.name for overload in _functions())})
METERED = frozenset(overload.name for overload in _ALL if overload.is_metered)


def candidates(name: str, types: Sequence[Type] | None = None) -> list[Overload]:
    """The overloads that could apply to arguments of these types; without types, all of that name."""
    named = [overload for overload in _ALL if overload.name == name]
    if types is None:
        return named
    return [
        overload
        for overload in named
        if len(overload.kinds) == len(types)
        and all(given.kind in (kind, "dyn") for given, kind in zip(types, overload.kinds, strict=True))
    ]


def dispatch(name: str, *args: object) -> Any:
    return _chosen(name, args).function(*args)


def dispatch_metered(meter: Meter, name: str, *args: object) -> Any:
    return _chosen(name, args).function(meter, *map(meter.weigh, args))


def _chosen(name: str, args: Sequence[object]) -> Overload:
    kinds = tuple(map(kind_of, args))
    if overload := _BY_SIGNATURE.get((name, kinds)):
        return overload
    raise EvaluationError(f"{name} does not apply to {' and '.join(kinds)}")
