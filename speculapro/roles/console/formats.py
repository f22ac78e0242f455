"""Amounts, times and messages as people write them."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

import msgspec
from jinja2 import pass_context
from jinja2.runtime import Context

from speculapro.backtest import wording
from speculapro.backtest.wording import percent
from speculapro.base.errors import Action, Field, Message
from speculapro.base.text import safe_text
from speculapro.casework import reason_findings
from speculapro.casework.matches import matches_in
from speculapro.casework.path_svg import draw
from speculapro.casework.queue import DISPOSITIONS
from speculapro.casework.reason_findings import counted
from speculapro.features.definitions import DISTINCT_AGGS
from speculapro.records.hit import SEVERITIES, Value
from speculapro.reports import pages
from speculapro.roles.console import charts
from speculapro.workspace.access.permissions import ROLES

_FIELDS = {
    "expires_at": "the end",
    "starts_at": "the start",
    "until": "the end",
    "from": "the start",
    "since": "the start",
    "allow_fewer": "the tick that says so",
    "at": "the time",
}
_MOST_AMOUNTS = 10
_UNITS = (("d", 2 * 86400, 86400), ("h", 2 * 3600, 3600), ("min", 0, 60))  # its name, from how long, its size


def for_page(message: Message) -> str:
    """Without a last clause that sends the reader to a command: the page has its own links."""
    text = ""
    for phrase in message:
        if isinstance(phrase, Action):
            text = text.rpartition(";")[0] or f"{text}{phrase.name}"
            break
        if isinstance(phrase, Field):
            phrase = f"{_FIELDS.get(phrase.name, 'the ' + words(phrase.name))} {phrase.value}".strip()
        text += phrase
    return sentence(text)


def sentence(text: str) -> str:
    """An address or an ID at its start keeps its case."""
    start = text[:1].upper() if text.partition(" ")[0].isalpha() else text[:1]
    return f"{start}{text[1:]}{'' if text.endswith(('.', '?')) else '.'}"


def words(name: str | None) -> str:
    return (name or "").replace("_", " ")


def number(value: Value | Decimal) -> str:
    if isinstance(value, list):
        return "; ".join(map(number, value)) or "none"
    return (
        f"{value:,.15g}"
        if isinstance(value, float)
        else f"{value:,f}"
        if isinstance(value, Decimal)
        else f"{value:,}"
    )


def day(value: date) -> str:
    return f"{value.day} {value:%b}"


@pass_context
def local(context: Context, moment: datetime | str, seconds: bool = False) -> str:
    at = msgspec.convert(moment, datetime).astimezone(context["zone"])
    year = "" if at.year == context["now"].astimezone(context["zone"]).year else f" {at.year}"
    return f"{day(at)}{year}, {at:%H:%M}" + f":{at:%S}" * seconds


@pass_context
def distance(context: Context, moment: datetime) -> str:
    """From now, in either direction, rounded down."""
    seconds = abs((moment - context["now"]).total_seconds())
    return next(f"{int(seconds // size):,} {unit}" for unit, least, size in _UNITS if seconds >= least)


@pass_context
def measured(context: Context, value: Value, definition: dict[str, Any]) -> str:
    """A feature's value: a count, money, or whatever its `of` measures."""
    workspace = context["workspace"]
    if definition["agg"] in ("count", *DISTINCT_AGGS) or "of" in definition or value == []:
        return number(value)
    amounts = value if isinstance(value, list) else [value]
    shown = "; ".join(f"{each:,.{workspace.exponent}f}" for each in amounts[:_MOST_AMOUNTS])
    return f"{shown} {workspace.currency}{' and more' * (len(amounts) > _MOST_AMOUNTS)}"


def entity(definition: dict[str, Any]) -> str:
    """Whose records a feature covers."""
    by = definition.get("by") or words(definition["entity"])
    return by if isinstance(by, str) else " and ".join(by)


def timetable(schedule: str) -> str:
    return f"on the cron line {schedule}" if len(schedule.split()) > 1 else f"every {schedule}"


def took(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:,.1f} s"


def as_text(value: Any) -> str:
    return (
        value
        if isinstance(value, str)
        else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    )


@pass_context
def cell(context: Context, value: Any, column: str) -> str:
    return pages.cell(context["workspace"].timezone, value, column)


FILTERS: dict[str, Any] = {
    each.__name__: each
    for each in (sentence, words, number, counted, percent, day, local, distance, measured, entity, as_text)
}
FILTERS |= {"timetable": timetable, "took": took, "cell": cell, "heading": pages.heading}
FILTERS["matches_in"] = matches_in
FILTERS["numbered"] = lambda rows: list(enumerate(rows, 1))
FILTERS["visible"] = safe_text  # where what is hidden or reordered could mislead an approver or an auditor
GLOBALS = {
    "charts": charts,
    "wording": wording,
    "findings": reason_findings,
    "draw": draw,
    "matches_in": matches_in,
    "SEVERITIES": SEVERITIES[::-1],
    "DISPOSITIONS": DISPOSITIONS,
    "ROLES": ROLES,
}
