"""How long a workspace keeps what, and how the worker's last pass went."""

import re
from datetime import datetime
from pathlib import PurePath

import msgspec

from speculapro.base.errors import Field, UsageError
from speculapro.base.text import checked_text
from speculapro.removal import holds
from speculapro.removal.stored_rows import named
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.stored_records import REBUILD_DAYS

SQL = load_queries(__file__)
FOR_EVER, NO_ARCHIVE = "forever", "none"
NAMES = ("records", "hits", "cases")
# Not months: elsewhere `6m` means six minutes.
_PERIOD = re.compile(r"0*([1-9][0-9]{0,4}) ?(y|years?|d|days?)")
_DAYS = {"y": 365, "d": 1}
_MOST_DAYS = 100 * 365


class Retention(msgspec.Struct, kw_only=True):
    records: str | None = None  # such as 5y; None keeps them for ever
    hits: str | None = None
    cases: str | None = None
    archive: str | None = None
    due_at: datetime | None = None
    finished_at: datetime | None = None
    removed: dict[str, int] = {}  # by the pass that ended then
    error: str | None = None
    complete_since: datetime | None = None  # nothing later than this has been removed

    @property
    def choices(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in (*NAMES, "archive")}

    @property
    def intervals(self) -> dict[str, str | None]:
        """For PostgreSQL, whose years follow the calendar."""
        return {name: (it := getattr(self, name)) and it.replace("y", " years") for name in NAMES}

    def changed(self, **given: str | None) -> "Retention":
        """None leaves a choice as it is."""
        read = {
            name: _folder(text) if name == "archive" else _period(name, text)
            for name, text in given.items()
            if text is not None
        }
        return msgspec.structs.replace(self, **read)


def _period(name: str, text: str) -> str | None:
    if (word := text.strip().lower()).replace(" ", "") == FOR_EVER:
        return None
    match = _PERIOD.fullmatch(word)
    if not match or (days := int(match[1]) * _DAYS[match[2][0]]) > _MOST_DAYS:
        raise UsageError(
            Field(name, repr(text[:100])),
            f": give years or days, such as 5y or 400d, up to 100y, or {FOR_EVER}",
        )
    if name == "records" and days < REBUILD_DAYS:
        raise UsageError(Field(name, repr(text)), f": give at least {REBUILD_DAYS}d, which a rebuild reads")
    return match[1] + match[2][0]


def _folder(text: str) -> str | None:
    if (path := checked_text("archive", text, 1000)).lower() == NO_ARCHIVE:
        return None
    if not PurePath(path).is_absolute():
        raise UsageError(
            Field("archive", repr(path)),
            f": give a folder's whole path on the workers' hosts, or {NO_ARCHIVE}",
        )
    return path


async def show_retention(by: Requester) -> Retention:
    for found in await by.fetch_all(Retention, SQL["show"]):
        return msgspec.structs.replace(found, removed=named(found.removed))
    return Retention()


async def set_retention(
    by: Requester,
    records: str | None = None,
    hits: str | None = None,
    cases: str | None = None,
    archive: str | None = None,
) -> Retention:
    """Each period is like 5y or 400d, or `forever`. What is left out stays. The worker starts at once."""
    by.require("administer")
    async with by.transaction():
        await holds.take_turn(by)
        old = await show_retention(by)
        new = old.changed(records=records, hits=hits, cases=cases, archive=archive)
        await by.execute(SQL["set"], **new.choices, is_due=any(new.intervals.values()))
        if new.choices != old.choices:
            await audit.record(by, "retention.set", by.workspace.name, old.choices, new.choices)
    return await show_retention(by)
