"""Rolls a busy entity's rows up into pages of buckets. Day buckets are split at local midnight."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator

import cython

from speculapro.features.kernel.distinct import sketch_of
from speculapro.features.windows import DAYS, RESOLUTIONS, Resolution, local_minute

if not cython.compiled:  # otherwise setup.py and the .pxd file supply them
    from speculapro.features.kernel.layout import (
        ADJUSTS,
        EXACT_UP_TO,
        FLOW_MASK,
        HALF,
        HOUR_MASK,
        KIND_MASK,
        ROW_TRAITS,
        ROW_WORDS,
        SKETCH_BYTES,
        STATUS_MASK,
        UNREADABLE,
        WITHDRAWAL,
        WORD_BYTES,
    )
    from speculapro.features.kernel.rows import amount_of, party_of, time_of
    from speculapro.features.kernel.words import words

CELL = struct.Struct("<QIIdddd")  # traits, count, start, total, least, most, squared deviations
GROUP = struct.Struct("<HHI")  # parties listed, direction and status, start

# What arrived for one page: amounts by start and traits, or parties by start, direction and status.
Arrivals = defaultdict[tuple[int, int], list[int]]
Pages = defaultdict[int, Arrivals]


def day_page_id(time_s: int) -> int:
    """Of the page that has the amounts of that day."""
    return int(2 * DAYS.number << HALF | time_s - time_s % DAYS.page_s)


def has_expired(page_id: int, clock_s: int) -> bool:
    resolution = RESOLUTIONS[page_id >> HALF >> 1]
    return (page_id & 0xFFFFFFFF) + resolution.page_s <= resolution.first_kept_s(clock_s)


def roll_up(rows: bytes, pages: dict[int, bytes], clock_s: int, timezone: str) -> dict[int, bytes]:
    """The pages that change when these base rows are added to `pages`."""
    changed = {}
    for resolution in RESOLUTIONS:
        for page_id, arrivals in _sort_into_pages(rows, resolution, clock_s, timezone).items():
            merge = _merge_parties if page_id >> HALF & 1 else _merge_cells
            changed[page_id] = merge(pages.get(page_id, b""), arrivals)
    return changed


def _sort_into_pages(rows: bytes, resolution: Resolution, clock_s: int, timezone: str) -> Pages:
    by_page: Pages = defaultdict(lambda: defaultdict(list))
    row: cython.p_ulonglong = words(rows)
    first_kept_s: cython.longlong = resolution.first_kept_s(clock_s)
    width_s: cython.longlong = resolution.width_s
    page_s: cython.longlong = resolution.page_s
    slot: cython.longlong = 2 * resolution.number
    at: cython.Py_ssize_t
    for at in range(0, len(rows) // WORD_BYTES, ROW_WORDS):
        time_s: cython.longlong = time_of(row, at)
        if time_s < first_kept_s:
            continue
        start_s: cython.longlong = time_s - time_s % width_s
        if resolution is DAYS:
            start_s = max(start_s, local_minute(timezone, time_s // 60).starts_s[0])
        page_start_s: cython.longlong = time_s - time_s % page_s
        by_page[slot << HALF | page_start_s][start_s, row[at + ROW_TRAITS]].append(amount_of(row, at))
        # No feature counts the parties of withdrawals. Their group shows that a count may be too high.
        if party_of(row, at) and not ADJUSTS < row[at + ROW_TRAITS] & KIND_MASK < WITHDRAWAL:
            flow: cython.ulonglong = row[at + ROW_TRAITS] & FLOW_MASK
            if row[at + ROW_TRAITS] & HOUR_MASK == UNREADABLE:  # puts a count in doubt, as a withdrawal does
                flow |= STATUS_MASK
            by_page[(slot + 1) << HALF | page_start_s][start_s, flow].append(party_of(row, at))
    return by_page


def _merge_cells(page: bytes, arrivals: Arrivals) -> bytes:
    cells = {(cell[2], cell[0]): cell for cell in CELL.iter_unpack(page)}
    count: cython.longlong
    total: cython.double
    least: cython.double
    most: cython.double
    squares: cython.double
    amount: cython.double
    for (start_s, traits), amounts in arrivals.items():
        empty = (traits, 0, start_s, 0.0, amounts[0], 0.0, 0.0)
        _, count, _, total, least, most, squares = cells.get((start_s, traits), empty)
        for amount in amounts:
            if count:
                gap: cython.double = amount - total / count
                squares += gap * gap * count / (count + 1)
            count += 1
            total += amount
            least = min(least, amount)
            most = max(most, amount)
        cells[start_s, traits] = (traits, count, start_s, total, least, most, squares)
    return b"".join([CELL.pack(*cell) for cell in cells.values()])


def _merge_parties(page: bytes, arrivals: Arrivals) -> bytes:
    groups = dict(_groups(page))
    for key, parties in arrivals.items():
        listed, body = groups.get(key, (None, b""))
        if listed == 0:
            groups[key] = (0, sketch_of(parties, body))
            continue
        merged = dict.fromkeys([*array("Q", body), *parties])
        fits = len(merged) <= EXACT_UP_TO
        groups[key] = (len(merged), array("Q", merged).tobytes()) if fits else (0, sketch_of(merged))
    return b"".join([GROUP.pack(listed, key[1], key[0]) + body for key, (listed, body) in groups.items()])


def _groups(page: bytes) -> Iterator[tuple[tuple[int, int], tuple[int, bytes]]]:
    end = 0
    while end < len(page):
        listed, flow, start_s = GROUP.unpack_from(page, end)
        start = end + GROUP.size
        end = start + (WORD_BYTES * listed or SKETCH_BYTES)
        yield (start_s, flow), (listed, page[start:end])
