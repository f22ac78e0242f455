"""The words for a scheduled rule and its hits. Users' text in them has its hidden characters spelled out."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any

from speculapro.base.text import json_line, safe_text
from speculapro.casework.hits import HitTransaction
from speculapro.casework.paths import Path, Step, total
from speculapro.casework.reason_words import joined
from speculapro.records.model import Workspace

_MAX_NAMED, _MAX_COLUMNS, _MAX_CHARS = 5, 8, 80
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def records_in(transactions: Sequence[HitTransaction]) -> str:
    events = sum(each.direction == "event" for each in transactions)
    kinds = ((len(transactions) - events, "payment"), (events, "account event"))
    return " and ".join(counted(*kind) for kind in kinds if kind[0])


def amount_of(steps: Sequence[Step]) -> str:
    """With their number, if it is not one. A hit that is cut short may list none of one party's."""
    if not steps:
        return "not listed"
    return f"{total(steps):,f}" + f" ({len(steps):,} payments)" * (len(steps) > 1)


def shortfall(path: Path) -> str:
    """What a drawing must say if its totals are not the whole hit's."""
    if path.payments <= len(path.steps):
        return ""
    return f"Only the latest {len(path.steps):,} of its {path.payments:,} payments are drawn and listed."


def duration(span: timedelta) -> str:
    """In its largest unit and the next, rounded down."""
    seconds, parts = int(span.total_seconds()), list[tuple[int, str]]()
    for unit, size in _UNITS:
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(counted(*part) for part in parts[:2] if part[0]) or "under a second"


def share(part: Decimal, whole: Decimal) -> str:
    """Rounded down, so that nearly all never reads as all."""
    return f"{part * 1000 // whole / 10:,f}%" if whole else ""


def search_of(rule: Mapping[str, Any]) -> dict[str, str]:
    """The keys that say what a rule looks for, as they were written."""
    keys = {key: rule[key] for key in ("when", "schedule", "lookback", "pattern", "sql") if key in rule}
    if pattern := keys.get("pattern"):
        pairs = ({"shape": ""} | pattern).items()
        keys["pattern"] = ", ".join(f"{k}: {v if isinstance(v, str) else json_line(v)}" for k, v in pairs)
    return keys


def path_sentence(workspace: Workspace, path: Path, inputs: Mapping[str, Any]) -> str:
    def money(amount: Decimal, of: Decimal = Decimal(0)) -> str:
        return f"{amount:,.{workspace.exponent}f} {workspace.currency}" + f" ({share(amount, of)})" * bool(of)

    first, last = path.steps[0], path.steps[-1]
    who = f"{path.subject.kind.capitalize()} {_short(path.subject.label)}"
    # A list that is cut short has not the whole time, nor the whole amounts.
    span = timedelta(hours=inputs["hours"]) if shortfall(path) else last.occurred_at - first.occurred_at
    ending = f"It took {counted(path.payments, 'payment')} and {duration(span)}."
    if not path.is_fan:
        end = "came back" if path.shape == "cycle" else f"reached {_short(last.payee.label)}"
        sent = f"{who} sent {money(first.amount)} through {_through(path)}"
        return f"{sent}, and {money(last.amount, first.amount)} {end}. {ending}"
    gathered, scattered = Decimal(str(inputs["gathered"])), Decimal(str(inputs["scattered"]))
    if path.shape == "gather_scatter":
        received = f"{who} received {money(gathered)} from {counted(inputs['payers'], 'payer')}"
        paid = f"paid {money(scattered, gathered)} to {counted(inputs['payees'], 'payee')}"
        return f"{received}, and {paid}. {ending}"
    sent = f"{who} sent {money(scattered)} to {counted(inputs['middles'], 'party', 'parties')}"
    collector = _short(path.other_steps[0].payee.label)
    return f"{sent}, who paid {money(gathered, scattered)} on to {collector}. {ending}"


def _through(path: Path) -> str:
    """A word between two names keeps right-to-left ones in their order."""
    names = [_short(step.payer.label) for step in path.steps[1:]]
    if len(names) > _MAX_NAMED:
        names[_MAX_NAMED - 1 :] = [f"{len(names) - _MAX_NAMED + 1} others"]
    return ", then ".join(names)


def evidence_sentence(
    description: str, evidence: Mapping[str, Any], transactions: Sequence[HitTransaction]
) -> str:
    values = [f"{_short(name)} = {_value(value)}" for name, value in evidence.items()]
    if len(values) > _MAX_COLUMNS:
        values[_MAX_COLUMNS - 1 :] = [f"{len(values) - _MAX_COLUMNS + 1:,} other values"]
    found = f"The search found {joined(values) or 'this subject'}."
    listed = f" The hit lists {records_in(transactions)}." if transactions else ""
    said = safe_text(" ".join(description.split()))
    return f"{said}{'.' * (said[-1:] not in '.?!')} {found}{listed}".lstrip()


def _value(value: Any) -> str:
    """A whole number may be a year or a code, so it gets no commas."""
    if isinstance(value, float):
        return f"{value:,.15g}"
    return f"“{_short(value)}”" if isinstance(value, str) else _short(json_line(value))


def _short(text: str) -> str:
    return safe_text(text if len(text) <= _MAX_CHARS else f"{text[: _MAX_CHARS - 1]}…")
