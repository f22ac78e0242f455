"""Stores a work's snapshots. The first one stored for a record wins, and is what its rules see."""

from typing import Any

from speculapro.features import sheets
from speculapro.features.snapshots import (
    CONTENT_BYTES,
    extended_entry,
    first_entry,
    first_snapshot,
    pairs,
    storing,
)
from speculapro.features.work import Work
from speculapro.services.redis import Command, RedisClient


async def save_snapshots(redis: RedisClient, work: Work, extra: list[Command]) -> list[Any]:
    """Returns the replies to `extra`, which share the trip."""
    plan, readings, own_sheets = work.plan, work.readings, _sheets_of(work)
    alone = [each for each in work.unsaved if each not in work.tickets]
    entries = own_sheets | work.adopted | _entries_of(work, alone)
    work.also_held += [identity + entry[:CONTENT_BYTES] for identity, entry in own_sheets.items()]
    extra_replies: list[Any] = []
    while entries or work.incomplete or extra:
        replaced, work.incomplete = work.incomplete, {}
        for identity, entry in replaced.items():
            if reading := readings[identity]:
                entries[identity] = extended_entry(plan, entry, reading)
        commands = storing(plan, work.lease, entries, replaced)
        replies = await redis.run(commands + extra)
        extra_replies += replies[len(commands) :]
        voided = set()
        for identity, entry in pairs(replies[: len(commands)]).items():
            if identity not in own_sheets:
                work.shared.add(identity)
                if readings[identity] and (identity in replaced or entry != entries[identity]):
                    await work.take_reading(identity, entry)
            elif entry == sheets.VOID:
                voided.add(identity)
                work.also_held.append(identity + entry[:CONTENT_BYTES])  # a decision releases nothing
        entries, extra = _entries_of(work, _on_sheets(work, voided)) if voided else {}, []
    return extra_replies


def _sheets_of(work: Work) -> dict[bytes, bytes]:
    plan, tickets, readings, records = work.plan, work.tickets, work.readings, work.records
    holders, positions, packed = [b""] * work.tickets_given, work.positions, {}
    for identity in work.unsaved:
        if (number := tickets.get(identity)) is not None:
            holders[number] = identity
    for first in range(0, len(holders), sheets.SHEET_RECORDS):
        if any(part := holders[first : first + sheets.SHEET_RECORDS]):
            packed[sheets.sheet_id(work.name, first)] = sheets.pack(
                [first_snapshot(plan, readings[it], records[positions[it]]) if it else None for it in part]
            )
    return packed


def _on_sheets(work: Work, sheet_ids: set[bytes]) -> list[bytes]:
    ticketed = (each for each in work.unsaved if each in work.tickets)
    return [each for each in ticketed if sheets.sheet_id(work.name, work.tickets[each]) in sheet_ids]


def _entries_of(work: Work, identities: list[bytes]) -> dict[bytes, bytes]:
    return {
        each: first_entry(
            work.plan, work.contents[each], work.readings[each], work.records[work.positions[each]]
        )
        for each in identities
    }
