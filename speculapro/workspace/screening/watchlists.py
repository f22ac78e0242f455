"""A workspace's screening lists: importing, showing and removing them, and checking names against them."""

import asyncio
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from xxhash import xxh3_128_hexdigest

from speculapro.base.errors import Action, Conflict, Field, Invalid, NotFound, TooLarge, UsageError
from speculapro.base.text import File, checked_text
from speculapro.names import births
from speculapro.names.entries import LOWEST_SCORE, MAX_NAME_CHARS, THRESHOLD, Entry, Match, is_list_name
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.registry import changing_setup
from speculapro.workspace.rules import deployment
from speculapro.workspace.screening import loading
from speculapro.workspace.screening.files import read_list
from speculapro.workspace.screening.publishers import Published

SQL = load_queries(__file__)
MAX_CHECKED = 1000  # names in one request
_ENTRIES_AT_ONCE = 5000
_MOST_LOST, _MOST_LOST_SHARE = 10, 0.1  # of the names, before a file that may be cut off is taken to be


class Summary(msgspec.Struct, kw_only=True):
    name: str
    version: int
    entries: int
    names: int  # aliases included
    published: str  # the date that the file gave, if any
    doubts: list[str]  # why the file may have been only a part of the list
    threshold: float
    imported_at: datetime
    imported_by: str
    due_since: datetime | None  # customers are still to be screened against it
    screened: int  # customers, in the latest pass
    nameless: int  # whom that pass could not screen
    screened_at: datetime | None  # when the last pass ended


class Changes(msgspec.Struct, kw_only=True):
    """Each has the entries' names, by their references."""

    list: Summary
    added: dict[str, str]
    changed: dict[str, str]
    removed: dict[str, str]

    def __str__(self) -> str:
        counts = f"{len(self.added):,} added, {len(self.changed):,} changed, {len(self.removed):,} removed"
        now = self.list
        return f"{now.name}: {counts}; it has {now.entries:,} entries, with {now.names:,} names"


class _EntryFilter(msgspec.Struct):
    list: str
    search: str | None


async def summaries(by: Requester) -> list[Summary]:
    return await by.fetch_all(Summary, SQL["summaries"])


async def show_list(by: Requester, list: str) -> Summary:
    for summary in await summaries(by):
        if summary.name == list:
            return summary
    raise NotFound(
        f"{by.workspace.name} has no screening list {list[:100]!r}; see ", Action("screening lists")
    )


async def list_entries(by: Requester, list: str, search: str | None = None) -> Listing[Entry]:
    """A list's entries, or those that have this text in them."""
    await show_list(by, list)

    def entry(facts: Any, **_: object) -> Entry:
        return msgspec.convert(facts, Entry)

    has_text = "strpos(lower(facts::text), lower(%(search)s)) > 0"
    return by.listing(entry, SQL["entries"], ("entry",), _EntryFilter(list, search or None), search=has_text)


async def import_files(by: Requester, list: str, files: list[File], allow_fewer: bool = False) -> Changes:
    """The files together replace the list, in one step. Any of them may be gzipped."""
    by.require("write_rules")
    if not files:
        raise UsageError("give at least one file")
    with TemporaryDirectory(prefix="speculapro-upload-") as directory:
        paths = []
        for number, file in enumerate(files):
            (folder := Path(directory, str(number))).mkdir()
            paths.append(folder / (re.sub(r"[^\w. -]", "_", file.name[-60:]).strip(".") or "file"))
            paths[-1].write_bytes(file.content)
        try:
            published = await asyncio.to_thread(read_list, paths)
        except Invalid as error:
            raise Invalid(re.sub(rf"{re.escape(directory)}/\d+/", "", str(error))) from None
    published.doubts = [re.sub(rf"{re.escape(directory)}/\d+/", "", each) for each in published.doubts]
    return await replace_list(by, list, published, allow_fewer)


