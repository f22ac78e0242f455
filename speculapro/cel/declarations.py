"""The names that a condition may read, and where each one's value comes from.

A `source` is a Python expression written by us, never by a rule's author. It is inlined in the
compiled function, where it can use the arguments and the helpers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from speculapro.cel.types import Type


@dataclass(frozen=True)
class Variable:
    type: Type
    source: str
    # What a string can hold, so that a comparison that could never be true is refused.
    choices: tuple[str, ...] = ()
    case: Literal["", "lower", "upper"] = ""


@dataclass(frozen=True)
class Constant:
    value: object  # a scalar, list or map, as YAML gives it


@dataclass(frozen=True)
class NamedLists:
    """Any field is a list of strings. `source` gives a mapping from names to sets."""

    source: str


@dataclass(frozen=True)
class Object:
    fields: Mapping[str, "Declaration"]
    remedy: str = ""  # for a field that is not there


Declaration: TypeAlias = Variable | Constant | NamedLists | Object


@dataclass(frozen=True)
class Declarations:
    arguments: tuple[str, ...]  # of the compiled function
    names: Mapping[str, Declaration]
    helpers: Mapping[str, object] = field(default_factory=dict)  # "_" starts the compiler's own names
    # For screen(): gives the score and the match, from `name`, `listed`, `born` and the name's `reads`.
    screening: str = ""
