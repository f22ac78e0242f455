"""Where each party, arrow and amount of a path goes, in pixels."""

import math
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from speculapro.casework.paths import Branch, Path, PathParty, Step, branches, total
from speculapro.casework.reason_findings import amount_of, duration, share

WIDTH, DOT_RADIUS = 860, 11
_MIDDLE = WIDTH / 2
_GAP = DOT_RADIUS + 4  # from a dot's centre to its arrows
_DIGIT_WIDTH, _LABEL_ROOM = 7, 180
_IN_A_ROW, _CHAIN_COLUMN, _CHAIN_ROW, _TURN = 4, 200, 116, 140
_FAN_ROW, _FAN_REACH, _FAN_BEND = 42, 250, 90


class Place(NamedTuple):
    x: float
    y: float
    anchor: str = "middle"  # of text


class Dot(NamedTuple):
    party: PathParty | None  # None for the smallest parties together
    label: str
    at: Place
    label_at: Place  # the middle of its lines
    number: int = 0  # of the step that it pays
    has_two_lines: bool = True


class Arrow(NamedTuple):
    steps: list[Step]
    line: str  # as SVG path data
    tip: Place
    heading_degrees: float
    amount_at: Place
    width: float = 2


class Layout(NamedTuple):
    height: float
    dots: list[Dot]
    arrows: list[Arrow]
    notes: tuple[tuple[str, Place], ...] = ()
    width: float = WIDTH  # about the same middle


def lay_out(path: Path) -> Layout:
    shapes = {"cycle": _ring, "chain": _line, "gather_scatter": _bow_tie, "scatter_gather": _diamond}
    return shapes[path.shape](path)


def _ring(path: Path) -> Layout:
    """Clockwise, from the subject at the top."""
    count = len(path.steps)
    radius, turn = max(135, 15 * count), 2 * math.pi / count
    centre, gap = radius + 54, _GAP / radius

    def on(angle: float, distance: float, anchor: str = "middle") -> Place:
        return Place(_MIDDLE + distance * math.sin(angle), centre - distance * math.cos(angle), anchor)

    dots, arrows = [], []
    for at, step in enumerate(path.steps):
        angle, half_way = at * turn, (at + 0.5) * turn
        anchor = "middle" if 2 * at in (0, count) else "start" if 2 * at < count else "end"
        outside = on(angle, radius + 20 + 12 * abs(math.cos(angle)), anchor)
        dots.append(Dot(step.payer, step.payer.label, on(angle, radius), outside, at + 1))
        start, tip = on(angle + gap, radius), on(angle + turn - gap, radius)
        end = on(angle + turn - 1.5 * gap, radius)
        line = f"M{start.x:.1f} {start.y:.1f}A{radius} {radius} 0 0 1 {end.x:.1f} {end.y:.1f}"
        inset = max(14, count) + abs(math.sin(half_way)) * len(amount_of([step])) * _DIGIT_WIDTH / 2
        heading = math.degrees(angle + turn - 1.3 * gap)
        arrows.append(Arrow([step], line, tip, heading, on(half_way, radius - inset)))
    first, last = path.steps[0], path.steps[-1]
    back = f"{share(last.amount, first.amount)} came back".strip()
    took = f"in {duration(last.occurred_at - first.occurred_at)}"
    y = centre + 30 * (count % 4 == 2)  # clear of the amounts that are level with the centre
    notes = ((back, Place(_MIDDLE, y - 9)), (took, Place(_MIDDLE, y + 9)))
    longest = max(len(text) for each in path.parties for text in (each.label, each.name))
    width = 2 * (radius + min(_LABEL_ROOM, 28 + 12 * longest))
    return Layout(centre + radius + (0 if count == 3 else 54), dots, arrows, notes, width)


