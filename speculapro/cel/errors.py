"""A condition can be wrong when it is saved, or fail on one transaction."""

from collections.abc import Iterable
from difflib import get_close_matches

from speculapro.base.errors import Invalid

_CONTEXT_CHARS = 60


class Mistake(Exception):
    """Raised while parsing and checking; `check` adds the text and makes it a CelError."""

    def __init__(self, offset: int, reason: str) -> None:
        super().__init__(reason)
        self.offset = offset
        self.reason = reason


class CelError(Invalid):
    """A condition that cannot be saved. Prints as the reason, the line and a caret."""

    def __init__(self, text: str, offset: int, reason: str) -> None:
        line_start = text.rfind("\n", 0, offset) + 1
        self.reason = _printable(reason)
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - line_start + 1
        before, after = text[line_start:offset], text[offset:].partition("\n")[0]
        if len(before) > _CONTEXT_CHARS:
            before = "..." + before[-_CONTEXT_CHARS:]
        if len(after) > _CONTEXT_CHARS:
            after = after[:_CONTEXT_CHARS] + "..."
        super().__init__(f"{self.reason}\n    {_printable(before + after)}\n    {' ' * len(before)}^")


class EvaluationError(Exception):
    """A condition has no value for these inputs: a missing key, an overflow, too much work."""


class MissingKey(EvaluationError):
    """A map lacks the key, as when a record was sent without an attribute."""


class TooManySteps(EvaluationError):
    """The condition was cut off. Unlike a missing key, this says nothing about the transaction."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[matches[0]] if matches else None


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
