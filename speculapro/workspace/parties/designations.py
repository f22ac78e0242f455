"""Designations as a party file spells them: `pep; sanctioned 2026-01-01..2026-06-30`, or as JSON."""

import re
from datetime import datetime
from typing import Any

from speculapro.base.text import checked_text
from speculapro.base.times import parse_instant
from speculapro.files.cells.text import as_text
from speculapro.records.wire import Unreadable, quoted
from speculapro.workspace.parties.book import Designation

_FIELD = "designations"
_WRITTEN = re.compile(r"(?P<name>[^\W\d][\w /-]*?)(?:\s+(?P<from>\d\S*?)?\s*\.\.\s*(?P<until>\d\S*)?)?")
_MAX_CHARS = 200
NO_SOURCE = "none"


def source_named(text: str | None) -> str:
    """As it is stored: "" for the imports that name none."""
    if text is None:
        return ""
    name = " ".join(checked_text("source", text, _MAX_CHARS).lower().split())
    return "" if name == NO_SOURCE else name


def read_designations(value: Any, timezone: str) -> list[Designation]:
    entries = value if isinstance(value, list) else re.split(r"[;,|\n]", as_text(value, _FIELD))
    found = (
        _designation(entry, timezone) for entry in entries if not isinstance(entry, str) or entry.strip()
    )
    return list(dict.fromkeys(found))


def spelled(designation: Designation) -> str:
    """As `read_designations` takes it."""
    name = designation.name
    ends = designation.starts_at, designation.ends_at
    period = "..".join(f"{end:%Y-%m-%dT%H:%M:%S}Z" if end else "" for end in ends)
    return f"{name} {period}" if any(ends) else name


def _designation(entry: Any, timezone: str) -> Designation:
    parts = entry if isinstance(entry, dict) else _split(as_text(entry, _FIELD).strip())
    if parts.keys() - {"name", "from", "until"} or not isinstance(parts.get("name"), str):
        raise Unreadable("each needs a name, and may have only from and until besides", _FIELD)
    name = _split(parts["name"].strip())
    if name["name"] != parts["name"].strip():
        raise Unreadable("in an object, the dates go in from and until", _FIELD)
    starts_at = _instant(parts.get("from"), timezone, last_day=False)
    ends_at = _instant(parts.get("until"), timezone, last_day=True)
    if starts_at and ends_at and ends_at <= starts_at:
        raise Unreadable(f"{quoted(parts['name'])} ends before it starts", _FIELD)
    return Designation(name["name"].lower(), starts_at, ends_at)


def _split(text: str) -> dict[str, Any]:
    written = _WRITTEN.fullmatch(text) if len(text) <= _MAX_CHARS else None
    # A date left in the name would make a designation that no rule looks for.
    if not written or re.search(r"\d[-/]\d", written["name"]):
        raise Unreadable(f"{quoted(text)} is not like pep, or pep 2026-01-01..2026-06-30", _FIELD)
    return written.groupdict()


def _instant(value: Any, timezone: str, *, last_day: bool) -> datetime | None:
    if value in (None, ""):
        return None
    if moment := parse_instant(as_text(value, _FIELD), timezone, end_of_day=last_day):
        return moment
    raise Unreadable(f"{quoted(value)} is not a date like 2026-06-30; leave an open end empty", _FIELD)
