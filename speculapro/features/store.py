"""Counts each record once, and reads its features as of that record.

Every step can be repeated, by this writer or another, so a crash anywhere loses and doubles nothing.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from weakref import WeakSet

from msgspec.structs import replace

from speculapro.features import sheets
from speculapro.features.definitions import BY
from speculapro.features.histories import Histories, Past
from speculapro.features.journals import Journals
from speculapro.features.kernel.batch import content_of, identities_of
from speculapro.features.kernel.journal import Limits
from speculapro.features.keys import KEY_TTL_S, LEASE_S, Keys
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.features.saving import save_snapshots
from speculapro.features.scripts import script
from speculapro.features.snapshots import (
    CONTENT_BYTES,
    RELEASED_TICKET,
    by_tag,
    has_snapshot,
    is_ticket,
    pairs,
    peek,
)
from speculapro.features.work import Work
from speculapro.records.entities import ENTITIES
from speculapro.records.identity import identity_of
from speculapro.records.model import BLOCKED, Record, Workspace
from speculapro.records.party import LookUp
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
        self.shared = tuple(kind.name for kind in (*ENTITIES.values(), BY) if kind.is_shared)
        if partition_by == "account":
            self.shared += ("customer",)
        self._replay_ttl_ms = round(replay_ttl_s * 1000)
        self._journals = Journals(redis, limits or Limits())
        self._begun: WeakSet[Work] = WeakSet()

    @property
    def inexact_readings(self) -> int:
        """How often a journal could not be read exactly as of a record."""
        return self._journals.inexact_readings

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
        look_up: LookUp | None = None,
    ) -> list[Reading | None]:
        """A reading for each record that rules should run on.

        None stands for most events, history, a repeat within `records`, a conflict, or an update that counts
        nothing. `settle_later` saves most small calls a round trip. Their rows fold only at `settle`.
        A plan that has `party_kinds` needs `look_up`.
        """
        work = await self.begin(
            plan, records, lease, past=past or Past(), look_up=look_up, one_by_one=settle_later
        )
        return await self.finish(work, settle_later=settle_later)

    async def begin(
        self,
        plan: Plan,
        records: Sequence[Record],
        lease: int,
        turns: Sequence[bytes] = (),
        counted: Container[int] = (),
        past: Past | None = None,
        look_up: LookUp | None = None,
        *,
        one_by_one: bool = False,
    ) -> Work:
        """The first half of `apply`.

        With a turn for each record, their rows are appended now, and `finish` reads each after every row
        with an earlier turn that is there by then. The records at the positions in `counted` are in the
        tallies already, though Redis may have forgotten their identities. Without `past`, no record changes
        a payment: each counts as a first one, or not at all. `one_by_one` is for records that another writer
        is sure to meet, which a sheet would only slow down.
        """
        work = Work(
            self.redis, plan, records, lease, self.shared, b"" if one_by_one else sheets.new_name(lease)
        )
        known = await self._claim_and_follow(work, past) if past else await self._claim(work, work.contents)
        await work.find_parties(look_up)
        await self._add_to_batch(work, known | await self._take_over(work, known), turns, counted)
        if turns:
            await self.redis.run_ahead(self._journals.appending(plan.keys, work.batch, lease, work.marked_as))
            work.is_appended = True
            self._begun.add(work)
        return work

    async def _claim(self, work: Work, identities: Iterable[bytes]) -> dict[bytes, bytes]:
        """Gives the entries of those that were known."""
        commands = [
            script("claim", prefix, work.lease, len(run[0]), b"".join(run))
            for prefix, run in by_tag(work.plan.keys.prefixes, work.claims(list(identities)))
        ]
        known = pairs(await self.redis.run(commands))
        for identity in known:
            work.tickets.pop(identity, None)
        return known

    async def _take_over(self, work: Work, known: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """The entries that others' tickets stand for, where the work has the very same records."""
        tickets = {identity: entry for identity, entry in known.items() if is_ticket(entry)}
        own = set(zip(work.identities, work.own_contents, strict=True)) if tickets else ()
        if not (tickets := {each: it for each, it in tickets.items() if (each, it[:CONTENT_BYTES]) in own}):
            return {}
        found = await sheets.read_or_void(self.redis, work.plan, work.lease, list(tickets.values()))
        for identity, ticket in tickets.items():
            if (sheet := sheets.sheet_of(ticket)) not in found:
                work.also_held.append(sheet + sheets.VOID[:CONTENT_BYTES])
                if ticket.startswith(RELEASED_TICKET, CONTENT_BYTES):
                    work.outlived.add(identity)
        entries = {identity: sheets.redeemed(ticket, found) for identity, ticket in tickets.items()}
        work.adopted = {identity: entry for identity, entry in entries.items() if has_snapshot(entry)}
        return entries

    async def _claim_and_follow(self, work: Work, past: Past) -> dict[bytes, bytes]:
        """Nearly every record is a payment's first, which its claim shows. The others need its history."""
        stored = {identity_of(each.record) for each in past.stored}
        doubtful = {
            identity
            for record, identity in zip(work.records, work.identities, strict=True)
            if record.status in ("reversal", BLOCKED)
            or (stored and identity_of(record) in stored and record.direction != "event")
        }
        claimed = [each for each in work.contents if each not in doubtful]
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
        appending = (
            [] if work.is_appended else self._journals.appending(plan.keys, work.batch, lease, work.marked_as)
        )
        await self._journals.read(plan, work.batch, appending)
        if doubts:
            for identity, position in work.positions.items():
                if (reading := work.readings[identity]) and (columns := doubts.get(work.origins[position])):
                    reading.inexact = tuple(sorted({*reading.inexact, *columns}))
        due = self._journals.due(plan.keys, work.batch, with_turns=not more_to_read)
        unread = await save_snapshots(self.redis, work, self._journals.asking_unread(due))
        await self._journals.settle(work, due, unread, later=settle_later)
        self._begun.discard(work)
        return work.in_order()

    async def preview(
        self, plan: Plan, records: Sequence[Record], look_up: LookUp | None = None
    ) -> list[Reading | None]:
        """What `apply` would give, without writing anything."""
        work = Work(self.redis, plan, records, 0, ())
        await work.find_parties(look_up)
        known = await peek(self.redis, plan.keys, work.contents)
        await self._add_to_batch(work, await sheets.redeem(self.redis, plan.keys, known))
        await self._journals.read(plan, work.batch, [], pretend=True)
        for identity, entry in list(work.incomplete.items()):
            work.readings[identity], _ = await work.recall.reading(entry, work.readings[identity])
        return work.in_order()

    async def settle(self) -> None:
        """If this fails or never comes, whoever applies the same records next settles them."""
        await self.redis.run(self._journals.put_off())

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
            elif entry and reading and await work.take_reading(identity, entry):
                reading = None
            origin = work.origins[position]
            append = is_new and origin not in counted and identity not in work.outlived
            work.batch.add(record, identity, reading, append, turns[origin] if turns else b"")

    async def release(
        self, workspace: Workspace, records: Sequence[Record], first: Sequence[Command] = ()
    ) -> None:
        """Start the replay window for records whose results are committed. `first` shares the trip."""
        keys = Keys(workspace)
        identities = identities_of(keys.record_salt, list(records))
        held = list(map(bytes.__add__, identities, map(content_of, records)))
        await self.redis.run(
            [*first, *self._releasing(keys, await sheets.releasable(self.redis, keys, held))]
        )

    async def release_finished(self, *works: Work, first: Sequence[Command] = ()) -> None:
        releasing = (each for work in works for each in self._releasing(work.plan.keys, work.held()))
        await self.redis.run([*first, *releasing])

    def _releasing(self, keys: Keys, released: Iterable[bytes]) -> list[Command]:
        return [
            script("release", prefix, self._replay_ttl_ms, b"".join(run))
            for prefix, run in by_tag(keys.prefixes, released)
        ]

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
        return not await self.absent([workspace], name)

    async def absent(self, workspaces: Iterable[Workspace], name: bytes = PRESENT) -> set[Workspace]:
        """Those that lack one of their marks."""
        asked = [
            (workspace, keys)
            for workspace in workspaces
            for keys in self.redis.by_slot(_on_each_tag(workspace, name))
        ]
        found = await self.redis.run([("EXISTS", *keys) for _, keys in asked])
        return {workspace for (workspace, keys), count in zip(asked, found, strict=True) if count < len(keys)}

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
