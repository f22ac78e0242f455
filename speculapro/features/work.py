"""One call's records by identity, and what is known of each so far."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count

from speculapro.features.histories import key_of
from speculapro.features.kernel.batch import JournalBatch, content_of, identities_of
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.features.sheets import NUMBER_BYTES
from speculapro.features.snapshots import OPEN_TICKET, Recall
from speculapro.records.lifecycle import Change
from speculapro.records.model import Record
from speculapro.records.party import LookUp
from speculapro.services.redis import RedisClient


class Work:
    def __init__(
        self,
        redis: RedisClient,
        plan: Plan,
        records: Sequence[Record],
        lease: int,
        shared: tuple[str, ...],
        name: bytes = b"",
    ) -> None:
        """With a `name`, its records get tickets, and its rows are marked together."""
        self.name = name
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
        self.tickets: dict[bytes, int] = {}  # the numbers of those that it was the first to claim
        self.tickets_given = 0
        self.adopted: dict[
            bytes, bytes
        ] = {}  # entries from others' sheets, to store in place of their tickets
        self.outlived: set[bytes] = (
            set()
        )  # records that were committed so long ago that their sheets are gone
        self.also_held: list[bytes] = []

    def claims(self, identities: list[bytes]) -> list[bytes]:
        """Each, with the entry that it gets if it has none."""
        contents, stem = self.contents, OPEN_TICKET + self.name
        if not self.name:
            return [each + contents[each] for each in identities]
        numbers = dict(zip(identities, count(self.tickets_given)))
        self.tickets |= numbers
        self.tickets_given += len(identities)
        return [each + contents[each] + stem + n.to_bytes(NUMBER_BYTES) for each, n in numbers.items()]

    @cached_property
    def marked_as(self) -> bytes:
        """Its name, unless another writer may have appended one of its rows."""
        return self.name if self.tickets.keys() >= set(self.unsaved) else b""

    def may_change(self, doubtful: set[bytes]) -> dict[int, Record]:
        """By position: records with one of these identities or a repeated one, and their payments' others."""
        if len(self.contents) < self.size:
            doubtful = doubtful | {each for each, times in Counter(self.identities).items() if times > 1}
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
        self.also_held += [self.identities[at] + self.own_contents[at] for at in changes] + held
        claimed = {self.identities[at]: self.contents[self.identities[at]] for at in changes}
        records, origins = list(self.records), list(self.origins)
        for at, change in reversed(changes.items()):
            added = change.records
            records[at : at + 1], origins[at : at + 1] = added, [at] * len(added)
            self.identities[at : at + 1] = identities_of(self.plan.keys.record_salt, added)
            self.own_contents[at : at + 1] = map(content_of, added)
        self.records, self.origins = records, origins
        self.contents = dict(zip(reversed(self.identities), reversed(self.own_contents), strict=True))
        for identity, content in claimed.items():
            if self.contents.get(identity) != content:
                self.tickets.pop(identity, None)

    async def find_parties(self, look_up: LookUp | None) -> None:
        """After `follow`: a reversal adjusts a payment that may have other parties than its own."""
        if self.plan.party_kinds:
            assert look_up, "a feature reads parties' details"
            self.batch.parties = await look_up(self.records)

    async def take_reading(self, identity: bytes, entry: bytes) -> bool:
        """Take the record's reading from its snapshot, if that has every feature."""
        reading, is_complete = await self.recall.reading(entry, self.readings[identity])
        if is_complete:
            self.readings[identity] = reading
        else:
            self.incomplete[identity] = entry
        return is_complete

    def held(self) -> Iterator[bytes]:
        """The identity and content of each entry that is to be released."""
        yield from map(bytes.__add__, self.identities, self.own_contents)
        yield from self.also_held

    def in_order(self) -> list[Reading | None]:
        readings: list[Reading | None] = [None] * self.size
        for identity, position in self.positions.items():
            if reading := self.readings[identity]:
                readings[self.origins[position]] = reading
        for position, change in self.changes.items():
            if (reading := readings[position]) and change.counted and change.counted.update:
                reading.updated = change.counted
        return readings
