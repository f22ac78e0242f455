"""Answers a request for a decision by its deadline, publishes the payment, and remembers the answer."""

from collections import defaultdict

import msgspec

from speculapro.api import waiting
from speculapro.api.answers import Decision, Refusal
from speculapro.api.backend import Backend, cause_of, unavailable
from speculapro.api.bodies import Checked
from speculapro.api.judging import Judge, Payment
from speculapro.db.sql import as_json, load_queries
from speculapro.db.stored import content_digest
from speculapro.telemetry.metrics import DECISIONS
from speculapro.workspaces.keys import Caller

SQL = load_queries(__file__)
_MAX_UNSAVED = 20_000


class _Answer(msgspec.Struct):
    external_id: str
    direction: str
    content: int
    answer: Decision


class Decisions:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._judge = Judge(backend)
        self._unsaved: dict[Caller, list[_Answer]] = defaultdict(list)

    async def decide(self, caller: Caller, sent: Checked, deadline: float) -> Decision:
        backend, payment = self._backend, Payment(sent.record, deadline)
        self._judge.submit(caller, payment)
        # A refused payment must not be published, but Kafka needs its share of the time too.
        if await waiting.is_done_by(payment.verdict, (waiting.now() + deadline) / 2):
            _raise_if_refused(payment)
        is_on_topic = payment.past.content is not None
        delivery = backend.outbox.send([] if is_on_topic else [sent.message])
        await waiting.is_done_by(payment.verdict, deadline)
        decision = self._or_fall_back(caller, payment)
        if failure := delivery.result() if await waiting.is_done_by(delivery, deadline) else "timed out":
            backend.warn(caller, "api: Kafka did not confirm", err=failure)
            raise unavailable("Kafka has not confirmed the payment", answer=decision)
        # Only now, so that a remembered decision never needs publishing again.
        if (
            not decision.degraded
            and payment.past.answer is None
            and len(self._unsaved[caller]) < _MAX_UNSAVED
        ):
            self._unsaved[caller].append(_Answer(*payment.identity, content_digest(sent.record), decision))
        backend.metrics.add(DECISIONS, 1, caller.workspace_name, decision.decision)
        return decision

    async def save(self) -> None:
        """Store the latest answers. Until then, a retry is decided again on the same values from Redis."""
        for caller, unsaved in list(self._unsaved.items()):
            if saving := unsaved[:]:
                params = {"workspace": caller.workspace_id, "answers": as_json(saving)}
                async with self._backend.session(caller) as conn:
                    await conn.execute(SQL["remember"], params)
                if unsaved and unsaved[0] is saving[0]:  # unless another call has saved them meanwhile
                    del unsaved[: len(saving)]

    def _or_fall_back(self, caller: Caller, payment: Payment) -> Decision:
        _raise_if_refused(payment)
        verdict = payment.verdict.result() if payment.verdict.done() else TimeoutError("no answer in time")
        if isinstance(verdict, Decision):
            return verdict
        cause, fallback = cause_of(verdict), self._backend.settings.decision_fallback
        self._backend.note_degraded(caller, cause, verdict)
        return Decision(payment.record.external_id, fallback, 0, [], True, cause)


def _raise_if_refused(payment: Payment) -> None:
    if payment.verdict.done() and isinstance(verdict := payment.verdict.result(), Refusal):
        raise verdict
