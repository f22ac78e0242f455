"""A deployed rule version that this release cannot run, and what its document still tells."""

from collections.abc import Mapping
from typing import Any, get_args

import msgspec

from speculapro.rules.schema import Action, WrittenRule

_DEFAULTS = WrittenRule(id="", when="")


class Unloadable(msgspec.Struct, frozen=True, kw_only=True):
    rule: str
    version: int
    shadow: bool
    reason: str
    action: str  # empty if this release does not know it
    realtime: bool
    statuses: tuple[str, ...] | None  # None if they cannot be told
    asks_for_fall_back: bool

    @property
    def falls_back(self) -> bool:
        """An action that cannot be told may be to block."""
        return self.realtime and not self.shadow and (self.action in ("block", "") or self.asks_for_fall_back)

    @property
    def message(self) -> str:
        return f"version {self.version} will not load: {self.reason}"

    def runs_on(self, status: str) -> bool:
        return self.statuses is None or status in self.statuses


def describe(rule: str, version: int, shadow: bool, document: Mapping[str, Any], reason: str) -> Unloadable:
    """A value that makes no sense to this release is taken at its worst."""
    action = document.get("action", _DEFAULTS.action)
    try:
        statuses = msgspec.convert(document.get("statuses", _DEFAULTS.statuses), tuple[str, ...]) or None
    except msgspec.ValidationError:
        statuses = None
    return Unloadable(
        rule=rule,
        version=version,
        shadow=shadow,
        reason=reason.partition("\n")[0],
        action=action if action in get_args(Action) else "",
        realtime=document.get("realtime", action == "block") is not False,
        statuses=statuses,
        asks_for_fall_back=document.get("on_error", "skip") != "skip",
    )
