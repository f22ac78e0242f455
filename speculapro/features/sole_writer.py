"""The feature store's readings for a writer that has a Redis to itself, and meets no identity twice.

Nobody races it and nothing is retried, so it needs no claims, markers or snapshots: only the journals.
"""

from collections.abc import Sequence

from speculapro.features.connection import Connection
from speculapro.features.kernel.batch import Batch, identities_of
from speculapro.features.kernel.journal import Journal, Limits
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.records.model import Record

_NO_LEASE = 0


class SoleWriter:
    def __init__(self, connection: Connection, plan: Plan, limits: Limits | None = None) -> None:
        self._connection = connection
        self._plan = plan
        self._limits = limits or Limits()

    async def apply(self, records: Sequence[Record]) -> list[Reading | None]:
        """What `FeatureStore.apply` would give."""
        plan = self._plan
        batch, readings = Batch(plan.lenses, plan.workspace.timezone, _NO_LEASE), plan.blank_readings(records)
        identities = identities_of(plan.keys.record_salt, list(records))
        for record, identity, reading in zip(records, identities, readings, strict=True):
            batch.add(record, identity, reading, True)
        if journals := [journal for of_tag in batch.journals for journal in of_tag]:
            await self._load(journals)
            batch.read()
            await self._save(journals)
        return readings

    async def _load(self, journals: list[Journal]) -> None:
        stored = await self._get([stem + each.digest for each in journals for stem in (b"b", b"t")])
        wanted: list[tuple[dict[int, bytes], int, bytes]] = []
        for journal, base, tail in zip(journals, stored[::2], stored[1::2], strict=True):
            if journal.load(base, journal.after_appending(tail)):
                journal.pages = pages = dict[int, bytes]()
                wanted += [(pages, at, _page_key(journal, at)) for at in journal.needed_pages(self._limits)]
        for (pages, at, _), page in zip(wanted, await self._get([key for *_, key in wanted]), strict=True):
            pages[at] = page

    async def _save(self, journals: list[Journal]) -> None:
        limits, timezone = self._limits, self._plan.workspace.timezone
        written: list[bytes] = []
        for journal in journals:
            tail = journal.tail
            if journal.tail_rows >= limits.tail_rows and (
                fold := journal.fold(set(), _NO_LEASE, limits, timezone)
            ):
                tail = tail[fold.tail_bytes :]
                written += b"b" + journal.digest, fold.base
                for page_id, page in fold.pages.items():
                    written += _page_key(journal, page_id), page
            written += b"t" + journal.digest, tail
        await self._connection.run([("MSET", *written)])

    async def _get(self, keys: list[bytes]) -> list[bytes]:
        return (await self._connection.run([("MGET", *keys)]))[0] if keys else []


def _page_key(journal: Journal, page_id: int) -> bytes:
    return b"p%b%d" % (journal.digest, page_id)
