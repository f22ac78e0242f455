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


async def is_done_by(task: asyncio.Task[Any], deadline: float) -> bool:
    if not task.done():
        await asyncio.wait([task], timeout=max(0.0, deadline - now()))
    return task.done() and not task.cancelled()


async def result_by(task: asyncio.Task[Result], deadline: float) -> Result:
    """Unlike asyncio.wait_for, this does not wait for the cancellation, which takes psycopg seconds."""
    if not await is_done_by(task, deadline):
        raise TimeoutError("no answer in time")
    return task.result()


async def finish_by(work: Coroutine[Any, Any, Result], deadline: float) -> Result:
    return await result_by(start(work, deadline), deadline)


def now() -> float:
    return asyncio.get_running_loop().time()
