"""A condition as a tree, before and after type checking."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from speculapro.cel.types import DYN, Type

Kind: TypeAlias = Literal[
    "literal",  # value; name is its path if it came from a parameter
    "name",  # name; after checking, only a loop's variable
    "select",  # args[0].name
    "has",  # has(args[0].name)
    "call",  # name(*args), or the operator `name`
    "method",  # args[0].name(*args[1:])
    "list",  # [*args]
    "map",  # args are keys and values in turn
    "loop",  # args[0].name(*value, *args[1:]), where value has the names of its one or two variables
    "read",  # after checking: the path `name`, whose value is a Variable
    "named_list",  # after checking: the path `name`, whose value is a NamedLists
    "screen",  # after checking: screen(*args), or with another `name` its match; value is the source
]
# For each number of variables that a loop can name, how many expressions can follow them.
LOOP_BODIES: dict[str, dict[int, tuple[int, ...]]] = {
    **{name: {1: (1,), 2: (1,)} for name in ("all", "exists", "exists_one", "existsOne")},
    "filter": {1: (1,)},
    "map": {1: (1, 2)},
    **{name: {2: (1, 2)} for name in ("transformList", "transformMap", "transformMapEntry")},
}
TRANSFORMS = ("map", "transformList", "transformMap", "transformMapEntry")  # their last body is no test


@dataclass(frozen=True)
class Node:
    kind: Kind
    offset: int  # in the text, for the caret
    name: str = ""
    args: tuple["Node", ...] = ()
    value: Any = None
    type: Type = DYN

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def is_constant(self) -> bool:
        return not any(part.kind in ("read", "named_list", "screen", "name") for part in self.walk())

    def is_call(self, *names: str) -> bool:
        return self.kind == "call" and self.name in names
