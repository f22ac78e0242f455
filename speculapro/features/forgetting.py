"""Removes journals and entries from Redis, and revises the records that entries hold."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec.structs import astuple, replace
from xxhash import xxh3_128_digest

from speculapro.features import sheets
from speculapro.features.definitions import Feature
from speculapro.features.histories import history_name, key_of
from speculapro.features.kernel.batch import identities_of
from speculapro.features.keys import Keys, tag_of
from speculapro.features.scripts import script
from speculapro.features.snapshots import (
    CONTENT_BYTES,
    NIL,
    Snapshot,
    by_tag,
    has_snapshot,
    in_calls,
)
from speculapro.records.model import Record
from speculapro.records.packed import pack_placed, unpack, unpack_placed
from speculapro.services.redis import Command, RedisClient

# In the order in which an entry moves through them, so that a search meets one that moves meanwhile.
_HASHES = (b"open", b"stale", *(b"done%d" % slot for slot in range(5)))
_encode = msgspec.msgpack.encode

Revise = Callable[[Record], Record | None]  # None to forget it


def journal_of(keys: Keys, feature: Feature, name: str) -> bytes:
    return xxh3_128_digest(keys.salt(*feature.journal) + name.encode())


def entries_of(keys: Keys, records: Sequence[Record]) -> list[bytes]:
    """Their own, and their payments' histories."""
    return identities_of(keys.record_salt, list(records)) + [history_name(keys, key_of(it)) for it in records]


async def drop_journals(redis: RedisClient, keys: Keys, digests: Iterable[bytes]) -> int:
    dropped = 0
    for some in in_calls(list(digests)):
        names = ([keys.prefixes[tag_of(each)] + part + each for part in (b"t", b"b", b"p")] for each in some)
        dropped += sum(map(bool, await redis.run([("UNLINK", *each) for each in names])))
    return dropped


async def drop_entries(redis: RedisClient, keys: Keys, identities: Iterable[bytes]) -> None:
    for prefix, run in by_tag(keys.prefixes, identities):
        await redis.run([("HDEL", prefix + name, *run) for name in _HASHES])


async def revise_records(redis: RedisClient, keys: Keys, revise: Revise) -> None:
    """It reads every entry of the workspace."""
    for prefix in keys.prefixes:
        for name in _HASHES:
            cursor = None
            while cursor != 0:
                [(cursor, found)] = await redis.run([script("scan", prefix, name, cursor or 0)])
                cursor, changes = int(cursor), list[Command]()
                for identity, entry in zip(found[::2], found[1::2], strict=True):
                    if (revised := _revised(entry, revise)) != entry:
                        changes.append(script("revise", prefix, identity, entry, revised))
                await redis.run(changes)


def _revised(entry: bytes, revise: Revise) -> bytes:
    """Empty if nothing is left of it."""
    content, body = entry[:CONTENT_BYTES], entry[CONTENT_BYTES:]
    if not has_snapshot(entry) or entry == sheets.VOID:
        return entry
    if sheets.is_sheet(entry):
        old = sheets.snapshots_on(entry)
        new = [each if each == NIL else _revised_snapshot(each, revise) for each in old]
        return entry if new == old else sheets.pack(list(new))
    if any(content):
        snapshot = _revised_snapshot(msgspec.Raw(body), revise)
        return b"" if snapshot == NIL else content + bytes(snapshot)
    history = unpack_placed(body)
    kept = [replace(each, record=record) for each in history if (record := revise(each.record))]
    return entry if kept == history else content + pack_placed(kept) if kept else b""


def _revised_snapshot(packed: msgspec.Raw, revise: Revise) -> msgspec.Raw:
    snapshot = msgspec.msgpack.decode(packed, type=Snapshot)
    if snapshot.record == NIL or (record := revise(old := unpack(snapshot.record))) == old:
        return packed
    return (
        msgspec.Raw(_encode(replace(snapshot, record=msgspec.Raw(_encode(astuple(record))))))
        if record
        else NIL
    )
