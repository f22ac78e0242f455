"""What can go wrong with a request. The type says how to respond; each is a message, never a traceback.

A use case does not know whether a command, a route or a page called it. So its messages name its own inputs
as `Field` and other use cases as `Action`, and the caller spells those as its user would type or click them.
"""

from collections.abc import Callable, Collection, Iterable
from string import Formatter
from typing import NamedTuple


class Field(NamedTuple):
    name: str
    value: object = ""  # what was given, or an example

    def __str__(self) -> str:
        return f"{self.name} {self.value}".strip()


class Action(NamedTuple):
    name: str  # such as "rules approve"
    arguments: tuple[object, ...] = ()  # values, and fields

    def __str__(self) -> str:
        return f"`{' '.join(map(str, (self.name, *self.arguments)))}`"


Phrase = str | Field | Action
Message = tuple[Phrase, ...]


def with_fields(template: str) -> Message:
    """A fixed text in which {name} and {name:example} are fields. Never give it a user's text."""
    parts = ((text, name and Field(name, example)) for text, name, example, _ in Formatter().parse(template))
    return tuple(phrase for part in parts for phrase in part if phrase)


def spell(message: Iterable[Phrase], spelling: Callable[[Phrase], str] = str) -> str:
    return "".join(map(spelling, message))


class UserError(Exception):
    """The request failed or was refused. The message gives the place and the remedy."""

    exit_code = 1

    def __init__(self, *message: Phrase) -> None:
        super().__init__(spell(message))
        self.message: Message = message


class NotFound(UserError):
    """What the request names does not exist in this workspace."""


class Conflict(UserError):
    """The request does not fit the present state: already closed, changed since, not yet approved."""


class Stale(Conflict):
    """What the request is about has changed since the asker read it."""


class Forbidden(UserError):
    """Somebody else may do it, but not who is asking."""


class NotSignedIn(Forbidden):
    """Nothing proves who is asking."""


class Unavailable(UserError):
    """A server or a worker is down or behind. The same request may succeed later."""


class Invalid(UserError):
    """A file or a value is wrong, whatever the state."""


class UsageError(Invalid):
    """The request's own arguments make no sense."""

    exit_code = 2


class TooLarge(Invalid):
    """Past a documented limit."""


class RevisionNeeded(UsageError):
    """The request must say which version the asker read."""


class ConfigError(UsageError):
    """A setting is missing or wrong."""


def require_one_of(choices: Collection[object], **given: object) -> None:
    for name, value in given.items():
        if value not in choices:
            raise UsageError(Field(name, repr(value)), f": give one of {', '.join(map(str, choices))}")


def require_filter_in(choices: Collection[object], **given: object) -> None:
    """A misspelt filter would otherwise look like an empty listing."""
    require_one_of(choices, **{name: value for name, value in given.items() if value is not None})
