"""Waiting with a deadline that holds even when a server is frozen."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")
_GRACE_S = 1.0
_running: set[asyncio.Task[Any]] = set()  # the event loop keeps only weak references


def start(work: Coroutine[Any, Any, Result], deadline: float) -> asyncio.Task[Result]:
    """Late work may go on for a moment, since cancelling it costs a connection."""
    task = asyncio.create_task(work)
    timer = asyncio.get_running_loop().call_at(deadline + _GRACE_S, task.cancel)

    def forget(done: asyncio.Task[Result]) -> None:
        timer.cancel()
        _running.discard(done)
        if not done.cancelled():
            done.exception()  # nobody may be waiting any more

    _running.add(task)
    task.add_done_callback(forget)
    return task


async def is_done_by(future: asyncio.Future[Any], deadline: float) -> bool:
    if not future.done():
        await asyncio.wait([future], timeout=max(0.0, deadline - now()))
    return future.done() and not future.cancelled()


async def finish_by(work: Coroutine[Any, Any, Result], deadline: float) -> Result:
    """Unlike asyncio.wait_for, this does not wait for the cancellation, which takes psycopg seconds."""
    if not await is_done_by(task := start(work, deadline), deadline):
        raise TimeoutError("no answer in time")
    return task.result()


def now() -> float:
    return asyncio.get_running_loop().time()
