"""A batch's snapshots, compressed together. Each record's own entry is only a ticket for its place.

A sheet is an entry too, so the first one stored stands. A second writer that needs a record's snapshot before
then makes the sheet void, and both go on record by record.
"""

import os
from collections.abc import Iterable, Mapping

import msgspec
import zstandard
from xxhash import xxh3_128_digest

from speculapro.features.kernel.layout import LEASE_MASK
from speculapro.features.keys import Keys
from speculapro.features.plan import Plan
from speculapro.features.scripts import script
from speculapro.features.snapshots import CONTENT_BYTES, NIL, OPEN_TICKET, is_ticket, pairs, peek, storing
from speculapro.services.redis import RedisClient

SHEET_RECORDS = 128  # more compress hardly better, and an update must unpack its payment's whole sheet
VOID = b"\xff" * CONTENT_BYTES + b"void"
NUMBER_BYTES = 3
_LEASE_BYTES = 3
_NAME = slice(CONTENT_BYTES + 1, -NUMBER_BYTES)

_encode = msgspec.msgpack.Encoder().encode
_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_compress = zstandard.ZstdCompressor(level=1).compress

Sheets = Mapping[bytes, list[msgspec.Raw]]


def new_name(lease: int) -> bytes:
    """For one attempt at a batch. Its rows carry the lease too, by which a fold knows to wait for them."""
    return (lease & LEASE_MASK).to_bytes(_LEASE_BYTES) + os.urandom(6)


def lease_in(name: bytes) -> int:
    return int.from_bytes(name[:_LEASE_BYTES])


def sheet_id(name: bytes, number: int) -> bytes:
    """Of the sheet that has the ticket with this number."""
    return xxh3_128_digest(b"%b%d" % (name, number // SHEET_RECORDS))


def sheet_of(ticket: bytes) -> bytes:
    return sheet_id(ticket[_NAME], _number(ticket))


def _number(ticket: bytes) -> int:
    return int.from_bytes(ticket[-NUMBER_BYTES:])


def pack(snapshots: list[object]) -> bytes:
    return bytes(CONTENT_BYTES) + _compress(_encode(snapshots))


def is_sheet(entry: bytes) -> bool:
    return entry.startswith(bytes(CONTENT_BYTES) + zstandard.FRAME_HEADER)


def snapshots_on(sheet: bytes) -> list[msgspec.Raw]:
    return _split(zstandard.decompress(sheet[CONTENT_BYTES:]))


def _unpack(entries: Mapping[bytes, bytes]) -> Sheets:
    return {identity: snapshots_on(entry) for identity, entry in entries.items() if entry != VOID}


def redeemed(ticket: bytes, sheets: Sheets) -> bytes:
    """The entry that it stands for: with no snapshot, if the sheet is absent or has none."""
    sheet = sheets.get(sheet_of(ticket))
    snapshot = sheet[_number(ticket) % SHEET_RECORDS] if sheet else NIL
    return ticket[:CONTENT_BYTES] + (b"" if snapshot == NIL else bytes(snapshot))


async def read(redis: RedisClient, keys: Keys, tickets: Iterable[bytes]) -> Sheets:
    return _unpack(await peek(redis, keys, set(map(sheet_of, tickets))))


async def redeem(redis: RedisClient, keys: Keys, entries: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """The same entries, each with its snapshot if it has one."""
    sheets = await read(redis, keys, filter(is_ticket, entries.values()))
    return {each: redeemed(entry, sheets) if is_ticket(entry) else entry for each, entry in entries.items()}


async def read_or_void(redis: RedisClient, plan: Plan, lease: int, tickets: list[bytes]) -> Sheets:
    """For a writer that takes these records over."""
    if names := {each[_NAME] for each in tickets if each.startswith(OPEN_TICKET, CONTENT_BYTES)}:
        # First, or their writer could drop its marks while we still may append the same rows.
        await redis.run([script("spill", prefix, *names) for prefix in plan.keys.prefixes])
    voids = dict.fromkeys(map(sheet_of, tickets), VOID)
    return _unpack(pairs(await redis.run(storing(plan, lease, voids, {}))))


async def releasable(redis: RedisClient, keys: Keys, held: list[bytes]) -> list[bytes]:
    """Of these identities and contents, those whose writers are done, and the sheets that only they need."""
    entries = await peek(redis, keys, {each[:-CONTENT_BYTES] for each in held})
    tickets = {each + entry[:CONTENT_BYTES]: entry for each, entry in entries.items() if is_ticket(entry)}
    own = {each: tickets[each] for each in held if each in tickets}
    sheets = await read(redis, keys, own.values())
    left = {identity: sum(each != NIL for each in sheet) for identity, sheet in sheets.items()}
    for ticket in own.values():
        if len(redeemed(ticket, sheets)) > CONTENT_BYTES:
            left[sheet_of(ticket)] -= 1
    return [
        *(each for each in held if each not in own or sheet_of(own[each]) in sheets),
        *(identity + bytes(CONTENT_BYTES) for identity, count in left.items() if not count),
    ]
