"""Sorts any number of records by time in bounded memory."""

import heapq
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import attrgetter
from typing import IO

import msgspec

from speculapro.ingest.ledger import no_scratch_space
from speculapro.ingest.reader import Accepted

RUN_ROWS = 50_000  # sorted in memory at once
BLOCK_ROWS = 50  # of each run, held in memory while runs are merged

_time = attrgetter("record.occurred_ms")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Accepted]).decode


def in_time_order(rows: Iterable[Accepted], run_rows: int = RUN_ROWS) -> Iterator[Accepted]:
    """Rows of one instant keep their order."""
    rows = iter(rows)
    run = sorted(islice(rows, run_rows), key=_time)
    if len(run) < run_rows:
        yield from run
        return
    with tempfile.TemporaryFile() as spill:
        runs = []
        while run:
            runs.append(_read_back(spill, spill.tell(), _write(spill, run)))
            run.clear()
            run = sorted(islice(rows, run_rows), key=_time)
        yield from heapq.merge(*runs, key=_time)


def _write(spill: IO[bytes], run: list[Accepted]) -> list[int]:
    blocks = (_encode(run[at : at + BLOCK_ROWS]) for at in range(0, len(run), BLOCK_ROWS))
    packed = [zlib.compress(block, 1) for block in blocks]  # /tmp is often small, or in memory
    try:
        spill.writelines(packed)
        spill.flush()
    except OSError as error:
        raise no_scratch_space(error) from None
    return [len(block) for block in packed]


def _read_back(spill: IO[bytes], offset: int, sizes: list[int]) -> Iterator[Accepted]:
    for size in sizes:
        yield from _decode(zlib.decompress(os.pread(spill.fileno(), size, offset)))
        offset += size
