"""Counts each record once, and reads its features as of that record.

Every step can be repeated, by this writer or another, so a crash anywhere loses and doubles nothing.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from weakref import WeakSet

from msgspec.structs import replace

from speculapro.features.histories import Histories, Past
from speculapro.features.journals import Journals, unread_in
from speculapro.features.kernel.batch import content_of, identities_of
from speculapro.features.kernel.journal import Limits
from speculapro.features.keys import KEY_TTL_S, LEASE_S, Keys
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.features.scripts import script
from speculapro.features.snapshots import (
    CONTENT_BYTES,
    by_tag,
    extended_entry,
    first_entry,
    has_snapshot,
    pairs,
    peek,
    storing,
)
from speculapro.features.work import Work
from speculapro.records.entities import ENTITIES
from speculapro.records.identity import identity_of
from speculapro.records.model import BLOCKED, Record, Workspace
from speculapro.services.redis import Command, LeaseExpired, RedisClient, ServerChanged

__all__ = ["LEASE_S", "FeatureStore", "LeaseExpired"]

PRESENT = b"present"


class FeatureStore:
    def __init__(
        self,
        redis: RedisClient,
        replay_ttl_s: float,
        limits: Limits | None = None,
        partition_by: str = "customer",
    ) -> None:
        self.redis = redis
        # The entities whose records come on several partitions.
        self.shared = tuple(name for name, kind in ENTITIES.items() if kind.is_shared)
        if partition_by == "account":
            self.shared += ("customer",)
        self._replay_ttl_ms = round(replay_ttl_s * 1000)
        self._journals = Journals(redis, limits or Limits())
        self._misplaced = 0
        self._begun: WeakSet[Work] = WeakSet()

    @property
    def inexact_readings(self) -> int:
        """How often a journal could not be read exactly as of a record."""
        return self._misplaced + self._journals.missing_pages

    async def lease(self) -> int:
        """The time, by Redis's clock, after which `apply` raises LeaseExpired."""
        return await self.redis.now_s() + LEASE_S

    async def apply(
        self,
        plan: Plan,
        records: Sequence[Record],
        lease: int,
        *,
        past: Past | None = None,
        settle_later: bool = False,
    ) -> list[Reading | None]:
        """A reading for each record that rules should run on.

        None stands for an event, history, a repeat within `records`, a conflict, or an update that counts
        nothing. `settle_later` saves most small calls a round trip. Their rows fold only after `settle`.
        """
        work = await self.begin(plan, records, lease, past=past or Past())
        return await self.finish(work, settle_later=settle_later)

    async def begin(
        self,
        plan: Plan,
        records: Sequence[Record],
        lease: int,
        turns: Sequence[bytes] = (),
        counted: Container[int] = (),
        past: Past | None = None,
    ) -> Work:
        """The first half of `apply`.

        With a turn for each record, their rows are appended now, and `finish` reads each after every row
        with an earlier turn that is there by then. The records at the positions in `counted` are in the
        tallies already, though Redis may have forgotten their identities. Without `past`, no record changes
        a payment: each counts as a first one, or not at all.
        """
        work = Work(self.redis, plan, records, lease, self.shared)
        known = await self._claim_and_follow(work, past) if past else await self._claim(work, work.contents)
        await self._add_to_batch(work, known, turns, counted)
        if turns:
            await self.redis.run_ahead(self._journals.appending(plan.keys, work.batch, lease))
            work.is_appended = True
            self._begun.add(work)
        return work

    async def _claim(self, work: Work, identities: Iterable[bytes]) -> dict[bytes, bytes]:
        """Gives the entries of those that were known."""
        commands = [
            script(
                "claim", prefix, work.lease, b"".join(run), b"".join([work.contents[each] for each in run])
            )
            for prefix, run in by_tag(work.plan.keys.prefixes, identities)
        ]
        return pairs(await self.redis.run(commands))

    async def _claim_and_follow(self, work: Work, past: Past) -> dict[bytes, bytes]:
        """Nearly every record is a payment's first, which its claim shows. The others need its history."""
        stored = {identity_of(each.record) for each in past.stored}
        doubtful = {
            identity
            for record, identity in zip(work.records, work.identities, strict=True)
            if record.status in ("reversal", BLOCKED)
            or (stored and identity_of(record) in stored and record.direction != "event")
        }
        claimed = work.contents.keys() - doubtful if doubtful else work.contents.keys()
        known = await self._claim(work, claimed)
        if asked := work.may_change(doubtful | known.keys()):
            histories = Histories(self.redis, work.plan, asked, past, self._unsaved)
            work.follow(await histories.changes(work.lease), histories.held)
            known |= await self._claim(work, work.contents.keys() - claimed)
        return known

    def _unsaved(self, identity: bytes) -> Record | None:
        found = (work.records[work.positions[identity]] for work in self._begun if identity in work.positions)
        return next(found, None)

    async def finish(
        self,
        work: Work,
        doubts: Mapping[int, tuple[int, ...]] | None = None,
        *,
        settle_later: bool = False,
        more_to_read: bool = False,
    ) -> list[Reading | None]:
        """The second half. `doubts` has the values that the caller knows may be low, by position.

        With `more_to_read`, rows among these are still unread, so no shared journal is worth folding.
        """
        if work.epoch != self.redis.epoch:
            raise ServerChanged
        plan, lease = work.plan, work.lease
        appending = [] if work.is_appended else self._journals.appending(plan.keys, work.batch, lease)
        await self._journals.fetch(plan.keys, work.batch, appending)
        self._misplaced += work.batch.read()
        if doubts:
            for identity, position in work.positions.items():
                if (reading := work.readings[identity]) and (columns := doubts.get(work.origins[position])):
                    reading.inexact = tuple(sorted({*reading.inexact, *columns}))
        due = self._journals.due(work.batch, with_turns=not more_to_read)
        asking = self._journals.asking_unread(plan.keys, due)
        unread = unread_in(asking, await self._save_snapshots(work, asking))
        folding = self._journals.folding(plan.keys, due, unread, lease, plan.workspace.timezone)
        urgent = [*self._journals.settling(plan.keys, work.batch, work.shared), *folding]
        if urgent or not settle_later:
            await self.redis.run([*self._journals.unmarking(), *urgent])
        self._begun.discard(work)
        return work.in_order()

    async def preview(self, plan: Plan, records: Sequence[Record]) -> list[Reading | None]:
        """What `apply` would give, without writing anything."""
        work = Work(self.redis, plan, records, 0, ())
        await self._add_to_batch(work, await peek(self.redis, plan.keys, work.contents))
        await self._journals.fetch(plan.keys, work.batch, [], pretend=True)
        work.batch.read()
        for identity, entry in list(work.incomplete.items()):
            work.readings[identity], _ = await work.recall.reading(identity, entry, work.readings[identity])
        return work.in_order()

    async def settle(self) -> None:
        """If this fails or never comes, whoever applies the same records next settles them."""
        await self.redis.run(self._journals.unmarking())

    async def _add_to_batch(
        self, work: Work, known: dict[bytes, bytes], turns: Sequence[bytes] = (), counted: Container[int] = ()
    ) -> None:
        plan, contents = work.plan, work.contents
        work.shared.update(known)
        contents.update({identity: entry[:CONTENT_BYTES] for identity, entry in known.items()})
        blanks = plan.blank_readings(work.records)
        for position, identity in enumerate(work.identities):
            if identity in work.positions or work.own_contents[position] != contents[identity]:
                continue
            work.positions[identity] = position
            record, reading, entry = work.records[position], blanks[position], known.get(identity)
            is_new = not (entry and has_snapshot(entry))
            work.readings[identity] = reading
            if is_new:
                work.unsaved.append(identity)
            elif entry and reading and await self._recall(work, identity, entry):
                reading = None
            origin = work.origins[position]
            append = is_new and origin not in counted
            work.batch.add(record, identity, reading, append, turns[origin] if turns else b"")

    async def _recall(self, work: Work, identity: bytes, entry: bytes) -> bool:
        """Take the record's reading from its snapshot, if that has every feature."""
        reading, is_complete = await work.recall.reading(identity, entry, work.readings[identity])
        if is_complete:
            work.readings[identity] = reading
        else:
            work.incomplete[identity] = entry
        return is_complete

    async def _save_snapshots(self, work: Work, extra: list[Command]) -> list[list[int]]:
        """The first snapshot stored wins. Returns the replies to `extra`, which share the trip."""
        plan, readings = work.plan, work.readings
        entries = {
            each: first_entry(plan, work.contents[each], readings[each], work.records[work.positions[each]])
            for each in work.unsaved
        }
        extra_replies: list[list[int]] = []
        while entries or work.incomplete or extra:
            replaced, work.incomplete = work.incomplete, {}
            for identity, entry in replaced.items():
                if reading := readings[identity]:
                    entries[identity] = extended_entry(plan, entry, reading)
            commands = storing(plan, work.lease, entries, replaced)
            replies = await self.redis.run(commands + extra)
            extra_replies += replies[len(commands) :]
            for identity, entry in pairs(replies[: len(commands)]).items():
                work.shared.add(identity)
                if readings[identity] and (identity in replaced or entry != entries[identity]):
                    await self._recall(work, identity, entry)
            entries, extra = {}, []
        return extra_replies

    async def release(
        self, workspace: Workspace, records: Sequence[Record], first: Sequence[Command] = ()
    ) -> None:
        """Start the replay window for records whose results are committed. `first` shares the trip."""
        keys = Keys(workspace)
        identities = identities_of(keys.record_salt, list(records))
        await self._release(keys, map(bytes.__add__, identities, map(content_of, records)), first)

    async def release_finished(self, work: Work, first: Sequence[Command] = ()) -> None:
        await self._release(work.plan.keys, work.held(), first)

    async def _release(self, keys: Keys, released: Iterable[bytes], first: Sequence[Command]) -> None:
        commands = [
            script("release", prefix, self._replay_ttl_ms, b"".join(run))
            for prefix, run in by_tag(keys.prefixes, released)
        ]
        await self.redis.run([*first, *commands])

    async def conflicts(self, workspace: Workspace, records: Sequence[Record]) -> list[bool]:
        """For each record, whether its identity is remembered with any other content, status included."""
        keys = Keys(workspace)
        identities = identities_of(keys.record_salt, list(records))
        known = await peek(self.redis, keys, identities)
        return [
            identity in known and known[identity][:CONTENT_BYTES] != content_of(record)
            for identity, record in zip(identities, records, strict=True)
        ]

    async def were_adjusted(self, workspace: Workspace, records: Sequence[Record]) -> list[bool]:
        """For each record, whether anything has lately been taken out of its payment."""
        keys = Keys(workspace)
        identities = identities_of(keys.record_salt, [replace(each, update=-1) for each in records])
        known = await peek(self.redis, keys, identities)
        return [identity in known for identity in identities]

    async def mark_present(self, workspace: Workspace, name: bytes = PRESENT) -> None:
        """Leave a key on every shard, whose absence later shows that Redis has lost data."""
        await self.redis.run([("SET", key, 1, "EX", KEY_TTL_S) for key in _on_each_tag(workspace, name)])

    async def is_present(self, workspace: Workspace, name: bytes = PRESENT) -> bool:
        return all(
            await self.redis.run([("EXPIRE", key, KEY_TTL_S) for key in _on_each_tag(workspace, name)])
        )

    async def mark_lost(self, workspace: Workspace) -> None:
        await self.redis.run([("UNLINK", key) for key in _on_each_tag(workspace, PRESENT)])

    async def drop(self, workspace: Workspace) -> None:
        """Delete every key of the workspace's generation."""
        doomed: list[Command] = []
        async for key in self.redis.keys(Keys(workspace).pattern):
            doomed.append(("UNLINK", key))
            if len(doomed) == 1000:
                await self.redis.run(doomed)
                doomed = []
        await self.redis.run(doomed)


def _on_each_tag(workspace: Workspace, name: bytes) -> list[bytes]:
    return [prefix + name for prefix in Keys(workspace).prefixes]
