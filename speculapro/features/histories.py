"""Finds what came before the records that may change a payment, and what each of them then does.

A payment's first record is in its entry. Once it has an update or a reversal, its *history* is an entry too,
written before any row: a batch that is tried again finds the same past, and so makes the same rows.
What Redis has forgotten comes from PostgreSQL.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

import msgspec
from xxhash import xxh3_128_digest

from speculapro.features.kernel.batch import content_of, identities_of
from speculapro.features.keys import Keys
from speculapro.features.plan import Plan
from speculapro.features.sheets import redeem
from speculapro.features.snapshots import (
    CONTENT_BYTES,
    OPEN_TICKET,
    first_entry,
    has_snapshot,
    is_ticket,
    pairs,
    peek,
    record_in,
    storing,
)
from speculapro.records.identity import Identity, identity_of
from speculapro.records.lifecycle import Change, Payment, Payments, Verdict, payment_id_of
from speculapro.records.model import MONEY_DIRECTIONS, NOWHERE, Place, Record, StoredRecord
from speculapro.records.packed import pack_placed, unpack_placed
from speculapro.services.redis import RedisClient

_HISTORY_CONTENT = bytes(CONTENT_BYTES)
_MOST_UNKNOWN_REVERSALS = 100  # under one ID, as when a sender writes 0 for none

_Key = tuple[str, str]  # a customer, and the ID of a payment


class Past(msgspec.Struct):
    """What a caller knows of its records beyond what Redis does. It may tell of later records too."""

    stored: Sequence[StoredRecord] = ()  # oldest first
    place_of: Callable[[int], Place] = lambda _: NOWHERE  # of the record at a position


def key_of(record: Record) -> _Key:
    return record.customer, payment_id_of(record)


def history_name(keys: Keys, key: _Key) -> bytes:
    return xxh3_128_digest(keys.history_salt + "\0".join(key).encode())


def pack_history(history: list[StoredRecord]) -> bytes:
    has_payment = any(each.record.status != "reversal" for each in history)
    return pack_placed(history if has_payment else history[-_MOST_UNKNOWN_REVERSALS:])


class Histories:
    """For one batch. `asked` are its records that may change a payment or be changed, by position."""

    def __init__(
        self,
        redis: RedisClient,
        plan: Plan,
        asked: dict[int, Record],
        past: Past,
        unsaved: Callable[[bytes], Record | None],
    ) -> None:
        """`unsaved` finds a record that this writer has counted, and has yet to give a snapshot."""
        self._redis, self._plan, self._unsaved = redis, plan, unsaved
        self._asked = {at: StoredRecord(record, past.place_of(at)) for at, record in asked.items()}
        self._stored: dict[_Key, list[StoredRecord]] = defaultdict(list)
        self._stored_firsts: dict[Identity, StoredRecord] = {}
        for each in past.stored:
            self._stored[key_of(each.record)].append(each)
            self._stored_firsts.setdefault(identity_of(each.record), each)
        self._earliest = {key_of(each.record): each for each in reversed(self._asked.values())}
        self._names = {key: history_name(plan.keys, key) for key in self._earliest}
        self._digests = self._digests_of(asked.values())
        self.entries: dict[bytes, bytes] = {}
        self.held: list[bytes] = []  # the name and content of each entry to release with the batch

    def _digests_of(self, records: Iterable[Record]) -> dict[Identity, bytes]:
        """Of their own identities, and of those that a reversal may mean."""
        named = {}
        for record in records:
            named[identity_of(record)] = record
            for direction in MONEY_DIRECTIONS if record.status == "reversal" else ():
                meant = msgspec.structs.replace(
                    record, external_id=payment_id_of(record), direction=direction
                )
                named[identity_of(meant)] = meant
        return dict(zip(named, identities_of(self._plan.keys.record_salt, list(named.values())), strict=True))

    async def changes(self, lease: int) -> dict[int, Change]:
        while True:  # again only if another writer has just added to one of the histories
            wanted = [*self._digests.values(), *self._names.values()]
            self._peeked = await peek(self._redis, self._plan.keys, wanted)
            self.entries = await redeem(self._redis, self._plan.keys, self._peeked)
            changes, grown = self._work_out()
            replaced = {name: self.entries[name] for name in grown if name in self.entries}
            now = pairs(await self._redis.run(storing(self._plan, lease, grown, replaced)))
            if all(now.get(name, entry) == entry for name, entry in grown.items()):
                histories = {
                    name: self.entries[name] for name in self._names.values() if name in self.entries
                }
                self.held = [name + entry[:CONTENT_BYTES] for name, entry in (histories | grown).items()]
                return changes

    def _work_out(self) -> tuple[dict[int, Change], dict[bytes, bytes]]:
        """Also gives the entries that must be written."""
        histories: dict[_Key, list[StoredRecord]] = {}
        payments: dict[_Key, Payments] = {}
        for key in self._earliest:
            histories[key], earlier = self._recall(key)
            payments[key] = Payments(each.record for each in earlier)
        contents = {digest: entry[:CONTENT_BYTES] for digest, entry in self.entries.items()}
        self._new_firsts: dict[bytes, Record] = {}
        changes, grown, renewed = {}, set(), dict[bytes, bytes]()
        for position, own in self._asked.items():
            key = key_of(own.record)
            change = changes[position] = self._change(payments[key], own, contents)
            if change.verdict is Verdict.UPDATE:
                renewed |= self._first_entry(payments[key].by_identity[identity_of(own.record)], contents)
            if change.verdict.is_new and (
                own.place == NOWHERE or all(own.place != old.place for old in histories[key])
            ):
                histories[key].append(own)
                is_plain = change.verdict is Verdict.FIRST and own.record.status != "reversal"
                if not is_plain or self._names[key] in self.entries:
                    grown.add(key)
        histories_grown = {self._names[key]: _HISTORY_CONTENT + pack_history(histories[key]) for key in grown}
        return changes, histories_grown | renewed

    def _first_entry(self, payment: Payment, contents: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """It must last as long as the history: until the update is stored, nothing else leads there."""
        first = payment.versions[0]
        digest = self._digests[identity_of(first)]
        peeked, entry = self._peeked.get(digest, b""), self.entries.get(digest, b"")
        if peeked.startswith(OPEN_TICKET, CONTENT_BYTES):
            return {}  # a retry needs it, to find its batch's markers
        if digest not in contents or (is_ticket(peeked) and entry == content_of(first)):  # its sheet has gone
            return {digest: first_entry(self._plan, content_of(first), None, first)}
        return {digest: entry} if has_snapshot(entry) else {}

    def _change(self, payments: Payments, own: StoredRecord, contents: dict[bytes, bytes]) -> Change:
        """`contents` says which record has taken each identity in Redis."""
        record, identity = own.record, identity_of(own.record)
        digest, content = self._digests[identity], content_of(record)
        if (payment := payments.by_identity.get(identity)) is None:
            if self._is_taken(own, digest) or contents.get(digest, content) != content:
                return Change(Verdict.CONFLICT)
        elif contents.get(digest) == content != content_of(payment.versions[0]):
            return Change(Verdict.DUPLICATE, [], record)  # it was counted as a first record, and is no update
        change = payments.take(record)
        if change.verdict is Verdict.FIRST:
            contents[digest], self._new_firsts[digest] = content, record
        elif change.verdict is Verdict.DUPLICATE and contents.get(digest) == content:
            # A decision may have counted it, or a batch that failed. Its entry keeps that to once.
            is_overtaken = payment and record.status == "pending" != payment.status
            change.counted = None if is_overtaken else record
        return change

    def _is_taken(self, own: StoredRecord, digest: bytes) -> bool:
        """By a record about another payment. A content does not show which one a reversal names."""
        if digest in self.entries or digest in self._new_firsts:
            first = self._new_firsts.get(digest) or self._first_in_redis(digest)
            return first is not None and key_of(first) != key_of(own.record)
        stored = self._stored_firsts.get(identity_of(own.record))
        return stored is not None and _came_before(stored, own)

    def _first_in_redis(self, digest: bytes) -> Record | None:
        return (record_in(self.entries[digest]) or self._unsaved(digest)) if digest in self.entries else None

    def _recall(self, key: _Key) -> tuple[list[StoredRecord], list[StoredRecord]]:
        """The payment's whole history, and the part of it that lies before this batch."""
        own, entry = self._earliest[key], self.entries.get(self._names[key])
        stored = [each for each in self._stored[key] if _came_before(each, own)]
        history = unpack_placed(entry[CONTENT_BYTES:]) if entry else stored
        earlier = list(takewhile(lambda each: not _is_at_or_after(each.place, own.place), history))
        firsts = {identity_of(each.record): each.record for each in reversed(history)}
        for first in [*self._firsts_in_redis(key), *(each for each in stored if not each.record.update)]:
            if (known := firsts.get(identity_of(first.record))) is None:
                firsts[identity_of(first.record)] = first.record
                history, earlier = [*history, first], [*earlier, first]
            elif not entry and first.place == NOWHERE and content_of(known) != content_of(first.record):
                # A decision was counted ahead of a record that was already on the topic.
                history, earlier = [first, *history], [first, *earlier]
        return history, earlier

    def _firsts_in_redis(self, key: _Key) -> list[StoredRecord]:
        digests = filter(None, (self._digests.get((key[1], direction)) for direction in MONEY_DIRECTIONS))
        found = map(self._first_in_redis, digests)
        # A reversal is left out: a decision may have counted it, and has not undone its payment.
        return [
            StoredRecord(each, NOWHERE)
            for each in found
            if each and each.status != "reversal" and key_of(each) == key
        ]


def _is_at_or_after(place: Place, own: Place) -> bool:
    return place.shares_partition(own) and place.offset >= own.offset


def _came_before(other: StoredRecord, own: StoredRecord) -> bool:
    if other.place.shares_partition(own.place):
        return other.place.offset < own.place.offset
    return other.record.received_ms <= own.record.received_ms
