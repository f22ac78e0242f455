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
    "loop",  # args[0].name(value, *args[1:]), where value is the variable's name
    "read",  # after checking: the path `name`, whose value is a Variable
    "named_list",  # after checking: the path `name`, whose value is a NamedLists
]
LOOP_BODIES = {"all": (1,), "exists": (1,), "exists_one": (1,), "filter": (1,), "map": (1, 2)}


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

    def is_call(self, *names: str) -> bool:
        return self.kind == "call" and self.name in names
