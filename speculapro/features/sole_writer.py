"""The feature store's readings for a writer that has a Redis to itself.

Nobody races it and nothing is retried, so it needs no claims, markers or snapshots, and keeps the
journals' tails to itself. Only their bases and pages, which change at a fold, are in Redis.
"""

import asyncio
from collections.abc import Sequence

from speculapro.base.ledger import Ledger
from speculapro.features.histories import key_of, pack_history
from speculapro.features.kernel.batch import JournalBatch, identities_of
from speculapro.features.kernel.folding import fold_of
from speculapro.features.kernel.journal import Journal, Limits
from speculapro.features.kernel.reading import read_journals
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading, as_of_update
from speculapro.records.lifecycle import Change, Payments, Verdict
from speculapro.records.model import BLOCKED, NOWHERE, Record, StoredRecord
from speculapro.records.packed import unpack_placed
from speculapro.services.redis import RedisClient

_NO_LEASE = 0


class SoleWriter:
    def __init__(self, redis: RedisClient, plan: Plan, limits: Limits | None = None) -> None:
        self._redis = redis
        self._plan = plan
        self._limits = limits or Limits()
        self._tails: dict[bytes, bytes] = {}
        self._folded: set[bytes] = set()  # the journals that have a base
        self._histories = Ledger()  # by the ID of a payment
        self.conflicts = self.unknown_reversals = 0

    async def apply(self, records: Sequence[Record]) -> list[Reading | None]:
        """What `FeatureStore.apply` would give."""
        plan, counted, places, changes = self._plan, list[Record](), list[int](), dict[int, Change]()
        for position, record in enumerate(records):
            if change := self._take(record):
                changes[position] = change
            counted += change.records if change else [record]
            places.append(len(counted) - 1 if change is None or change.counted else -1)
        batch = JournalBatch(plan.journal_kinds, plan.workspace, _NO_LEASE)
        readings = plan.blank_readings(counted)
        identities = identities_of(plan.keys.record_salt, counted)
        for record, identity, reading in zip(counted, identities, readings, strict=True):
            batch.add(record, identity, reading, True)
        # Side by side, so that Redis works on one tag while the kernel reads another.
        await asyncio.gather(*(self._update(journals) for journals in batch.journals if journals))
        return as_of_update([readings[place] if place >= 0 else None for place in places], changes)

    def _take(self, record: Record) -> Change | None:
        """None for the usual record, which is the first of its payment and changes no other."""
        key = "\0".join(key_of(record)).encode()
        history = unpack_placed(packed) if (packed := self._histories.get(key)) else []
        change = None
        if history or record.status in ("reversal", BLOCKED):
            change = Payments(each.record for each in history).take(record)
            self.conflicts += change.verdict is Verdict.CONFLICT
            self.unknown_reversals += change.names_no_payment and not record.backfill
        if change is None or change.verdict.is_new:
            self._histories.put(key, pack_history([*history, StoredRecord(record, NOWHERE)]))
        return change

    async def _update(self, journals: list[Journal]) -> None:
        await self._load(journals)
        read_journals(journals)
        await self._fold(journals)

    async def _load(self, journals: list[Journal]) -> None:
        folded = [each.digest for each in journals if each.digest in self._folded]
        bases = dict(zip(folded, await self._get(folded), strict=True))
        wanted: list[tuple[dict[int, bytes], int, bytes]] = []
        for journal in journals:
            digest = journal.digest
            tail = self._tails[digest] = journal.after_appending(self._tails.get(digest))
            if journal.load(bases.get(digest), tail):
                journal.pages = pages = dict[int, bytes]()
                wanted += [(pages, at, _page_key(digest, at)) for at in journal.needed_pages(self._limits)]
        for (pages, at, _), page in zip(wanted, await self._get([key for *_, key in wanted]), strict=True):
            pages[at] = page

    async def _fold(self, journals: list[Journal]) -> None:
        limits, timezone = self._limits, self._plan.workspace.timezone
        written: list[bytes] = []
        for journal in [each for each in journals if each.tail_rows >= limits.tail_rows]:
            if fold := fold_of(journal, set(), _NO_LEASE, limits, timezone):
                self._folded.add(fold.digest)
                self._tails[fold.digest] = self._tails[fold.digest][fold.tail_bytes :]
                written += fold.digest, fold.base
                for page_id, page in fold.pages.items():
                    written += _page_key(fold.digest, page_id), page
        await self._redis.run([("MSET", *written)] if written else [])

    async def _get(self, keys: list[bytes]) -> list[bytes]:
        return (await self._redis.run([("MGET", *keys)]))[0] if keys else []


def _page_key(digest: bytes, page_id: int) -> bytes:
    return b"%b:%d" % (digest, page_id)