async def replace_list(by: Requester, name: str, published: Published, allow_fewer: bool = False) -> Changes:
    by.require("write_rules")
    if not is_list_name(name):
        raise UsageError(Field("list", repr(name[:100])), ": use up to 64 letters, digits, _ and -")
    if published.lacks_end and not allow_fewer:
        doubts = "; ".join(published.doubts)
        raise Invalid(
            f"the list may be cut off: {doubts}; if you shortened it yourself, give ", Field("allow_fewer")
        )
    new = {each.entry: each for each in published.entries}
    async with changing_setup(by):
        before = next((each for each in await summaries(by) if each.name == name), None)
        old = {each.entry: each for each in await loading.read_entries(by.conn, by.workspace, name)}
        if not allow_fewer and (published.doubts or not published.is_sealed):
            _refuse_a_part(name, old, new, published.doubts)
        added = {key: each.name for key, each in new.items() if key not in old}
        changed = {key: each.name for key, each in new.items() if old.get(key, each) != each}
        removed = {key: each.name for key, each in old.items() if key not in new}
        written = [new[key] for key in (*added, *changed)]
        await by.execute(SQL["remove_entries"], list=name, entries=[*removed])
        for start in range(0, len(written), _ENTRIES_AT_ONCE):
            chunk = as_json(written[start : start + _ENTRIES_AT_ONCE])
            await by.execute(SQL["store_entries"], list=name, entries=chunk)
        facts = {
            "version": (before.version if before else 0) + bool(written or removed),
            "entries": len(new),
            "names": sum(each.name_count for each in new.values()),
            "published": published.date,
            "doubts": published.doubts,
        }
        digest = xxh3_128_hexdigest(msgspec.json.encode([new[key] for key in sorted(new)]))
        await by.execute(
            SQL["store"], **facts, list=name, digest=digest, threshold=THRESHOLD, by=by.actor.name
        )
        if written:
            await by.execute(SQL["screen_again"], list=name)
        changes = {"added": added, "changed": changed, "removed": removed}
        await audit.record(
            by, "screening.import", name, before and {"version": before.version}, facts | changes
        )
        return Changes(list=await show_list(by, name), **changes)


def _refuse_a_part(name: str, old: dict[str, Entry], new: dict[str, Entry], doubts: list[str]) -> None:
    """A file that was cut at the end of a line looks whole, but for being much less of the same."""
    had, has = (sum(each.name_count for each in entries.values()) for entries in (old, new))
    if had - has > max(_MOST_LOST, had * _MOST_LOST_SHARE) and len(new.keys() & old.keys()) * 2 >= len(new):
        raise Conflict(
            f"{name} has {had:,} names and this would leave {has:,}, so the file may be cut off",
            *(f"; {each}" for each in doubts),
            "; if the list has really shrunk, give ",
            Field("allow_fewer"),
        )


async def set_threshold(by: Requester, list: str, threshold: float) -> Summary:
    """The score from which a customer's match raises an alert. A rule has a threshold of its own."""
    by.require("write_rules")
    _require_score(threshold)
    async with by.transaction():
        before = await show_list(by, list)
        await by.execute(SQL["set_threshold"], list=list, threshold=threshold)
        if threshold < before.threshold:
            await by.execute(SQL["screen_again"], list=list)
        await audit.record(
            by, "screening.set", list, {"threshold": before.threshold}, {"threshold": threshold}
        )
        return await show_list(by, list)


async def remove_list(by: Requester, list: str) -> Summary:
    """Its hits and alerts stay."""
    by.require("write_rules")
    async with changing_setup(by):
        summary = await show_list(by, list)
        running, _ = await deployment.load_deployed_in_thread(by)
        if readers := sorted({each.rule.id for each in running if list in each.rule.watchlists}):
            raise Conflict(
                f"these rules screen against {list}, so change or disable them first: {', '.join(readers)}"
            )
        await by.execute(SQL["remove"], list=list)
        await audit.record(by, "screening.remove", list, summary)
        return summary


async def check_names(
    by: Requester,
    names: list[str],
    birth_date: str = "",
    list: str | None = None,
    threshold: float | None = None,
) -> list[Match]:
    """Each name's matches, the best first. By default in every list, at that list's threshold."""
    if len(names) > MAX_CHECKED:
        raise TooLarge(f"give at most {MAX_CHECKED:,} names at once")
    if birth_date and not births.periods(checked_text("birth_date", birth_date, 100)):
        raise UsageError(Field("birth_date", repr(birth_date)), " is not like 1980-03-04, or 1980")
    asked = [(checked_text("name", each, MAX_NAME_CHARS), birth_date) for each in names]
    return await check_people(by, asked, list, threshold)


async def check_people(
    by: Requester, people: Sequence[tuple[str, str]], only: str | None = None, threshold: float | None = None
) -> list[Match]:
    """Each is a name and a birth date, which may be empty."""
    if threshold is not None:
        _require_score(threshold)
    chosen = [await show_list(by, only)] if only else await summaries(by)
    if not chosen:  # no match would pass for a clean result
        raise Conflict(
            f"{by.workspace.name} has no screening list; add one with ", Action("screening import")
        )
    least = {each.name: threshold or each.threshold for each in chosen}
    loaded = await loading.load(by.conn, by.workspace, least, keep=True)

    def matches_of(name: str, birth_date: str) -> list[Match]:
        found = (
            msgspec.structs.replace(match, list=each.name)
            for each in loaded.values()
            for match in each.index.matches(name, birth_date, least[each.name])
        )
        return sorted(found, key=lambda match: -match.score)

    return await asyncio.to_thread(lambda: [match for each in people for match in matches_of(*each)])


def _require_score(threshold: float) -> None:
    if not LOWEST_SCORE <= threshold <= 1:
        raise UsageError(Field("threshold"), f" must be from {LOWEST_SCORE} to 1")
