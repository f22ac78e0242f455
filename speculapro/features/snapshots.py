"""What a record was first evaluated with, and the entry in Redis that holds it."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import astuple

from speculapro.features.keys import Keys
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading, Signals
from speculapro.features.scripts import script
from speculapro.records.hit import Value
from speculapro.records.model import Record
from speculapro.records.packed import unpack
from speculapro.services.redis import Command, RedisClient

CONTENT_BYTES = 8
OPEN_TICKET, RELEASED_TICKET = b"@", b"#"  # what follows the content, in an entry that is a ticket

# Lua's unpack() takes fewer than 8,000 values, and a long script would hold up every other client.
PER_CALL = 1000
NIL = msgspec.Raw(msgspec.msgpack.encode(None))


class Snapshot(msgspec.Struct, array_like=True, gc=False):
    signals: Signals | None  # None for a record that no rule reads
    values: dict[bytes, list[Value]]  # by plan ID, in the order stored
    inexact: dict[bytes, tuple[int, ...]] = {}  # likewise; empty in most
    record: msgspec.Raw = NIL  # packed, for an update or a reversal to find


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Snapshot).decode


def in_calls(items: list[bytes]) -> Iterator[list[bytes]]:
    return (items[start : start + PER_CALL] for start in range(0, len(items), PER_CALL))


def by_tag(prefixes: list[bytes], digests: Iterable[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
    """Digests, or entries that start with one, in order and in runs that one script call can take."""
    groups: dict[int, list[bytes]] = defaultdict(list)
    for digest in digests:
        groups[digest[15] & 15].append(digest)  # `tag_of`, without a call for each
    return ((prefixes[tag], run) for tag, group in groups.items() for run in in_calls(group))


def pairs(replies: Iterable[list[bytes]]) -> dict[bytes, bytes]:
    return {key: value for reply in replies for key, value in zip(reply[::2], reply[1::2], strict=True)}


async def peek(redis: RedisClient, keys: Keys, identities: Iterable[bytes]) -> dict[bytes, bytes]:
    """The entries of those that are known."""
    commands = [script("peek", prefix, b"".join(run)) for prefix, run in by_tag(keys.prefixes, identities)]
    return pairs(await redis.run(commands))


def is_ticket(entry: bytes) -> bool:
    return entry.startswith((OPEN_TICKET, RELEASED_TICKET), CONTENT_BYTES)


def has_snapshot(entry: bytes) -> bool:
    """It must not be a ticket."""
    return len(entry) > CONTENT_BYTES + 1


def first_snapshot(plan: Plan, reading: Reading | None, record: Record) -> object:
    """A `Snapshot`, ready to encode."""
    kept = None if record.update or record.direction == "event" else astuple(record)
    if reading is None:
        return None, {}, {}, kept
    inexact = {plan.id: reading.inexact} if reading.inexact else {}
    return reading.signals, {plan.id: reading.values}, inexact, kept


def first_entry(plan: Plan, content: bytes, reading: Reading | None, record: Record) -> bytes:
    return content + _encode(first_snapshot(plan, reading, record))


def record_in(entry: bytes) -> Record | None:
    packed = _decode(entry[CONTENT_BYTES:]).record if has_snapshot(entry) else NIL
    return None if packed == NIL else unpack(packed)


def extended_entry(plan: Plan, entry: bytes, reading: Reading) -> bytes:
    snapshot = _decode(entry[CONTENT_BYTES:])
    snapshot.values[plan.id] = reading.values
    if reading.inexact:
        snapshot.inexact[plan.id] = reading.inexact
    return entry[:CONTENT_BYTES] + _encode(snapshot)


def storing(
    plan: Plan, lease: int, entries: dict[bytes, bytes], replaced: dict[bytes, bytes]
) -> list[Command]:
    """Store `entries` by identity, each only if what is there is no snapshot or the one in `replaced`."""
    commands = []
    for prefix, identities in by_tag(plan.keys.prefixes, entries):
        lengths = struct.pack(f"<{len(identities)}I", *[len(replaced.get(each, b"")) for each in identities])
        header = (lease, plan.id, plan.definitions, b"".join(identities), lengths)
        commands.append(script("snapshot", prefix, *header, *[entries[each] for each in identities]))
    return commands


class Recall:
    """Reads snapshots, whichever plan stored them."""

    def __init__(self, redis: RedisClient, plan: Plan) -> None:
        self._redis = redis
        self._plan = plan
        self._feature_keys = {plan.id: plan.feature_keys}

    async def reading(self, entry: bytes, fresh: Reading | None) -> tuple[Reading | None, bool]:
        """The stored reading, with any gaps filled from `fresh`, and whether it had none."""
        snapshot = _decode(entry[CONTENT_BYTES:])
        if snapshot.signals is None:
            return None, True
        if next(iter(snapshot.values)) == self._plan.id:
            inexact = snapshot.inexact.get(self._plan.id, ())
            return Reading(snapshot.values[self._plan.id], snapshot.signals, True, inexact), True
        wanted = self._plan.feature_keys
        stored: dict[str, tuple[Value, bool]] = {}
        for plan_id, values in reversed(snapshot.values.items()):
            keys = await self._keys_of(plan_id)
            stored |= _by_key(keys, values, snapshot.inexact.get(plan_id, ()))
        known = (_by_key(wanted, fresh.values, fresh.inexact) if fresh else {}) | stored
        found = [known.get(key, (0, False)) for key in wanted]
        inexact = tuple(at for at, (_, is_inexact) in enumerate(found) if is_inexact)
        reading = Reading([value for value, _ in found], snapshot.signals, True, inexact)
        return reading, all(key in stored for key in wanted)

    async def _keys_of(self, plan_id: bytes) -> list[str]:
        if plan_id not in self._feature_keys:
            # They are beside the snapshot's sheet, which may be under any tag.
            found = await self._redis.run(
                [("GET", tag + b"plan" + plan_id) for tag in self._plan.keys.prefixes]
            )
            self._feature_keys[plan_id] = msgspec.json.decode(
                next(filter(None, found), b"[]"), type=list[str]
            )
        return self._feature_keys[plan_id]


def _by_key(keys: list[str], values: list[Value], inexact: tuple[int, ...]) -> dict[str, tuple[Value, bool]]:
    return {key: (value, at in inexact) for at, (key, value) in enumerate(zip(keys, values, strict=False))}
