"""Reads payments' features and runs the real-time rules."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from speculapro.base.telemetry.metrics import RULE_ERRORS
from speculapro.casework.deferred import defer_hits
from speculapro.engine.evaluator import Evaluator, Outcome
from speculapro.engine.pipeline import Facts, Sources, evaluate
from speculapro.engine.prepared import Prepared
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.records.model import Record
from speculapro.records.party import Parties
from speculapro.roles.api.answers import decision_from
from speculapro.roles.api.backend import Backend
from speculapro.roles.api.batching import Pending
from speculapro.roles.api.payment import Payment, conflict, duplicate
from speculapro.web import waiting
from speculapro.workspace.access.keys import Caller

_TURN_S = 0.01  # after which one workspace's rules leave the event loop to the others for as long


class Judge:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._next_turn: dict[UUID, float] = {}

    async def judge(self, caller: Caller, batch: Pending, *, confirmed: bool) -> None:
        """Only payments that Kafka has confirmed leave anything behind: their counts, and their hits."""

        async def decide(prepared: Prepared) -> None:
            judging = _Judging(
                self._backend, self._next_turn, caller, prepared, batch, list(batch), confirmed
            )
            finish = await evaluate(prepared.evaluator, [each.record for each in judging.payments], judging)
            await finish()

        await self._backend.with_setup(caller, decide)


@dataclass
class _Judging(Sources):
    backend: Backend
    next_turn: dict[UUID, float]
    caller: Caller
    prepared: Prepared
    batch: Pending
    payments: list[Payment]
    confirmed: bool

    async def look_up_parties(self, records: Sequence[Record]) -> Parties:
        """Usually the screening has asked for them already."""
        kinds = self.prepared.evaluator.realtime_party_kinds
        if any(each.party_kinds != kinds for each in self.payments):  # the rules have just changed
            return await self.backend.look_up(self.caller, self.prepared, records)
        found = [await asked for asked in dict.fromkeys(each.parties for each in self.payments) if asked]
        return {kind: {ref: party for each in found for ref, party in each[kind].items()} for kind in kinds}

    async def add_to_tallies(self, plan: Plan, records: Sequence[Record]) -> None:
        self._readings, self._is_intact = await self.backend.read(
            self.caller, records, self.prepared, count=self.confirmed
        )

    async def read_tallies(self) -> list[Reading | None]:
        return self._readings

    async def run_rules(self, evaluator: Evaluator, facts: Facts) -> Outcome:
        """Answers each payment as soon as its rules have run."""
        batch, workspace = self.batch, self.prepared.workspace
        due: deque[tuple[Payment, Reading]] = deque()
        for payment, reading in zip(self.payments, facts.readings, strict=True):
            if reading is None:  # another worker or the stream has taken its ID since the screening
                [differs] = await self.backend.store.conflicts(workspace, [payment.record])
                batch.settle(payment, conflict() if differs else duplicate())
            else:
                due.append((payment, reading))
                payment.counted_with = self.prepared if self.confirmed else None
        whole = Outcome([], [])
        while due:
            while (pause_s := self.next_turn.get(workspace.id, 0.0) - time.monotonic()) > 0:
                await asyncio.sleep(pause_s)
            started, alerting = time.monotonic(), []
            while due and time.monotonic() < started + _TURN_S:
                payment, reading = due.popleft()
                if payment.deadline <= waiting.now():
                    continue
                outcome = evaluator.evaluate([payment.record], [reading], facts.parties, realtime_only=True)
                whole.extend(outcome)
                self._decide(payment, outcome)
                if self.confirmed and any(hit.raises_alert for hit in outcome.hits):
                    alerting.append(payment)
                else:
                    batch.settle(payment, payment.decision)
            if (busy_s := time.monotonic() - started) >= _TURN_S:
                self.next_turn[workspace.id] = time.monotonic() + busy_s
            if alerting:
                await self._keep_hits(alerting)
        return whole

    def _decide(self, payment: Payment, outcome: Outcome) -> None:
        backend, caller, name = self.backend, self.caller, self.caller.workspace_name
        decision = payment.decision = decision_from(payment.record.external_id, outcome)
        payment.unsaved_hits = outcome.hits
        for error in outcome.errors:
            backend.metrics.add(RULE_ERRORS, error.count, name, error.rule)
            backend.warn(caller, "api: rule error", error.rule, rule=error.rule, err=error.message)
        if not self._is_intact:
            decision.degraded, decision.degraded_reason = True, "tallies_lost"
            remedy = f"Redis was emptied; run `speculapro rebuild -w {name}`"
            backend.note_degraded(caller, "tallies_lost", remedy)
        if failed := next((error for error in outcome.errors if error.falls_back), None):
            payment.decision = decision.at_least(backend.settings.decision_fallback, "rule_error")
            backend.note_degraded(caller, "rule_error", f"{failed.rule}: {failed.message}")

    async def _keep_hits(self, payments: list[Payment]) -> None:
        """Before the answer: the rule may be gone by the time that the stream reads the payment."""
        hits = [hit for each in payments for hit in each.unsaved_hits]
        async with self.backend.session(self.caller) as conn:
            await defer_hits(conn, self.prepared.workspace, hits)
        for payment in payments:
            payment.unsaved_hits = []
            self.batch.settle(payment, payment.decision)
