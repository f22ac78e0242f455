"""Bytes and lines from a file, a pipe or standard input, gzipped or not."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from speculapro.base.errors import Invalid
from speculapro.files.tables.model import Row

MAX_LINE = 1024 * 1024
HEAD_LINES = 100  # the header is looked for among these

READ_ERRORS = (EOFError, OSError, zlib.error, UnicodeError)
_GZIP = b"\x1f\x8b"
_UNDECODED = re.compile("[\udc80-\udcff]")


class _Counted(io.RawIOBase):
    """Reports what is read, and fills every read, so that a peek at a pipe sees as much as at a file."""

    def __init__(self, stream: IO[bytes], on_bytes: Callable[[int], None] | None) -> None:
        self._stream = stream
        self._on_bytes = on_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        if self._on_bytes:
            self._on_bytes(len(data))
        return len(data)


@contextmanager
def open_source(
    path: Path, name: str, on_bytes: Callable[[int], None] | None
) -> Iterator[tuple[io.BufferedIOBase, bytes]]:
    """The uncompressed stream, and its first bytes."""
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            stream: io.BufferedReader | gzip.GzipFile = io.BufferedReader(_Counted(file, on_bytes), 1 << 16)
            if stream.peek(4).startswith(_GZIP):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            start = stream.peek(4)[:4]
        except READ_ERRORS as error:
            raise Invalid(f"{name}: {read_failure(error)}") from None
        yield stream, start


def read_failure(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"the file is cut off or damaged ({error}); get it again"


class Lines:
    """Numbered lines with their endings. A byte that is not in the encoding spoils only its own line."""

    def __init__(self, name: str, stream: Any, start: bytes, encoding: str) -> None:
        self.name = name
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-16"
        elif start.startswith(codecs.BOM_UTF8):
            encoding = "utf-8"
        elif b"\0" in start and not encoding:
            raise Invalid(f"{name}: not UTF-8 text; save it as UTF-8, or set `encoding` in a mapping")
        self._encoding = encoding or "utf-8"
        self._damage: Row | None = None
        self._rest = self._read(io.TextIOWrapper(stream, self._encoding, "surrogateescape", newline=""))
        self.head = self._read_head()

    def __iter__(self) -> Iterator[tuple[int, str]]:
        return chain(self.head, self._rest)

    def problem(self, text: str) -> str:
        if len(text) >= MAX_LINE:
            return f"the line is longer than {MAX_LINE:,} characters"
        if not text.isascii() and _UNDECODED.search(text):
            return (
                f"the text is not {self._encoding.upper()}; save the file as UTF-8, "
                "or set `encoding` in a mapping (such as windows-1252)"
            )
        return ""

    def with_damage(self, rows: Iterator[Row]) -> Iterator[Row]:
        """The rows, then one that says so if the file ended early."""
        yield from rows
        if self._damage:
            yield self._damage

    def _read_head(self) -> list[tuple[int, str]]:
        head: list[tuple[int, str]] = []
        for number, line in self._rest:
            if head or line.strip():
                head.append((number, line))
            if len(head) == HEAD_LINES or len(line) >= MAX_LINE:
                break
        if not head:
            raise Invalid(f"{self.name}: {self._damage.problem if self._damage else 'the file is empty'}")
        return head

    def _read(self, text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
        number = 0
        try:
            while line := text.readline(MAX_LINE):
                number += 1
                # Files joined with cat have a byte order mark wherever one of them starts.
                yield number, line.removeprefix("\ufeff")
                while len(line) == MAX_LINE and not line.endswith(("\n", "\r")):
                    line = text.readline(MAX_LINE)
        except READ_ERRORS as error:
            self._damage = Row(number + 1, {}, read_failure(error))
