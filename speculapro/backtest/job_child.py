"""The process that runs one backtest job, and keeps its row up to date."""

import asyncio
import gc
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import psycopg

from speculapro.backtest import sources, summary
from speculapro.backtest.child import serve
from speculapro.backtest.jobs import MAX_SILENCE, SQL, Order, ResultLine
from speculapro.backtest.report.page import render
from speculapro.backtest.request import Request, base_of
from speculapro.backtest.run import Backtest
from speculapro.base.errors import Unavailable, spell
from speculapro.rules.definition import RunningRule, from_stored
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.sql import as_json
from speculapro.workspace.access.requester import Requester

_BEAT_S = 0.5


class _Heartbeat:
    """Reports progress, and ends the process once its job is no longer wanted."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self.backtest: Backtest | None = None
        self.total: int | None = None

    @contextmanager
    def beating(self) -> Iterator[None]:
        """In stretches, since no thread may be running when the backtest forks."""
        stop = threading.Event()
        thread = threading.Thread(target=lambda: asyncio.run(self._beat(stop)), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    async def _beat(self, stop: threading.Event) -> None:
        try:
            async with await connect(self._order.db_url) as conn:
                while await self._report(Requester(conn, self._order.workspace)):
                    if stop.wait(_BEAT_S):
                        return
        finally:
            if not stop.is_set():
                os.kill(os.getpid(), signal.SIGTERM)

    async def _report(self, by: Requester) -> bool:
        done = self.backtest.records_fed if self.backtest else 0
        total = self.total and max(self.total, done)  # more may have been stored since they were counted
        async with by.transaction():
            progress = {"done": done, "total": total, "silence": MAX_SILENCE}
            return bool(await by.execute(SQL["beat"], id=self._order.id, **progress))


def _run(order: Order) -> None:
    gc.set_threshold(50_000, 20, 100)  # records are many objects and hardly any cycles
    heartbeat = _Heartbeat(order)
    try:
        with heartbeat.beating():
            heartbeat.total = asyncio.run(_count_records(order))
            heartbeat.backtest = backtest = _prepare(order)
        sources.run_on_stored(order.db_url, backtest, heartbeat.beating())
        with heartbeat.beating():
            result = _result(backtest)
        asyncio.run(_finish(order, result))
    except psycopg.OperationalError as error:
        raise Unavailable(f"PostgreSQL: {error}") from None


async def _count_records(order: Order) -> int:
    since = order.since - sources.WARM_UP if order.since else None
    async with await connect(order.db_url) as conn:
        [row] = await rows.fetch_all(
            conn, order.workspace.id, rows.untyped, SQL["count_records"], since=since
        )
    return int(row["records"])


def _prepare(order: Order) -> Backtest:
    base = base_of(Request(workspace_name=order.workspace.name), order.db_url)
    setup = base.setup
    if order.canonical:
        only = RunningRule(from_stored(order.canonical), order.version or 1)
        setup = msgspec.structs.replace(setup, rules=[only], unloadable=[])
    return Backtest(setup, base.parties, sweeps=(), labels=None, since=order.since, for_report=True)


def _result(backtest: Backtest) -> dict[str, object]:
    lines = summary.rule_lines(backtest)
    if len(lines) > 1:
        lines.append(summary.total_line(backtest))
    cautions = [_storable(spell(each)) for each in summary.cautions(backtest, takes_files=False)]
    page = render(backtest, f"workspace {backtest.setup.workspace.name}", cautions)
    return {
        "done": backtest.records_fed,
        "transactions": backtest.findings.transactions,
        "lines": as_json([ResultLine(line.name, line.hits, line.alerts, line.errors) for line in lines]),
        "cautions": as_json(cautions),
        "report": page.encode(errors="replace"),
    }


def _storable(text: str) -> str:
    """A caution may quote a value that a rule computed."""
    return text.encode(errors="replace").decode()


async def _finish(order: Order, result: dict[str, object]) -> None:
    async with await connect(order.db_url) as conn:
        by = Requester(conn, order.workspace)
        async with by.transaction():
            await by.execute(SQL["finish"], id=order.id, **result)


if __name__ == "__main__":
    serve(Order, _run)
