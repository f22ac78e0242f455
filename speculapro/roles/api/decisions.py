"""Answers a request for a decision by its deadline, and remembers the answer."""

import asyncio
from collections import defaultdict
from functools import partial
from uuid import UUID

from speculapro.base.telemetry.metrics import DECISIONS
from speculapro.casework.deferred import defer_hits
from speculapro.records.hit import Hit
from speculapro.records.identity import Identity, digest_of, identity_of
from speculapro.roles.api import blocks
from speculapro.roles.api.answers import Decision
from speculapro.roles.api.backend import Backend, cause_of, unavailable
from speculapro.roles.api.batching import Batcher
from speculapro.roles.api.bodies import Submitted
from speculapro.roles.api.judging import Judge
from speculapro.roles.api.payment import Payment, Result
from speculapro.roles.api.screening import screen
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.web import waiting
from speculapro.web.problems import Refusal
from speculapro.workspace.access.keys import Caller

SQL = load_queries(__file__)
_MAX_UNSAVED = 20_000
_SAVED_AT_ONCE = 1000
# Shares of a decision's time, after which it no longer waits before the next step.
_PUBLISH_BY, _PREVIEW_BY = 0.5, 0.8
_GATHER_S, _GATHER_SHARE = 0.008, 0.04  # the longest wait for others before screening; half, before counting

_Unsaved = tuple[dict[str, object] | None, list[Hit]]  # a row for `decisions`, and hits


