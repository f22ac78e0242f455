"""Reads payments' features and runs the real-time rules."""

import asyncio
import time
from collections import deque
from uuid import UUID

from speculapro.base.telemetry.metrics import RULE_ERRORS
from speculapro.casework.deferred import defer_hits
from speculapro.engine.setups import Prepared
from speculapro.features.readings import Reading
from speculapro.records.party import Parties
from speculapro.roles.api import waiting
from speculapro.roles.api.answers import decision_from
from speculapro.roles.api.backend import Backend
from speculapro.roles.api.batching import Pending
from speculapro.roles.api.payment import Payment, conflict, duplicate
from speculapro.workspace.access.keys import Caller

_TURN_S = 0.01  # after which one workspace's rules leave the event loop to the others for as long


class Judge:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._next_turn: dict[UUID, float] = {}

    async def judge(self, caller: Caller, batch: Pending, *, confirmed: bool) -> None:
        """Only payments that Kafka has confirmed leave anything behind: their counts, and their hits."""
        backend, payments = self._backend, list(batch)
        records = [payment.record for payment in payments]
        prepared, readings, intact = await backend.read(caller, records, count=confirmed)
        due: deque[tuple[Payment, Reading, Parties]] = deque()
        for payment, reading in zip(payments, readings, strict=True):
            if reading is None:  # another worker or the stream has taken its ID since the screening
                [differs] = await backend.store.conflicts(prepared.workspace, [payment.record])
                batch.settle(payment, conflict() if differs else duplicate())
            elif payment.parties and payment.party_kinds == prepared.evaluator.realtime_party_kinds:
                due.append((payment, reading, await payment.parties))
            else:  # the rules have just changed
                due.append((payment, reading, await backend.look_up(caller, prepared, [payment.record])))
        while due:
            while (pause_s := self._next_turn.get(caller.workspace_id, 0.0) - time.monotonic()) > 0:
                await asyncio.sleep(pause_s)
            started, alerting = time.monotonic(), []
            while due and time.monotonic() < started + _TURN_S:
                payment, reading, parties = due.popleft()
                if payment.deadline > waiting.now():
                    self._evaluate(caller, prepared, payment, reading, parties, intact)
                    if confirmed and any(hit.raises_alert for hit in payment.unsaved_hits):
                        alerting.append(payment)
                    else:
                        batch.settle(payment, payment.decision)
            if (busy_s := time.monotonic() - started) >= _TURN_S:
                self._next_turn[caller.workspace_id] = time.monotonic() + busy_s
            if alerting:
                await self._keep_hits(caller, prepared, batch, alerting)

    def _evaluate(
        self,
        caller: Caller,
        prepared: Prepared,
        payment: Payment,
        reading: Reading,
        parties: Parties,
        intact: bool,
    ) -> None:
        backend, name = self._backend, caller.workspace_name
        outcome = prepared.evaluator.evaluate([payment.record], [reading], parties, realtime_only=True)
        decision = payment.decision = decision_from(payment.record.external_id, outcome)
        payment.unsaved_hits = outcome.hits
        for error in outcome.errors:
            backend.metrics.add(RULE_ERRORS, error.count, name, error.rule)
            backend.warn(caller, "api: rule error", error.rule, rule=error.rule, err=error.message)
        if not intact:
            decision.degraded, decision.degraded_reason = True, "tallies_lost"
            remedy = f"Redis was emptied; run `speculapro rebuild -w {name}`"
            backend.note_degraded(caller, "tallies_lost", remedy)
        if failed := next((error for error in outcome.errors if error.falls_back), None):
            payment.decision = decision.at_least(backend.settings.decision_fallback, "rule_error")
            backend.note_degraded(caller, "rule_error", f"{failed.rule}: {failed.message}")

    async def _keep_hits(
        self, caller: Caller, prepared: Prepared, batch: Pending, payments: list[Payment]
    ) -> None:
        """Before the answer: the rule may be gone by the time that the stream reads the payment."""
        async with self._backend.session(caller) as conn:
            await defer_hits(
                conn, prepared.workspace, [hit for each in payments for hit in each.unsaved_hits]
            )
        for payment in payments:
            payment.unsaved_hits = []
            batch.settle(payment, payment.decision)
