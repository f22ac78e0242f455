"""Counts payments and runs the real-time rules. Those that arrive together share their round trips."""

import asyncio
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import msgspec

from speculapro.api import waiting
from speculapro.api.answers import Decision, Fault, Refusal, decision_from
from speculapro.api.backend import Backend
from speculapro.db.connect import Connection
from speculapro.db.sql import as_json, load_queries
from speculapro.db.stored import Identity, content_digest
from speculapro.evaluation.evaluator import Outcome
from speculapro.features.store import LEASE_S
from speculapro.records.model import Record
from speculapro.stream.setups import Prepared
from speculapro.telemetry.metrics import RULE_ERRORS
from speculapro.workspaces.keys import Caller
from speculapro.workspaces.parties import Imports, look_up

SQL = load_queries(__file__)
# A key's batches go one at a time, so that more payments share each trip. One that stalls may be overtaken.
_STALLED_S = 0.025
_BATCHES_AT_ONCE = 2
_MAX_BATCH = 200
_decode_decision = msgspec.json.Decoder(Decision).decode


class Past(NamedTuple):
    """What PostgreSQL knows of a payment's identity."""

    content: int | None = None
    stored_received_ms: int | None = None
    answer: str | None = None


class Payment:
    def __init__(self, record: Record, deadline: float) -> None:
        self.record = record
        self.identity: Identity = (record.external_id, record.direction)
        self.deadline = deadline
        self.past = Past()
        # An exception is a result like any other, since nobody may be waiting for it any more.
        self.verdict: asyncio.Future[Decision | Exception] = asyncio.get_running_loop().create_future()


class Judge:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._queues: dict[Caller, list[Payment]] = defaultdict(list)
        self._in_flight: dict[Caller, int] = defaultdict(int)
        self._stall_timers: dict[Caller, asyncio.TimerHandle] = {}

    def submit(self, caller: Caller, payment: Payment) -> None:
        """Its `verdict` follows, unless its deadline comes first."""
        self._queues[caller].append(payment)
        self._start_batch(caller)

    def _start_batch(self, caller: Caller) -> None:
        if caller in self._stall_timers or self._in_flight[caller] >= _BATCHES_AT_ONCE:
            return
        now, batch, later = waiting.now(), dict[Identity, Payment](), []
        for payment in self._queues.pop(caller, []):
            if payment.deadline <= now:
                continue  # it has had the fall-back, and the stream will count it
            if payment.identity in batch or len(batch) == _MAX_BATCH:
                later.append(payment)
            else:
                batch[payment.identity] = payment
        if batch:
            self._queues[caller], payments = later, list(batch.values())
            self._in_flight[caller] += 1
            self._stall_timers[caller] = asyncio.get_running_loop().call_later(
                _STALLED_S, self._move_on, caller
            )
            task = waiting.start(self._judge(caller, payments), payments[-1].deadline)
            task.add_done_callback(partial(self._end_batch, caller, payments, self._stall_timers[caller]))

    def _end_batch(
        self, caller: Caller, payments: list[Payment], timer: asyncio.TimerHandle, task: asyncio.Task[None]
    ) -> None:
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            for payment in _open(payments):
                payment.verdict.set_result(error)
        self._in_flight[caller] -= 1
        if self._stall_timers.get(caller) is timer:  # unless this batch has been overtaken
            self._stall_timers.pop(caller).cancel()
        self._start_batch(caller)

    def _move_on(self, caller: Caller) -> None:
        del self._stall_timers[caller]
        self._start_batch(caller)

    async def _judge(self, caller: Caller, payments: list[Payment]) -> None:
        async with self._backend.session(caller) as conn:
            while payments := _open(payments):  # more than once only if a rebuild has just switched
                prepared, imports = await self._recall(conn, caller, payments)
                if new := _open(payments):
                    await self._evaluate(conn, caller, prepared, imports, new)

    async def _recall(
        self, conn: Connection, caller: Caller, payments: list[Payment]
    ) -> tuple[Prepared, Imports]:
        """Settles the payments that must not be counted."""
        identities = as_json([payment.identity for payment in payments])
        params = {"workspace": caller.workspace_id, "digest": caller.digest, "identities": identities}
        rows = await (await conn.execute(SQL["recall"], params)).fetchall()
        prepared = await self._backend.at_generation(conn, caller, rows[0][0] if rows else None)
        # Only while Redis is sure to remember a stored record can it be read without counting again.
        remembered_ms = (self._backend.settings.replay_ttl_s - LEASE_S) * 1000
        for payment, row in zip(payments, rows, strict=True):
            content, stored_ms, answer = payment.past = Past(*row[3:])
            if content is not None and content != content_digest(payment.record):
                payment.verdict.set_result(_conflict())
            elif answer is not None:
                payment.verdict.set_result(_decode_decision(answer))
            elif stored_ms is not None and payment.record.received_ms > stored_ms + remembered_ms:
                payment.verdict.set_result(_duplicate())
        return prepared, Imports(*rows[0][1:3])

    async def _evaluate(
        self, conn: Connection, caller: Caller, prepared: Prepared, imports: Imports, payments: list[Payment]
    ) -> None:
        backend, workspace, records = self._backend, prepared.workspace, [each.record for each in payments]
        kinds = prepared.evaluator.realtime_party_kinds  # the stream notes the sightings of the others
        parties = await look_up(conn, workspace, records, backend.parties, kinds=kinds, imports=imports)
        readings = await backend.count(prepared, records)
        intact = await backend.is_intact(conn, workspace, readings)
        # A rebuild deletes the tallies that it replaces, which looks like their loss.
        if not intact and (await backend.confirm(conn, caller)).workspace != workspace:
            return
        for payment, reading in zip(payments, readings, strict=True):
            if reading is None:
                [differs] = await backend.store.conflicts(workspace, [payment.record])
                payment.verdict.set_result(_conflict() if differs else _duplicate())
                continue
            outcome = prepared.evaluator.evaluate([payment.record], [reading], parties, realtime_only=True)
            self._note_errors(caller, outcome)
            decision = decision_from(payment.record.external_id, outcome.hits)
            if not intact:
                decision.degraded, decision.degraded_reason = True, "tallies_lost"
                remedy = f"Redis was emptied; run `speculapro rebuild -w {workspace.name}`"
                backend.note_degraded(caller, "tallies_lost", remedy)
            payment.verdict.set_result(decision)

    def _note_errors(self, caller: Caller, outcome: Outcome) -> None:
        for error in outcome.errors:
            self._backend.metrics.add(RULE_ERRORS, error.count, caller.workspace_name, error.rule)
            self._backend.warn(caller, "api: rule error", error.rule, rule=error.rule, err=error.message)


def _open(payments: list[Payment]) -> list[Payment]:
    return [payment for payment in payments if not payment.verdict.done()]


def _conflict() -> Refusal:
    return _taken("conflict", "was used for a payment with other details")


def _duplicate() -> Refusal:
    return _taken("duplicate", "is already counted, as history or too long ago to decide on")


def _taken(code: str, reason: str) -> Refusal:
    return Refusal(409, code, f"external_id: {reason}", faults=[Fault(reason, "external_id")])
