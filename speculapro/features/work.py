"""One call's records by identity, and what is known of each so far."""

from collections import Counter
from collections.abc import Iterator, Sequence

from speculapro.features.histories import key_of
from speculapro.features.kernel.batch import JournalBatch, content_of, identities_of
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading, as_of_update
from speculapro.features.snapshots import Recall
from speculapro.records.lifecycle import Change
from speculapro.records.model import Record
from speculapro.services.redis import RedisClient


class Work:
    def __init__(
        self,
        redis: RedisClient,
        plan: Plan,
        records: Sequence[Record],
        lease: int,
        shared: tuple[str, ...],
    ) -> None:
        self.plan = plan
        self.lease = lease
        self.epoch = redis.epoch
        self.recall = Recall(redis, plan)
        self.batch = JournalBatch(plan.journal_kinds, plan.workspace, lease, shared)
        self.is_appended = False
        self.size = len(records)
        # What is to be counted: at first the caller's records. `origins` has the caller's position of each.
        self.records = records
        self.origins: Sequence[int] = range(len(records))
        self.identities = identities_of(plan.keys.record_salt, list(records))
        self.own_contents = list(map(content_of, records))
        # Of each identity, the content that counts: its first record's, unless Redis has an earlier one.
        self.contents = dict(zip(reversed(self.identities), reversed(self.own_contents), strict=True))
        self.changes: dict[int, Change] = {}  # by the caller's position
        self.positions: dict[bytes, int] = {}  # of the first record that has that content
        self.readings: dict[bytes, Reading | None] = {}
        self.unsaved: list[bytes] = []
        self.incomplete: dict[bytes, bytes] = {}  # entries whose snapshots lack some of the plan's features
        self.shared: set[bytes] = set()  # records that another writer has touched
        self._also_held: list[bytes] = []

    def may_change(self, doubtful: set[bytes]) -> dict[int, Record]:
        """By position: records with one of these identities or a repeated one, and their payments' others."""
        if len(self.contents) < self.size:
            doubtful = doubtful | {each for each, count in Counter(self.identities).items() if count > 1}
        if not doubtful:
            return {}
        pairs = zip(self.records, self.identities, strict=True)
        keys = {key_of(record) for record, identity in pairs if identity in doubtful}
        ids = {external_id for _, external_id in keys}
        return {
            position: record
            for position, record in enumerate(self.records)
            if (record.external_id in ids or record.reverses)
            and key_of(record) in keys
            and record.direction != "event"
        }

    def follow(self, changes: dict[int, Change], held: list[bytes]) -> None:
        """Puts in the place of each of these records what it adds to the tallies."""
        self.changes = changes
        self._also_held = [self.identities[at] + self.own_contents[at] for at in changes]
        self._also_held += held
        records, origins = list(self.records), list(self.origins)
        for at, change in reversed(changes.items()):
            added = change.records
            records[at : at + 1], origins[at : at + 1] = added, [at] * len(added)
            self.identities[at : at + 1] = identities_of(self.plan.keys.record_salt, added)
            self.own_contents[at : at + 1] = map(content_of, added)
        self.records, self.origins = records, origins
        self.contents = dict(zip(reversed(self.identities), reversed(self.own_contents), strict=True))

    def held(self) -> Iterator[bytes]:
        """The identity and content of each entry that is to be released."""
        yield from map(bytes.__add__, self.identities, self.own_contents)
        yield from self._also_held

    def in_order(self) -> list[Reading | None]:
        readings: list[Reading | None] = [None] * self.size
        for identity, position in self.positions.items():
            if reading := self.readings[identity]:
                readings[self.origins[position]] = reading
        return as_of_update(readings, self.changes)
