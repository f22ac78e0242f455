"""Moves journals between Redis and the kernel: append and fetch, then fold."""

import struct
from collections.abc import Iterator
from typing import Any

from speculapro.features.caches import BaseCache, PageCache
from speculapro.features.kernel.batch import JournalBatch
from speculapro.features.kernel.folding import fold_of
from speculapro.features.kernel.journal import Journal, Limits
from speculapro.features.keys import Keys, tag_of
from speculapro.features.scripts import script
from speculapro.features.snapshots import PER_CALL, in_calls
from speculapro.services.redis import Command, RedisClient

_FOLD_HEADER = struct.Struct("<16s8s8sIII")


class Journals:
    def __init__(self, redis: RedisClient, limits: Limits) -> None:
        self._redis = redis
        self._limits = limits
        self._cache = PageCache()
        self._bases = BaseCache()
        self._settled: dict[bytes, list[bytes]] = {}  # markers to drop, by prefix
        self._settled_in = redis.epoch
        self.missing_pages = 0

    def appending(self, keys: Keys, batch: JournalBatch, lease: int) -> list[Command]:
        return [
            script("append", prefix, lease, b"".join(run.digests), b"".join(run.markers), *run.rows)
            for tag, prefix in enumerate(keys.prefixes)
            if batch.journals[tag]
            for run in batch.appends(tag, PER_CALL)
        ]

    async def fetch(
        self, keys: Keys, batch: JournalBatch, appending: list[Command], *, pretend: bool = False
    ) -> None:
        """Load the batch's journals, after `appending`. With `pretend`, its rows are added only in memory."""
        if self._redis.is_cluster:  # where a redirected command runs after those that follow it
            await self._redis.run(appending)
            appending = []
        self._forget_earlier_epochs()
        paged: list[Journal] = []
        wanted = [each for each in zip(keys.prefixes, batch.journals, strict=True) if each[1]]
        while wanted:  # a second time for those whose cached bases another writer has replaced
            tail_keys = [[prefix + b"t" + each.digest for each in journals] for prefix, journals in wanted]
            cached = [list(map(self._bases.get, names)) for names in tail_keys]
            # Outside the script, because Lua would copy and hash every byte.
            fetching: list[Command] = [
                (
                    "MGET",
                    *names,
                    *[
                        prefix + b"b" + each.digest
                        for each, has in zip(journals, known, strict=True)
                        if not has
                    ],
                )
                for (prefix, journals), names, known in zip(wanted, tail_keys, cached, strict=True)
            ]
            replies = (await self._redis.run(appending + fetching))[len(appending) :]
            groups, wanted, appending = zip(wanted, tail_keys, cached, replies, strict=True), [], []
            for (prefix, journals), names, known, reply in groups:
                bases, stale = iter(reply[len(names) :]), []
                for journal, name, entry, tail in zip(journals, names, known, reply, strict=False):
                    if entry is None:
                        self._bases.put(name, base := next(bases), tail)
                    elif tail and tail.startswith(entry[0]):
                        base = entry[1]
                    else:
                        self._bases.drop(name)
                        stale.append(journal)
                        continue
                    if journal.load(base, journal.after_appending(tail) if pretend else tail):
                        paged.append(journal)
                if stale:
                    wanted.append((prefix, stale))
        await self._fetch_pages(keys, paged, pretend)

    async def _fetch_pages(self, keys: Keys, journals: list[Journal], pretend: bool) -> None:
        """Another writer may roll up meanwhile, so pages come with a new copy of their journal."""
        wanted = {journal: missing for journal in journals if (missing := self._fill(journal, {}))}
        while wanted:
            replies = await self._redis.run(
                [
                    script("fetch", keys.prefixes[tag_of(journal.digest)], journal.digest, *page_ids)
                    for journal, page_ids in wanted.items()
                ]
            )
            asked, wanted = wanted, {}
            for (journal, page_ids), (base, tail, pages) in zip(asked.items(), replies, strict=True):
                journal.load(base, journal.after_appending(tail) if pretend else tail)
                for page in filter(None, pages):
                    self._cache.put(page)
                if missing := self._fill(journal, dict(zip(page_ids, pages, strict=True))):
                    wanted[journal] = page_ids + missing

    def _fill(self, journal: Journal, fetched: dict[int, bytes | None]) -> list[int]:
        """Give the journal the pages at hand, and return the IDs of the others."""
        journal.pages, missing = {}, []
        for page_id, content_hash in journal.needed_pages(self._limits).items():
            if page := fetched.get(page_id) or self._cache.get(content_hash):
                journal.pages[page_id] = page
            elif page_id in fetched:
                self.missing_pages += 1  # evicted; waiting would not bring it back
                journal.lacks_a_page = True
            else:
                missing.append(page_id)
        return missing

    def settling(self, keys: Keys, batch: JournalBatch, shared: set[bytes]) -> Iterator[Command]:
        """Let the batch's rows be folded, now that their records have snapshots.

        Gives the commands for rows that another writer touched. The other rows wait for `unmarking`.
        """
        self._forget_earlier_epochs()
        first_words = {int.from_bytes(identity[:8], "little") for identity in shared}
        for tag, prefix in enumerate(keys.prefixes):
            alone, others = batch.markers(tag, first_words)
            if alone:
                self._settled.setdefault(prefix, []).extend(alone)
            if others:
                yield from (script("guard", prefix, b"".join(run)) for run in in_calls(others))

    def unmarking(self) -> list[Command]:
        self._forget_earlier_epochs()
        settled, self._settled = self._settled, {}
        return [("SREM", prefix + b"unread", *markers) for prefix, markers in settled.items()]

    def _forget_earlier_epochs(self) -> None:
        """Another server may have the rows without their snapshots, and then needs the markers."""
        if self._settled_in != self._redis.epoch:
            self._settled, self._settled_in, self._bases = {}, self._redis.epoch, BaseCache()

    def due(self, batch: JournalBatch, with_turns: bool) -> list[list[Journal]]:
        """By tag, the journals whose tails are long enough to fold."""
        enough = self._limits.tail_rows
        return [
            [each for each in journals if each.tail_rows >= enough and (with_turns or not each.has_turns)]
            for journals in batch.journals
        ]

    def asking_unread(self, keys: Keys, due: list[list[Journal]]) -> list[Command]:
        """Which of their rows still wait for another writer's snapshot; `unread_in` reads the replies."""
        markers = ([marker for each in journals for marker in each.foreign_markers()] for journals in due)
        return [
            ("SMISMEMBER", prefix + b"unread", *asked)
            for prefix, asked in zip(keys.prefixes, markers, strict=True)
            if asked
        ]

    def folding(
        self, keys: Keys, due: list[list[Journal]], unread: set[bytes], lease: int, timezone: str
    ) -> Iterator[Command]:
        for prefix, journals in zip(keys.prefixes, due, strict=True):
            arguments: list[bytes | int] = []
            for journal in journals:
                if not (fold := fold_of(journal, unread, lease, self._limits, timezone)):
                    continue
                self._bases.drop(prefix + b"t" + fold.digest)
                place = (fold.last_marker, fold.last_offset, fold.tail_bytes)
                arguments += (
                    _FOLD_HEADER.pack(fold.digest, fold.old_version, *place, len(fold.pages)),
                    fold.base,
                )
                for page_id, page in fold.pages.items():
                    arguments += page_id, page
                    self._cache.put(page)
            if arguments:
                yield script("fold", prefix, *arguments)


def unread_in(commands: list[Command], replies: list[Any]) -> set[Any]:
    return {
        marker
        for command, reply in zip(commands, replies, strict=True)
        if any(reply)
        for marker, is_unread in zip(command[2:], reply, strict=True)
        if is_unread
    }
