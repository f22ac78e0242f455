"""Moves journals between Redis and the kernel: append and fetch, then fold."""

import struct
from itertools import compress

from speculapro.features.caches import PageCache
from speculapro.features.kernel.batch import JournalBatch
from speculapro.features.kernel.fetching import Fetcher
from speculapro.features.kernel.folding import Unread, fold_of
from speculapro.features.kernel.journal import Journal, Limits
from speculapro.features.keys import Keys, tag_of
from speculapro.features.plan import Plan
from speculapro.features.scripts import script
from speculapro.features.sheets import lease_in
from speculapro.features.snapshots import in_calls
from speculapro.features.work import Work
from speculapro.services.redis import Command, RedisClient, ServerChanged

_FOLD_HEADER = struct.Struct("<16s8s8sIII")
_FEW_MARKERS = 64  # of a tag's unread rows, which are then cheaper to list than to ask about

Due = dict[bytes, list[Journal]]  # by prefix, the journals whose tails are long enough to fold


class Journals:
    def __init__(self, redis: RedisClient, limits: Limits) -> None:
        self._redis = redis
        self._limits = limits
        self._cache = PageCache()
        self._fetcher = Fetcher(limits.tail_rows)
        self._settled: dict[bytes, list[bytes]] = {}  # markers to drop, by prefix
        self._later_folds: list[Command] = []
        self._folded_later: set[bytes] = set()  # the digests of their journals
        self._settled_in = redis.epoch
        self._missing_pages = 0

    def appending(self, keys: Keys, batch: JournalBatch, lease: int, name: bytes) -> list[Command]:
        """With a `name`, the rows are marked together."""
        return [
            script("append", prefix, lease, rows, name, batch.new_markers(tag) if name else b"")
            for tag, prefix in enumerate(keys.prefixes)
            if batch.journals[tag] and (rows := batch.new_rows(tag))
        ]

    @property
    def inexact_readings(self) -> int:
        return int(self._fetcher.misplaced) + self._missing_pages

    async def read(
        self, plan: Plan, batch: JournalBatch, appending: list[Command], *, pretend: bool = False
    ) -> None:
        """Fill in the batch's readings, after `appending`. With `pretend`, rows are added only in memory."""
        keys = plan.keys
        if self._redis.is_cluster:  # where a redirected command runs after those that follow it
            await self._redis.run(appending)
            appending = []
        self._forget_earlier_epochs()
        fetcher, paged = self._fetcher, list[Journal]()
        wanted = [each for each in zip(keys.prefixes, batch.journals, strict=True) if each[1]]
        while wanted:  # a second time for those whose cached bases another writer has replaced
            names = [fetcher.keys_of(prefix, journals) for prefix, journals in wanted]
            # Outside the script, because Lua would copy and hash every byte.
            replies = (await self._redis.run(appending + [("MGET", *it) for it in names]))[len(appending) :]
            groups, wanted, appending = zip(wanted, names, replies, strict=True), [], []
            for (prefix, journals), asked, reply in groups:
                stale, with_pages = fetcher.load(journals, asked, reply, pretend)
                paged += with_pages
                if stale:
                    wanted.append((prefix, stale))
        await self._fetch_pages(keys, paged, pretend)
        fetcher.read(paged)
        batch.fill_readings(plan.zeros)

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
                self._missing_pages += 1  # evicted; waiting would not bring it back
                journal.lacks_a_page = True
            else:
                missing.append(page_id)
        return missing

    async def settle(self, work: Work, due: Due, unread: list[list[list[bytes]]], *, later: bool) -> None:
        """Let its rows be folded, now that their records have snapshots.

        With `later`, the folds and the rows that no other writer touched may wait for `put_off`.
        """
        folding = await self._folding(work, due, unread)
        if work.epoch != self._redis.epoch:
            raise ServerChanged
        self._forget_earlier_epochs()
        batch, tags = work.batch, list(enumerate(work.plan.keys.prefixes))
        guarding = [each for tag, prefix in tags for each in _guarding(prefix, batch.recalled[tag])]
        if work.marked_as:
            tags = [(tag, prefix) for tag, prefix in tags if batch.journals[tag]]
            dropping: list[Command] = [("HDEL", prefix + b"batches", work.marked_as) for _, prefix in tags]
            replies = await self._redis.run([*dropping, *guarding, *self.put_off(), *folding])
            spilled = [each for each, was_whole in zip(tags, replies, strict=False) if not was_whole]
            await self._redis.run(
                [each for tag, prefix in spilled for each in _guarding(prefix, batch.markers(tag, set())[0])]
            )
            return
        first_words = {int.from_bytes(identity[:8], "little") for identity in work.shared}
        for tag, prefix in tags:
            alone, others = batch.markers(tag, first_words)
            if alone:
                self._settled.setdefault(prefix, []).extend(alone)
            guarding += _guarding(prefix, others)
        self._later_folds += folding
        self._folded_later.update(journal.digest for journals in due.values() for journal in journals)
        if guarding or not later:
            await self._redis.run([*guarding, *self.put_off()])

    def put_off(self) -> list[Command]:
        self._forget_earlier_epochs()
        commands: list[Command] = [("SREM", prefix + b"unread", *it) for prefix, it in self._settled.items()]
        commands += self._later_folds
        self._settled, self._later_folds, self._folded_later = {}, [], set()
        return commands

    def _forget_earlier_epochs(self) -> None:
        """Another server may have the rows without their snapshots, and then needs the markers."""
        if self._settled_in != self._redis.epoch:
            self._settled, self._settled_in = {}, self._redis.epoch
            self._fetcher.forget_all()
            self._later_folds, self._folded_later = [], set()

    def due(self, keys: Keys, batch: JournalBatch, with_turns: bool) -> Due:
        enough, due = self._limits.tail_rows, dict[bytes, list[Journal]]()
        for tag, prefix in enumerate(keys.prefixes):
            for each in batch.due(tag, enough, with_turns):
                if each.digest not in self._folded_later:
                    due.setdefault(prefix, []).append(each)
        return due

    def asking_unread(self, due: Due) -> list[Command]:
        """Which of their rows may still wait for another writer's snapshot. `settle` takes the replies."""
        return [script("unread", prefix, _FEW_MARKERS + 1) for prefix in due]

    async def _folding(self, work: Work, due: Due, replies: list[list[list[bytes]]]) -> list[Command]:
        commands = []
        for (prefix, journals), (names, markers) in zip(due.items(), replies, strict=True):
            if len(markers) > _FEW_MARKERS:
                asked = [marker for each in journals for marker in each.foreign_markers()]
                found = await self._redis.run([("SMISMEMBER", prefix + b"unread", *asked)] if asked else [])
                markers = list(compress(asked, found[0])) if found else []
            unread = Unread(set(markers), {lease_in(name) for name in names if name != work.name})
            if arguments := self._folds(work, prefix, journals, unread):
                commands.append(script("fold", prefix, *arguments))
        return commands

    def _folds(self, work: Work, prefix: bytes, journals: list[Journal], unread: Unread) -> list[bytes | int]:
        arguments: list[bytes | int] = []
        for journal in journals:
            if not (fold := fold_of(journal, unread, work.lease, self._limits, work.plan.workspace.timezone)):
                continue
            self._fetcher.forget(prefix + b"t" + fold.digest)
            place = (fold.last_marker, fold.last_offset, fold.tail_bytes)
            arguments += _FOLD_HEADER.pack(fold.digest, fold.old_version, *place, len(fold.pages)), fold.base
            for page_id, page in fold.pages.items():
                arguments += page_id, page
                self._cache.put(page)
        return arguments


def _guarding(prefix: bytes, markers: list[bytes]) -> list[Command]:
    return [script("guard", prefix, b"".join(run)) for run in in_calls(markers)]
