"""A deployed rule version that this release cannot run, and what its document still tells."""

from collections.abc import Mapping
from typing import Any, get_args

import msgspec

from speculapro.records.model import Record
from speculapro.rules.schema import Action, WrittenRule
from speculapro.rules.triggers import trigger_of, triggers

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
    is_scheduled: bool
    events: tuple[str, ...] = ()

    @property
    def falls_back(self) -> bool:
        """An action that cannot be told may be to block."""
        return self.realtime and not self.shadow and (self.action in ("block", "") or self.asks_for_fall_back)

    @property
    def message(self) -> str:
        return f"version {self.version} will not load: {self.reason}"

    def runs_on(self, record: Record) -> bool:
        if self.is_scheduled:
            return False
        if self.statuses is None:
            return record.direction != "event"
        return trigger_of(record) in triggers(self.statuses, self.events)


def describe(rule: str, version: int, shadow: bool, document: Mapping[str, Any], reason: str) -> Unloadable:
    """A value that makes no sense to this release is taken at its worst."""
    action = document.get("action", _DEFAULTS.action)
    try:
        statuses = msgspec.convert(document.get("statuses", _DEFAULTS.statuses), tuple[str, ...]) or None
        events = msgspec.convert(document.get("events", ()), tuple[str, ...])
    except msgspec.ValidationError:
        statuses, events = None, ()
    return Unloadable(
        rule=rule,
        version=version,
        shadow=shadow,
        reason=reason.partition("\n")[0],
        action=action if action in get_args(Action) else "",
        realtime=document.get("realtime", action == "block") is not False,
        statuses=statuses,
        is_scheduled="schedule" in document,
        asks_for_fall_back=document.get("on_error", "skip") != "skip",
        events=events,
    )