class Decisions:
    def __init__(self, backend: Backend) -> None:
        judge = Judge(backend).judge
        self._backend = backend
        gather_s = min(_GATHER_S, _GATHER_SHARE * backend.settings.decision_deadline_s)
        self._screening = Batcher(partial(screen, backend), gather_s)
        self._counting = Batcher(partial(judge, confirmed=True), gather_s / 2)
        self._previewing = Batcher(partial(judge, confirmed=False), 0)
        self._under_way: dict[tuple[UUID, Identity], tuple[Payment, asyncio.Future[None]]] = {}
        self._unsaved: dict[Caller, list[_Unsaved]] = defaultdict(list)

    async def decide(self, caller: Caller, sent: Submitted, deadline: float) -> Decision:
        payment = Payment(sent.record, identity_of(sent.record), digest_of(sent.record), deadline)
        key = caller.workspace_id, payment.identity
        # Until it is counted, neither server could tell that another payment has just taken this ID.
        while (earlier := self._under_way.get(key)) and earlier[0].digest != payment.digest:
            if not await waiting.is_done_by(earlier[1], self._by(payment, _PUBLISH_BY)):
                break
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._under_way.setdefault(key, (payment, done))
        try:
            return await self._decide(caller, payment, sent)
        finally:
            if self._under_way.get(key) == (payment, done):
                del self._under_way[key]
            done.set_result(None)

    async def _decide(self, caller: Caller, payment: Payment, sent: Submitted) -> Decision:
        backend, deadline = self._backend, payment.deadline
        # 1. A refused payment must not be published, but Kafka needs its share of the time too.
        screened = self._screening.submit(caller, payment)
        await _result_by(screened, self._by(payment, _PUBLISH_BY))
        # 2. Publish.
        # Again if it was never answered for good: that lifts a fall-back's block.
        is_published = not payment.is_answered and (payment.was_blocked or not payment.is_on_topic)
        delivery = backend.outbox.send([sent.message] if is_published else [])
        self._match_ahead(caller, payment)
        result = await _result_by(screened, deadline)
        # 3. While Kafka is late or failing, decide without counting: the 503 carries the decision.
        previewed: Result = None
        if result is None and await _failure_by(delivery, self._by(payment, _PREVIEW_BY)):
            previewed = await _result_by(self._previewing.submit(caller, payment), deadline)
        if failure := await _failure_by(delivery, deadline):
            backend.warn(caller, "api: Kafka did not confirm", err=failure)
            answer = self._or_fall_back(caller, payment, result or previewed)
            raise unavailable("Kafka has not confirmed the payment", answer=answer)
        # 4. Count it, now that the stream is sure to see it too.
        result = result or await _result_by(self._counting.submit(caller, payment), deadline)
        decision = self._or_fall_back(caller, payment, result)
        # 5. A blocked payment must not count against the customer's next one.
        if decision.decision == "block" and (is_published or not payment.is_answered):
            decision = await self._undo(caller, payment, sent, decision)
        # 6. Only now, so that a remembered decision never needs publishing again.
        self._remember(caller, payment, decision)
        backend.metrics.add(DECISIONS, 1, caller.workspace_name, decision.decision)
        return decision

    def _match_ahead(self, caller: Caller, payment: Payment) -> None:
        """While Kafka takes the payment. A list remembers its answers, so the rules need not wait."""
        other, prepared = payment.record.counterparty, self._backend.workspaces.at_hand(caller)
        if prepared and other and other.name:
            for each in prepared.evaluator.realtime_payee_lists:
                each.best("", other.name, "")

    async def _undo(self, caller: Caller, payment: Payment, sent: Submitted, decision: Decision) -> Decision:
        if decision.degraded and payment.record.status == "pending":
            return decision  # a retry may allow it, and only `completed` could then bring it back
        backend, deadline = self._backend, payment.deadline
        telling = waiting.start(
            blocks.undo(backend, caller, payment, sent.message), deadline + blocks.LIMIT_S
        )
        if (await waiting.is_done_by(telling, deadline) and telling.result()) or decision.degraded:
            return decision
        backend.note_degraded(caller, "deadline", "a block is not undone yet")
        return decision.at_least("block", "deadline")

    async def save(self) -> None:
        """Store the latest answers. Until then, a retry is decided again on the same values from Redis."""
        failure = None
        for caller, unsaved in list(self._unsaved.items()):
            try:
                while saving := unsaved[:_SAVED_AT_ONCE]:
                    await self._save(caller, saving)
                    if unsaved and unsaved[0] is saving[0]:  # unless another call has saved them meanwhile
                        del unsaved[: len(saving)]
                    if len(saving) < _SAVED_AT_ONCE:
                        break
            except Exception as error:  # the other workspaces' may still go through
                failure = error
        if failure:
            raise failure

    async def _save(self, caller: Caller, saving: list[_Unsaved]) -> None:
        async with self._backend.session(caller) as conn:
            if hits := [hit for _, hits in saving for hit in hits]:
                await defer_hits(conn, self._backend.workspaces[caller].workspace, hits)
            if answers := [answer for answer, _ in saving if answer]:
                params = {"workspace": caller.workspace_id, "answers": as_json(answers)}
                await conn.execute(SQL["remember"], params)

    def _remember(self, caller: Caller, payment: Payment, decision: Decision) -> None:
        row = None
        if not (decision.degraded or payment.is_answered):
            external_id, direction = payment.identity
            row = dict(
                payment.digest._asdict(), external_id=external_id, direction=direction, answer=decision
            )
        if (row or payment.unsaved_hits) and len(self._unsaved[caller]) < _MAX_UNSAVED:
            self._unsaved[caller].append((row, payment.unsaved_hits))

    def _or_fall_back(self, caller: Caller, payment: Payment, result: Result) -> Decision:
        if isinstance(result, Decision):
            return result
        assert result is not None
        self._backend.note_degraded(caller, cause := cause_of(result), result)
        so_far = payment.decision or Decision(payment.record.external_id, "allow", 0, [])
        return so_far.at_least(self._backend.settings.decision_fallback, cause)

    def _by(self, payment: Payment, share: float) -> float:
        return payment.deadline - (1 - share) * self._backend.settings.decision_deadline_s


async def _result_by(step: asyncio.Future[Result], deadline: float) -> Result:
    result = step.result() if await waiting.is_done_by(step, deadline) else TimeoutError("no answer in time")
    if isinstance(result, Refusal):
        raise result
    return result


async def _failure_by(delivery: asyncio.Future[str], deadline: float) -> str:
    return delivery.result() if await waiting.is_done_by(delivery, deadline) else "timed out"
