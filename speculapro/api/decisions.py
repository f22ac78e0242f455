"""Counts a payment, runs the real-time rules on it, and publishes it, all within the deadline."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from speculapro.api import waiting
from speculapro.api.answers import Decision, Fault, Refusal, decision_from
from speculapro.api.backend import OUTAGES, Backend, cause_of, unavailable
from speculapro.api.bodies import Checked
from speculapro.db.connect import Connection
from speculapro.db.sql import as_json, load_queries
from speculapro.db.stored import content_digest
from speculapro.features.store import LEASE_S
from speculapro.kafka.producer import DeliveryFailed
from speculapro.stream.setups import Prepared
from speculapro.telemetry.metrics import DECISIONS, RULE_ERRORS
from speculapro.workspaces.keys import Caller
from speculapro.workspaces.parties import look_up

SQL = load_queries(__file__)
_decode_decision = msgspec.json.Decoder(Decision).decode


class _Past(NamedTuple):
    """What PostgreSQL knows of a payment's identity."""

    generation: int | None = None
    content: int | None = None
    stored_received_ms: int | None = None
    answer: str | None = None


async def decide(backend: Backend, caller: Caller, payment: Checked, deadline: float) -> Decision:
    decision = await _Deciding(backend, caller, payment, deadline).run()
    backend.metrics.add(DECISIONS, 1, caller.workspace_name, decision.decision)
    return decision


class _Deciding:
    def __init__(self, backend: Backend, caller: Caller, payment: Checked, deadline: float) -> None:
        self._backend = backend
        self._caller = caller
        self._record, self._message = payment
        self._deadline = deadline
        self._past = _Past()
        self._params: dict[str, Any] = {
            "workspace": caller.workspace_id,
            "digest": caller.digest,
            "external_id": self._record.external_id,
            "direction": self._record.direction,
            "content": content_digest(self._record),
        }

    async def run(self) -> Decision:
        judging = waiting.start(self._judge(), self._deadline)
        # A refused payment must not be published, but Kafka needs its share of the time too.
        halfway = (waiting.now() + self._deadline) / 2
        if await waiting.is_done_by(judging, halfway) and isinstance(error := judging.exception(), Refusal):
            raise error
        publishing = waiting.start(self._publish(), self._deadline)
        decision = await self._or_fall_back(judging)
        try:
            await waiting.result_by(publishing, self._deadline)
        except (DeliveryFailed, TimeoutError) as failure:
            self._backend.warn(("kafka", ""), "api: records were refused", self._caller, err=failure)
            raise unavailable("Kafka has not confirmed the payment", answer=decision) from None
        if not decision.degraded and self._past.answer is None:
            # After the delivery, so that a remembered decision never needs publishing again.
            with suppress(*OUTAGES):  # a retry then gets the same values from Redis
                return await waiting.finish_by(self._remember(decision), self._deadline)
        return decision

    async def _or_fall_back(self, judging: asyncio.Task[Decision]) -> Decision:
        try:
            return await waiting.result_by(judging, self._deadline)
        except Refusal:
            raise
        except Exception as error:  # whatever went wrong, the payment needs an answer
            cause, fallback = cause_of(error), self._backend.settings.decision_fallback
            self._backend.note_degraded(self._caller, cause, error)
            return Decision(self._record.external_id, fallback, 0, [], True, cause)

    async def _judge(self) -> Decision:
        backend = self._backend
        async with backend.session(self._caller) as conn:
            while True:
                prepared = await backend.at_generation(conn, self._caller, await self._recall(conn))
                if self._past.answer is not None:
                    return _decode_decision(self._past.answer)
                decision = await self._evaluate(conn, prepared)
                # A rebuild that has just switched deletes the old tallies, which looks like their loss.
                if not decision.degraded:
                    return decision
                if (await backend.confirm(conn, self._caller)).workspace == prepared.workspace:
                    remedy = f"run `speculapro rebuild -w {prepared.workspace.name}`"
                    backend.note_degraded(self._caller, "tallies_lost", f"Redis was emptied; {remedy}")
                    return decision

    async def _recall(self, conn: Connection) -> int | None:
        """Returns the generation in use."""
        row = await (await conn.execute(SQL["recall"], self._params)).fetchone()
        past = self._past = _Past(*row or ())
        if past.content not in (None, self._params["content"]):
            raise _taken("conflict", "was used for a payment with another amount or party")
        if past.answer is None and past.stored_received_ms is not None:
            # Only while Redis is sure to remember it can it be read without being counted again.
            remembered_ms = (self._backend.settings.replay_ttl_s - LEASE_S) * 1000
            if self._record.received_ms > past.stored_received_ms + remembered_ms:
                raise _taken("duplicate", "is already stored, too long ago to decide on")
        return past.generation

    async def _evaluate(self, conn: Connection, prepared: Prepared) -> Decision:
        backend, records = self._backend, [self._record]
        lease = await backend.lease()
        parties = await look_up(conn, prepared.workspace, records, backend.parties)
        readings, intact = await backend.count(conn, prepared, records, lease)
        if readings[0] is None:
            raise _taken("duplicate", "is already counted, as history or with other details")
        outcome = prepared.evaluator.evaluate(records, readings, parties, realtime_only=True)
        name = prepared.workspace.name
        for error in outcome.errors:
            backend.metrics.add(RULE_ERRORS, error.count, name, error.rule)
            backend.warn(
                (name, error.rule), "api: rule error", self._caller, rule=error.rule, err=error.message
            )
        decision = decision_from(self._record.external_id, outcome.hits)
        if not intact:
            decision.degraded, decision.degraded_reason = True, "tallies_lost"
        return decision

    async def _publish(self) -> None:
        if self._past.content is None:
            await self._backend.outbox.send([self._message])

    async def _remember(self, decision: Decision) -> Decision:
        """Of two requests for one payment at once, both get the answer that was stored first."""
        async with self._backend.session(self._caller) as conn:
            if (await conn.execute(SQL["remember"], self._params | {"answer": as_json(decision)})).rowcount:
                return decision
            await self._recall(conn)
        return _decode_decision(self._past.answer) if self._past.answer else decision


def _taken(code: str, reason: str) -> Refusal:
    return Refusal(409, code, f"external_id: {reason}", faults=[Fault(reason, "external_id")])
