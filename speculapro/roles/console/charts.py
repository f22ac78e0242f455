"""Where the marks of a chart go. Positions are percentages, so that text keeps its size at any width."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from speculapro.workspace.parties.activity import Flow, Flows

NODE_WIDTH, NODE_HEIGHT, _COLUMN_STEP, _ROW_STEP = 232, 42, 322, 50
_MAX_LABEL_CHARS, _MAX_LABEL_CAPITALS = 27, 21


def ceiling(values: Iterable[float | Decimal]) -> int:
    """A round number at or above them all, whose half is whole."""
    top = max(2.0, float(max(values, default=0)))
    unit = 10 ** math.floor(math.log10(top))
    return int(next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= top))


def percent(value: float | Decimal, of: float | Decimal, least: float = 0) -> str:
    """`least` keeps a small value from looking like none."""
    share = min(100.0, 100 * float(value) / float(of)) if of else 0
    return f"{max(share, least) if value else 0:.2f}%"


def span(first: datetime, last: datetime) -> tuple[datetime, datetime]:
    """A little wider than these, so that a burst fills the chart and no mark is on its edge."""
    margin = max((last - first) / 20, timedelta(minutes=1))
    return first - margin, last + margin


def along(moment: datetime, start: datetime, end: datetime) -> str:
    return percent(max(0.0, (moment - start).total_seconds()), (end - start).total_seconds())


def short(value: float) -> str:
    """For an axis, whose values are round."""
    size, suffix = next((pair for pair in ((1e9, "bn"), (1e6, "m"), (1e3, "k")) if value >= pair[0]), (1, ""))
    return f"{value / size:g}{suffix}"


class Hop(NamedTuple):
    flows: Flows  # of the party followed in the hop before
    followed: Flow | None
    note: str  # if the flows are of less than the whole period


class Node(NamedTuple):
    x: int
    y: int
    label: str
    flow: Flow | None  # None for the party in the middle, and for "the rest"
    side: str = ""
    depth: int = 0
    is_followed: bool = False
    total: Decimal | None = None
    payments: int = 0


class Edge(NamedTuple):
    path: str
    width: float
    side: str


class Network(NamedTuple):
    width: int
    height: int
    nodes: list[Node]
    edges: list[Edge]
    notes: list[str]


def network(name: str, payers: Sequence[Hop], payees: Sequence[Hop]) -> Network:
    """Money runs from left to right, a column to each hop."""
    columns = {
        (side, depth): _column(hop.flows)
        for side, hops in (("in", payers), ("out", payees))
        for depth, hop in enumerate(hops)
    }
    rows = max(1, *map(len, columns.values()))
    largest = max((total for column in columns.values() for _, _, total, _ in column), default=0) or 1
    middle = Node(len(payers) * _COLUMN_STEP, (rows - 1) * _ROW_STEP // 2, _clipped(name), None)
    nodes, edges = [middle], []
    for side, hops, step in (("in", payers, -_COLUMN_STEP), ("out", payees, _COLUMN_STEP)):
        source = middle
        for depth, hop in enumerate(hops):
            column = columns[side, depth]
            top = (rows - len(column)) * _ROW_STEP // 2
            placed = [
                Node(
                    source.x + step,
                    top + row * _ROW_STEP,
                    _clipped(label),
                    flow,
                    side,
                    depth,
                    flow is not None and flow == hop.followed,
                    total,
                    count,
                )
                for row, (label, flow, total, count) in enumerate(column)
            ]
            edges += [_edge(source, node, float((node.total or 0) / largest)) for node in placed]
            nodes += placed
            source = next((node for node in placed if node.is_followed), source)
    width = (len(payers) + len(payees)) * _COLUMN_STEP + NODE_WIDTH
    return Network(
        width,
        (rows - 1) * _ROW_STEP + NODE_HEIGHT,
        nodes,
        edges,
        [hop.note for hop in (*payers, *payees) if hop.note],
    )


def _column(flows: Flows) -> list[tuple[str, Flow | None, Decimal, int]]:
    rest = ((f"{flows.rest_parties:,} more", flows.rest), ("No party named", flows.unnamed))
    return [
        *((flow.label, flow, flow.amount, flow.count) for flow in flows.largest),
        *((label, None, total.amount, total.count) for label, total in rest if total.count),
    ]


def _edge(source: Node, node: Node, share: float) -> Edge:
    left, right = sorted((source, node), key=lambda each: each.x)
    x1, x2, y1, y2 = left.x + NODE_WIDTH, right.x, left.y + NODE_HEIGHT // 2, right.y + NODE_HEIGHT // 2
    bend = (x1 + x2) // 2
    return Edge(f"M{x1} {y1}C{bend} {y1} {bend} {y2} {x2} {y2}", round(1.5 + 14 * share, 1), node.side)


def _clipped(label: str) -> str:
    most = _MAX_LABEL_CAPITALS if label.isupper() else _MAX_LABEL_CHARS
    return label if len(label) <= most else f"{label[: most - 1]}…"
