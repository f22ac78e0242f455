"""Lets payments that arrive together share their round trips."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from speculapro.records.identity import Identity
from speculapro.roles.api.payment import Payment, Result
from speculapro.web import waiting
from speculapro.workspace.access.keys import Caller

# A key's batches go one at a time, so that more payments share each trip. One that stalls may be overtaken.
_STALLED_S = 0.025
_BATCHES_AT_ONCE = 2
_MAX_BATCH = 200


class Pending(dict[Payment, asyncio.Future[Result]]):
    """The payments of a batch that have no result yet. No two have the same identity."""

    def settle(self, payment: Payment, result: Result) -> None:
        self.pop(payment).set_result(result)


class Batcher:
    def __init__(self, step: Callable[[Caller, Pending], Coroutine[Any, Any, None]], gather_s: float) -> None:
        """After a batch of several payments, the next starts no sooner than `gather_s` after it did.

        A busy key's trips are then fuller and fewer, and a quiet key's payment never waits.
        """
        self._step = step
        self._gather_s = gather_s
        self._queues: dict[Caller, Pending] = defaultdict(Pending)
        self._in_flight: dict[Caller, int] = defaultdict(int)
        self._holds: dict[Caller, asyncio.TimerHandle] = {}  # each keeps the next batch back

    def submit(self, caller: Caller, payment: Payment) -> asyncio.Future[Result]:
        """The result follows, unless the payment's deadline comes first."""
        result = self._queues[caller][payment] = asyncio.get_running_loop().create_future()
        self._start_batch(caller)
        return result

    def _start_batch(self, caller: Caller) -> None:
        if caller in self._holds or self._in_flight[caller] >= _BATCHES_AT_ONCE:
            return
        now, batch, later, identities = waiting.now(), Pending(), Pending(), set[Identity]()
        for payment, result in self._queues.pop(caller, Pending()).items():
            if payment.deadline > now:  # any other has had the fall-back, and the stream will count it
                fits = payment.identity not in identities and len(batch) < _MAX_BATCH
                (batch if fits else later)[payment] = result
                identities.add(payment.identity)
        if batch:
            self._queues[caller] = later
            self._in_flight[caller] += 1
            timer = asyncio.get_running_loop().call_later(_STALLED_S, self._move_on, caller)
            self._holds[caller] = timer
            # Those that did not fit have had their wait.
            next_at = now + self._gather_s if len(batch) > 1 and not later else now
            task = waiting.start(self._step(caller, batch), max(payment.deadline for payment in batch))
            task.add_done_callback(partial(self._end_batch, caller, batch, timer, next_at))

    def _end_batch(
        self,
        caller: Caller,
        batch: Pending,
        timer: asyncio.TimerHandle,
        next_at: float,
        task: asyncio.Task[None],
    ) -> None:
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            for result in batch.values():
                result.set_result(error)
        self._in_flight[caller] -= 1
        if self._holds.get(caller) is timer:  # unless this batch has been overtaken
            self._holds.pop(caller).cancel()
            if next_at > waiting.now():
                self._holds[caller] = asyncio.get_running_loop().call_at(next_at, self._move_on, caller)
        self._start_batch(caller)

    def _move_on(self, caller: Caller) -> None:
        del self._holds[caller]
        self._start_batch(caller)
