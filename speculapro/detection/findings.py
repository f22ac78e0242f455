"""What a scheduled rule found, and what makes a finding the same as an earlier one."""

from collections.abc import Container, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from xxhash import xxh3_128_digest

from speculapro.engine.hits import derived_id
from speculapro.engine.setup import Setup
from speculapro.records.hit import ALERTING_ACTIONS, Hit
from speculapro.records.model import Record
from speculapro.rules.definition import RunningRule

MAX_TRANSACTIONS = 1_000  # that a hit keeps


class Finding(msgspec.Struct, kw_only=True):
    subject_type: str
    subject: str
    subject_name: str
    records: list[Record]
    evidence: dict[str, Any]
    at: datetime
    key: str | None = None
    is_cycle: bool = False
    twins: dict[str, str] = {}  # by a record's ID, that of its transfer's other record

    @property
    def is_history(self) -> bool:
        return bool(self.records) and all(record.backfill for record in self.records)

    def marks(self, running: RunningRule, known: Container[bytes]) -> list[bytes]:
        """It is new if it has a mark that no earlier hit has: its key, a payment, or a cycle's whole.

        A transfer keeps the mark of whichever record was seen first, when the other comes later.
        """
        if not (choices := self.payment_marks(running)):
            return [_digest(self._owner(running), (self.key, None))]
        payments = [min([mark for mark in each if mark in known] or each) for each in choices]
        return [*payments, _digest(sorted(payments))] if self.is_cycle else payments

    def payment_marks(self, running: RunningRule) -> list[list[bytes]]:
        """For each payment, one for each of its IDs. Empty if the finding has a key."""
        owner, ids = self._owner(running), [each.external_id for each in self.records if self.key is None]
        return [[_digest(owner, (None, it)) for it in {each, self.twins.get(each, each)}] for each in ids]

    def _owner(self, running: RunningRule) -> tuple[object, ...]:
        """The versions that raise alerts share their marks, so that an edit brings no alert back."""
        raises_alerts = running.rule.action in ALERTING_ACTIONS and not running.shadow
        series = None if raises_alerts else (running.version, running.shadow)
        # A cycle is its payments, though a later record may show its first payer to be someone else.
        return running.rule.id, series, *(() if self.is_cycle else (self.subject_type, self.subject))


def _digest(*parts: object) -> bytes:
    return xxh3_128_digest(msgspec.msgpack.encode(parts))


class Searched(msgspec.Struct):
    """One rule's part of a run."""

    findings: list[Finding] = []  # oldest first
    cut_short: list[str] = []  # where a bound kept it from searching everything
    error: str = ""


def new_hits(
    setup: Setup, running: RunningRule, findings: Iterable[Finding], known: set[bytes]
) -> Iterator[Hit]:
    """Adds their marks to `known`."""
    rule, now = running.rule, datetime.now(UTC)
    for finding in findings:
        if known.issuperset(marks := finding.marks(running, known)):
            continue
        known.update(marks)
        party = finding.subject_name if finding.subject_type == "counterparty" else finding.subject
        yield Hit(
            id=derived_id(setup.workspace.id, b"".join(sorted(marks))),
            records=finding.records,
            occurred_at=finding.at,
            rule=rule.id,
            version=running.version,
            severity=rule.severity,
            action=rule.action,
            score=rule.score,
            shadow=running.shadow,
            subject_type=finding.subject_type,
            subject=finding.subject,
            subject_name=finding.subject_name,
            features={},
            inputs=finding.evidence,
            suppression=setup.suppressions.covering_subject(
                finding.subject_type, party, rule.id, now, setup.workspace.wallets
            ),
        )
