"""How new hits change a subject's alert and case. No I/O."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from uuid import UUID

import msgspec

from speculapro.records.hit import SEVERITIES, Hit
from speculapro.records.identity import Identity, identity_of


class RuleHits(msgspec.Struct, frozen=True):
    """One rule version's part in an alert."""

    rule: str
    version: int
    hits: int
    newest: UUID


class OpenAlert(msgspec.Struct, frozen=True):
    """The part of an alert that hits change. The defaults are an alert without hits."""

    id: UUID
    severity: str = SEVERITIES[0]
    hit_count: int = 0
    exposure_minor: int = 0
    rules: tuple[str, ...] = ()
    rule_hits: tuple[RuleHits, ...] = ()  # in the order that they first hit


class OpenCase(msgspec.Struct, frozen=True):
    id: UUID
    priority: str
    sla_due_at: datetime
    assignee: str | None = None


def highest(severities: Iterable[str]) -> str:
    return max(severities, key=SEVERITIES.index)


class Exposure:
    """The payments in an alert. Each is there once, at the largest amount that it has had in a hit."""

    def __init__(self, wallets: bool, held: Iterable[tuple[Identity, int]] = ()) -> None:
        self._wallets = wallets  # a wallet's alert may hold both records of one transfer
        self._minor: dict[Identity, int] = {}
        for identity, amount_minor in held:
            self.add(identity, amount_minor)

    def add(self, identity: Identity, amount_minor: int) -> int:
        """Returns by how much it has grown."""
        key = min(same_payment(identity, self._wallets))
        added_minor = max(0, amount_minor - self._minor.get(key, 0))
        self._minor[key] = self._minor.get(key, 0) + added_minor
        return added_minor


def same_payment(identity: Identity, wallets: bool) -> list[Identity]:
    external_id, direction = identity
    is_transfer = wallets and direction in ("in", "out")
    return [(external_id, "in"), (external_id, "out")] if is_transfer else [identity]


def extend(alert: OpenAlert, hits: Sequence[Hit], exposure: Exposure) -> OpenAlert:
    """Adds the hits' payments to `exposure`."""
    added_minor = sum(
        exposure.add(identity_of(each), each.amount_minor) for hit in hits for each in hit.records
    )
    parts = {(each.rule, each.version): each for each in alert.rule_hits}
    for hit in hits:
        before = parts.get(key := (hit.rule, hit.version))
        parts[key] = RuleHits(*key, before.hits + 1 if before else 1, hit.id)
    return OpenAlert(
        id=alert.id,
        severity=highest({alert.severity, *(hit.severity for hit in hits)}),
        hit_count=alert.hit_count + len(hits),
        exposure_minor=alert.exposure_minor + added_minor,
        rules=tuple(sorted({*alert.rules, *(hit.rule for hit in hits)})),
        rule_hits=tuple(parts.values()),
    )


def escalate(case: OpenCase, hits: Sequence[Hit], sla_hours: dict[str, int], now: datetime) -> OpenCase:
    """More severe hits raise the priority, and may bring the deadline forward but never back."""
    priority = highest({case.priority, *(hit.severity for hit in hits)})
    if priority == case.priority:
        return case
    due_at = min(case.sla_due_at, now + timedelta(hours=sla_hours[priority]))
    return OpenCase(case.id, priority, due_at, case.assignee)
