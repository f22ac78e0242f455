"""One step's rows in a file, which is read back from the disk before they go."""

import gzip
import hashlib
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile
from uuid import uuid4

import msgspec

from speculapro.base.errors import Unavailable


class _Line(msgspec.Struct):
    table: str
    row: msgspec.Raw


class Archive:
    def __init__(self, folder: Path, exits: ExitStack) -> None:
        self._path = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid4().hex[:12]}.jsonl.gz"
        self._partial = self._path.with_suffix(".partial")
        self._exits, self._digest = exits, hashlib.sha256()
        self._file: gzip.GzipFile | None = None

    def add(self, table: str, rows: list[str]) -> None:
        if self._file is None:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._partial.touch(0o600)
            self._exits.callback(self._partial.unlink, missing_ok=True)
            self._file = self._exits.enter_context(gzip.GzipFile(self._partial, "wb", compresslevel=4))
        # JSON has line breaks only between values.
        lines = "".join(
            f'{{"table":"{table}","row":{" ".join(row.split(chr(10)))}}}\n' for row in rows
        ).encode()
        self._digest.update(lines)
        self._file.write(lines)

    def confirm(self, removed: Counter[str]) -> None:
        if self._file is None:
            return
        self._file.close()
        _flush(self._partial)
        digest, found = hashlib.sha256(), Counter[str]()
        with gzip.open(self._partial) as file:
            for line in file:
                digest.update(line)
                found[msgspec.json.decode(line, type=_Line).table] += 1
        if found != removed or digest.digest() != self._digest.digest():
            raise OSError(
                f"{found.total():,} rows were read back, and are not the {removed.total():,} written"
            )
        self._partial.rename(self._path)
        for folder in self._path.parents[:3]:  # which may be new too
            _flush(folder)


def _flush(path: Path) -> None:
    """To the disk, and out of the cache, so that reading it tests the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)


def require_writable(folder: Path) -> None:
    """A wrong folder must show now, and not in the year in which the first rows are due."""
    with archiving(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()


@contextmanager
def archiving(folder: Path) -> Iterator[Archive]:
    try:
        with ExitStack() as exits:
            yield Archive(folder, exits)
    except (OSError, EOFError, zlib.error, msgspec.DecodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Unavailable(f"cannot archive in {folder}: {cause}; what is not archived stays") from None
