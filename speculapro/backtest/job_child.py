"""The process that runs one backtest job, and keeps its row up to date."""

import asyncio
import gc
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import msgspec
import psycopg

from speculapro.backtest import sources, summary
from speculapro.backtest.budget.proposal import PASSES, propose
from speculapro.backtest.cautions import cautions
from speculapro.backtest.jobs import MAX_HITS, MAX_SILENCE, SQL, Order
from speculapro.backtest.labels import Labels
from speculapro.backtest.report.page import render
from speculapro.backtest.request import Request, base_of
from speculapro.backtest.results import FoundHit, Proposal
from speculapro.backtest.run import Backtest
from speculapro.base.child import serve
from speculapro.base.errors import Unavailable, spell
from speculapro.base.text import json_line
from speculapro.records.wallets import reference_in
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
        self.passes: list[Backtest] = []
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
        done = sum(each.records_fed for each in self.passes)
        total = self.total and max(self.total, done)  # more may have been stored since they were counted
        async with by.transaction():
            progress = {"done": done, "total": total, "silence": MAX_SILENCE}
            return bool(await by.execute(SQL["beat"], id=self._order.id, **progress))


def _run(order: Order) -> None:
    gc.set_threshold(50_000, 20, 100)  # records are many objects and hardly any cycles
    heartbeat, terms = _Heartbeat(order), order.terms
    beats = ExitStack()

    def replay(backtest: Backtest) -> None:
        heartbeat.passes.append(backtest)
        beats.close()
        sources.run_on_stored(order.db_url, backtest, heartbeat.beating())
        beats.enter_context(heartbeat.beating())

    try:
        with beats:
            beats.enter_context(heartbeat.beating())
            heartbeat.total = asyncio.run(_count_records(order)) * (PASSES if terms.alert_budget else 1)
            backtest, hits = _prepare(order)
            replay(backtest)
            proposal = (
                propose(backtest, terms.alert_budget, terms.split, replay) if terms.alert_budget else None
            )
            result = _result(backtest, proposal)
        asyncio.run(_finish(order, result, hits))
    except psycopg.OperationalError as error:
        raise Unavailable(f"PostgreSQL: {error}") from None


async def _count_records(order: Order) -> int:
    since = order.terms.since and order.terms.since - sources.WARM_UP
    async with await connect(order.db_url) as conn:
        [row] = await rows.fetch_all(
            conn, order.workspace.id, rows.untyped, SQL["count_records"], since=since, until=order.terms.until
        )
    return int(row["records"])


def _prepare(order: Order) -> tuple[Backtest, list[bytes]]:
    """The list fills with its first hits."""
    terms, labels, hits = order.terms, None, list[bytes]()
    base = base_of(
        Request(workspace_name=order.workspace.name, alert_budget=terms.alert_budget), order.db_url
    )
    setup = base.setup
    if order.canonical:
        rule = msgspec.structs.replace(from_stored(order.canonical), source=order.text)
        setup = msgspec.structs.replace(setup, rules=[RunningRule(rule, order.version or 1)], unloadable=[])
    if order.bad_customers:
        labels = Labels("the list of bad customers", "customer")
        labels.listed = {reference_in(setup.workspace, each) for each in order.bad_customers}
    sweeps = terms.sweeps_of(setup.rules)
    backtest = Backtest(
        setup,
        base.parties,
        sweeps=sweeps,
        labels=labels,
        since=terms.since,
        until=terms.until,
        for_report=True,
    )

    def keep(hit: FoundHit) -> None:
        if len(hits) < MAX_HITS:
            hits.append(json_line(hit).encode())

    backtest.on_hit = keep
    return backtest, hits


def _result(backtest: Backtest, proposal: Proposal | None) -> dict[str, object]:
    notes = [_storable(spell(each)) for each in cautions(backtest, takes_files=False)]
    if sum(backtest.findings.of(running).hits for running in backtest.setup.rules) > MAX_HITS:
        notes.append(f"The figures count every hit, but only the first {MAX_HITS:,} can be exported.")
    found = summary.summarise(backtest, notes, proposal)
    return {
        "done": backtest.records_fed,
        "transactions": found.transactions,
        "lines": as_json(found.table),
        "cautions": as_json(notes),
        "summary": as_json(found),
        "report": render(backtest, found, f"workspace {backtest.setup.workspace.name}").encode(
            errors="replace"
        ),
    }


def _storable(text: str) -> str:
    """A caution may quote a value that a rule computed."""
    return text.encode(errors="replace").decode()


async def _finish(order: Order, result: dict[str, object], hits: list[bytes]) -> None:
    async with await connect(order.db_url) as conn:
        by = Requester(conn, order.workspace)
        async with by.transaction():
            if await by.execute(SQL["finish"], id=order.id, **result):
                await by.execute(SQL["keep_hits"], id=order.id, hits=hits)


if __name__ == "__main__":
    serve(Order, _run)
