"""One finding of one rule version."""

from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec

from speculapro.records.identity import identity_of
from speculapro.records.model import Record

SEVERITIES = ("low", "medium", "high", "critical")
ALERTING_ACTIONS = frozenset({"alert", "review", "block"})

Value = int | float | list[float]  # of a feature


class Hit(msgspec.Struct, kw_only=True):
    id: UUID  # derived from the workspace, the record's identity and the rule version
    records: list[Record]  # the transactions that it is about: usually one, but it may be several or none
    occurred_at: datetime  # of the last of them, or else the time that the rule looked at
    rule: str
    version: int
    severity: str
    action: str
    score: int
    shadow: bool
    subject_type: str  # a kind of party
    subject: str  # its reference; a counterparty's fingerprint
    subject_name: str  # what people call it
    features: dict[str, Value]  # every feature that the rule declares
    inputs: dict[str, Any]  # every other value that its condition read, ready for JSON
    suppression: UUID | None = None
    keeps_say: bool = False  # its suppression holds back only the alert
    inexact: list[str] = []  # the features whose values may be off

    def __post_init__(self) -> None:
        if len(self.records) > 1:  # one found twice must not be summed twice
            self.records = list({identity_of(record): record for record in self.records}.values())

    @property
    def has_say(self) -> bool:
        """In a real-time decision."""
        return not self.shadow and (self.suppression is None or self.keeps_say)

    @property
    def raises_alert(self) -> bool:
        return self.action in ALERTING_ACTIONS and not self.shadow and self.suppression is None