def _line(path: Path) -> Layout:
    """A long one winds down the page."""
    parties = [path.steps[0].payer, *(step.payee for step in path.steps)]
    left = _MIDDLE - (min(len(parties), _IN_A_ROW) - 1) * _CHAIN_COLUMN / 2
    dots = []
    for at, party in enumerate(parties):
        row, column = divmod(at, _IN_A_ROW)
        x, y = left + _CHAIN_COLUMN * (_IN_A_ROW - 1 - column if row % 2 else column), 30 + row * _CHAIN_ROW
        dots.append(Dot(party, party.label, Place(x, y), Place(x, y + 33), (at + 1) % len(parties)))
    arrows = []
    for step, (a, b) in zip(path.steps, pairwise(dot.at for dot in dots), strict=True):
        if a.y == b.y:
            way = 1 if b.x > a.x else -1
            line = f"M{a.x + way * _GAP} {a.y}H{b.x - way * (_GAP + 8)}"
            amount_at = Place((a.x + b.x) / 2, a.y - 12)
        else:
            way = -1 if a.x > _MIDDLE else 1
            far = a.x - way * _TURN
            line = f"M{a.x - way * _GAP} {a.y}C{far} {a.y} {far} {b.y} {b.x - way * (_GAP + 8)} {b.y}"
            amount_at = Place(a.x - way * 92, a.y + 72, "end" if way < 0 else "start")
        arrows.append(Arrow([step], line, Place(b.x - way * _GAP, b.y), 90 - 90 * way, amount_at))
    return Layout(dots[-1].at.y + 56, dots, arrows)


def _bow_tie(path: Path) -> Layout:
    payers, payees = branches(paid=path.other_steps), branches(received=path.own_steps)
    height = max(2, len(payers), len(payees)) * _FAN_ROW + 28
    hub, largest = Place(_MIDDLE, height / 2 + 4), _largest([*payers, *payees])
    dots, arrows = [Dot(path.subject, path.subject.label, hub, Place(hub.x, hub.y - 38))], []
    for way, anchor, side in ((-1, "end", payers), (1, "start", payees)):
        for branch, at in _column(side, hub.x + way * _FAN_REACH, hub.y):
            dots.append(Dot(branch.party, branch.label, at, Place(at.x + way * 18, at.y, anchor)))
            steps = branch.paid or branch.received
            arrows.append(_spoke(steps, hub, at, largest, Place(at.x - way * 28, at.y - 12, _facing(anchor))))
    return Layout(height, dots, arrows)


def _diamond(path: Path) -> Layout:
    middles, collector = branches(path.own_steps, path.other_steps), path.other_steps[0].payee
    height, largest = len(middles) * (_FAN_ROW + 18) + 24, _largest(middles)
    source, sink = (Place(_MIDDLE + way * _FAN_REACH, height / 2 + 4) for way in (-1, 1))
    dots = [Dot(path.subject, path.subject.label, source, Place(source.x - 22, source.y, "end"))]
    arrows = []
    for branch, at in _column(middles, _MIDDLE, source.y, _FAN_ROW + 18):
        dots.append(Dot(branch.party, branch.label, at, Place(at.x, at.y - 21), has_two_lines=False))
        arrows.append(_spoke(branch.received, source, at, largest, Place(at.x - 28, at.y + 12, "end")))
        arrows.append(_spoke(branch.paid, sink, at, largest, Place(at.x + 20, at.y + 12, "start")))
    dots.append(Dot(collector, collector.label, sink, Place(sink.x + 18, sink.y, "start")))
    return Layout(height, dots, arrows)


def _facing(anchor: str) -> str:
    return "start" if anchor == "end" else "end"


def _largest(side: list[Branch]) -> Decimal:
    return max(total(steps) for each in side for steps in (each.received, each.paid)) or Decimal(1)


def _column(
    side: list[Branch], x: float, middle: float, row: int = _FAN_ROW
) -> Iterator[tuple[Branch, Place]]:
    for at, branch in enumerate(side):
        yield branch, Place(x, middle + (at - (len(side) - 1) / 2) * row)


def _spoke(steps: list[Step], hub: Place, end: Place, largest: Decimal, amount_at: Place) -> Arrow:
    """From left to right. It bends near the hub, and is level where its amount is written."""
    way = 1 if end.x > hub.x else -1
    start = hub.x + way * (_GAP + (8 if way < 0 else 0))
    bend, level = start + way * _FAN_BEND / 2, start + way * _FAN_BEND
    stop = end.x - way * (_GAP + (8 if way > 0 else 0))
    line = f"M{start} {hub.y}C{bend} {hub.y} {bend} {end.y} {level} {end.y}H{stop}"
    payee = end if way > 0 else hub
    width = round(1.5 + 4 * float(total(steps) / largest), 1)
    return Arrow(steps, line, Place(payee.x - _GAP, payee.y), 0, amount_at, width)
