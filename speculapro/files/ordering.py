"""Sorts any number of records by time in bounded memory."""

import heapq
import os
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from operator import attrgetter

import msgspec
import zstandard

from speculapro.base.ledger import no_scratch_space
from speculapro.files.reader import Accepted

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
    with closing(Spill()) as spill:
        runs = []
        while run:
            runs.append(spill.keep(run))
            run.clear()
            run = sorted(islice(rows, run_rows), key=_time)
        yield from heapq.merge(*runs, key=_time)


class Spill:
    """Rows set aside in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._compress = zstandard.ZstdCompressor(level=1).compress
        self._decompress = zstandard.ZstdDecompressor().decompress

    def keep(self, rows: list[Accepted]) -> Iterator[Accepted]:
        """Gives them back, a block at a time, until `close`."""
        blocks = (_encode(rows[at : at + BLOCK_ROWS]) for at in range(0, len(rows), BLOCK_ROWS))
        packed = [self._compress(block) for block in blocks]  # /tmp is often small, or in memory
        offset = self._file.tell()
        try:
            self._file.writelines(packed)
            self._file.flush()
        except OSError as error:
            raise no_scratch_space(error) from None
        return self._read_back(offset, array("I", map(len, packed)))

    def close(self) -> None:
        with suppress(OSError):  # a failed write is tried again here, and has been reported
            self._file.close()

    def _read_back(self, offset: int, sizes: Iterable[int]) -> Iterator[Accepted]:
        for size in sizes:
            yield from _decode(self._decompress(os.pread(self._file.fileno(), size, offset)))
            offset += size
