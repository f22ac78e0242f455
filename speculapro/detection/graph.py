"""Who paid whom. The two records of a transfer are one edge, and what was undone is none."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speculapro.detection.kernel.edges import group
from speculapro.detection.snapshot import MILLISECOND, Snapshot
from speculapro.rules.schedule import Pattern
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)
NO_ROW = -1
Columns = dict[str, NDArray[Any]]


class Edge(NamedTuple):
    payer: int
    payee: int
    ms: int
    amount: float
    out_row: int
    in_row: int

    def row_for(self, subject: int) -> int:
        """The subject's own record, which its other hits would hold too."""
        is_received = self.out_row == NO_ROW or (self.payee == subject and self.in_row != NO_ROW)
        return self.in_row if is_received else self.out_row


class Graph:
    """Built once for all of a run's patterns."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._last: tuple[NDArray[Any], Columns] | None = None
        snapshot.db.execute(SQL["edges"])
        [(self.parties, self._rows)] = snapshot.db.execute(SQL["count_parties"]).fetchall()
        self._edges = _joined(self._columns("sides"), self._columns("pairs"), self._rows)

    def _columns(self, name: str, **params: object) -> Columns:
        found = self._snapshot.db.execute(SQL[name], params).fetchnumpy()
        return {column: np.asarray(values) for column, values in found.items()}

    def edges_for(self, pattern: Pattern, statuses: Iterable[str], since_ms: int, until_ms: int) -> Columns:
        """What `kernel.edges.Edges` takes; `by_time`, which lists them; and the `number` of each."""
        first, end = np.searchsorted(self._edges["ms"], [since_ms, until_ms + 1])
        in_span = {name: values[first:end] for name, values in self._edges.items()}
        kept = first + np.flatnonzero(self._wanted(in_span, pattern, set(statuses)))
        if not (self._last and np.array_equal(self._last[0], kept)):  # rules often follow the same payments
            self._last = None  # or both would be in memory at once
            self._last = kept, self._arranged(kept)
        arrays = self._last[1]
        payer, ms, most = arrays["payer"], arrays["ms"], pattern.hub_payments
        in_burst = (payer[most:] == payer[:-most]) & (ms[most:] - ms[:-most] <= pattern.within // MILLISECOND)
        is_hub = np.zeros(self.parties, np.uint8)
        is_hub[payer[most:][in_burst]] = 1
        return arrays | {"is_hub": is_hub}

    def _arranged(self, kept: NDArray[Any]) -> Columns:
        paid, by_payer = self._grouped(self._edges["payer"][kept])
        received, by_payee = self._grouped(self._edges["payee"][kept])
        by_time = np.empty(len(kept), np.int32)
        by_time[by_payer] = np.arange(len(kept), dtype=np.int32)
        number = kept[by_payer]
        return {name: self._edges[name][number] for name in ("payee", "ms", "amount")} | {
            "payer": np.repeat(np.arange(self.parties, dtype=np.int32), np.diff(paid)),
            "paid": paid,
            "received": received,
            "incoming": by_time[by_payee],
            "by_time": by_time,
            "number": number,
        }

    def _grouped(self, parties: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        starts, order = np.zeros(self.parties + 1, np.int32), np.empty(len(parties), np.int32)
        starts[1:] = np.cumsum(np.bincount(parties, minlength=self.parties))
        group(parties, starts, order)
        return starts, order

    def edges_numbered(self, numbers: NDArray[Any]) -> Iterator[Edge]:
        return map(Edge, *(self._edges[name][numbers].tolist() for name in Edge._fields))

    def _wanted(self, edges: Columns, pattern: Pattern, statuses: set[str]) -> NDArray[np.bool_]:
        workspace = self._snapshot.workspace
        wanted = edges["amount"] >= ceil(Decimal(str(pattern.min_amount)).scaleb(workspace.exponent))
        if len(statuses) == 1:
            wanted &= edges["is_completed"] == ("completed" in statuses)
        if pattern.type:
            rows = self._columns("rows_of_types", types=list(pattern.type))["row"]
            wanted &= np.isin(edges["out_row"], rows) | np.isin(edges["in_row"], rows)
        if segments := list(pattern.skip_segments):
            skipped = self._columns("parties_of_segments", segments=segments, wallets=workspace.wallets)[
                "party"
            ]
            wanted &= ~(np.isin(edges["payer"], skipped) | np.isin(edges["payee"], skipped))
        return wanted

    def parties_called(self, numbers: Iterable[int]) -> dict[int, tuple[str, str]]:
        """The kind and reference of each."""
        self._snapshot.db.register("wanted", {"party": np.fromiter(numbers, np.int64)})
        found = self._snapshot.db.execute(SQL["names"]).fetchall()
        return {party: ("customer" if name[0] == "c" else "counterparty", name[1:]) for party, name in found}


def _joined(sides: Columns, pairs: Columns, rows: int) -> Columns:
    """The edges, in order of time. A transfer is undone if either side is, and has the smaller amount."""
    place = np.empty(rows, np.int64)
    place[sides["row"]] = np.arange(len(sides["row"]))
    sent, got, is_out = place[pairs["out_row"]], place[pairs["in_row"]], sides["is_out"]
    edges = {
        "payer": np.where(is_out, sides["own"], sides["other"]),
        "payee": np.where(is_out, sides["other"], sides["own"]),
        "out_row": np.where(is_out, sides["row"], NO_ROW),
        "in_row": np.where(is_out, NO_ROW, sides["row"]),
        "ms": sides["ms"],
        "amount": sides["amount_minor"].astype(np.float64),
        "is_completed": sides["is_completed"].copy(),
    }
    stands = sides["is_money"].copy()
    edges["payee"][sent], edges["in_row"][sent] = edges["payee"][got], edges["in_row"][got]
    edges["amount"][sent] = np.minimum(edges["amount"][sent], edges["amount"][got])
    edges["is_completed"][sent] |= edges["is_completed"][got]
    stands[sent] &= stands[got]
    stands[got] = False
    kept = np.flatnonzero(
        stands & (edges["payer"] != edges["payee"]) & (edges["payer"] >= 0) & (edges["payee"] >= 0)
    )
    kept = kept[np.argsort(sides["turn"][kept], kind="stable")]
    return {name: values[kept] for name, values in edges.items()}
