"""Times as people type them in commands and party files."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from speculapro.base.errors import Field, UsageError
from speculapro.base.settings import parse_duration_s

_YEARS = range(1800, 9999)


def parse_instant(text: str, timezone: str, *, end_of_day: bool = False) -> datetime | None:
    """An ISO 8601 date or time, in `timezone` unless it has an offset. A date means its start or its end."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        return None
    if moment.year not in _YEARS:
        return None
    if end_of_day and len(text.strip()) <= len("2026-03-01"):
        moment += timedelta(days=1)
    return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))).astimezone(UTC)


def parse_time(field: str, text: str, timezone: str, *, ahead: bool = False) -> datetime:
    """An instant, or a duration that counts back from now (or `ahead` of it)."""
    seconds = parse_duration_s(text)
    if seconds is not None and seconds < 100 * 366 * 86400:
        return datetime.now(UTC) + timedelta(seconds=seconds if ahead else -seconds)
    if moment := parse_instant(text, timezone):
        return moment
    raise UsageError(Field(field, repr(text)), " is not like 2026-03-01, 2026-03-01T09:00, 24h or 30d")


def parse_since(text: str | None, timezone: str) -> datetime | None:
    return None if text is None else parse_time("since", text, timezone)
