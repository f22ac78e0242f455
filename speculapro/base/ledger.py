"""A map that may outgrow memory, and is quick when most keys are new."""

import sqlite3

from speculapro.base.errors import Unavailable

RECENT_KEYS = 50_000  # held in memory, then written together
_FILTER_BITS = 2**27  # 16 MiB: after ten million keys, one new key in 14 is looked for on disk


class Ledger:
    def __init__(self, recent_keys: int = RECENT_KEYS) -> None:
        self._limit = recent_keys
        self._recent: dict[bytes, bytes] = {}
        self._written = bytearray()  # a Bloom filter of the keys on disk
        self._disk = sqlite3.connect("")  # a private temporary file, gone once it is closed
        self._disk.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID"
        )

    def get(self, key: bytes) -> bytes | None:
        value = self._recent.get(key)
        if value is None and self._written:
            bit = hash(key) % _FILTER_BITS
            if self._written[bit >> 3] >> (bit & 7) & 1:
                row = self._disk.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
                value = row and row[0]
        return value

    def put(self, key: bytes, value: bytes) -> None:
        self._recent[key] = value
        if len(self._recent) >= self._limit:
            self._write()

    def close(self) -> None:
        self._disk.close()

    def _write(self) -> None:
        self._written = written = self._written or bytearray(_FILTER_BITS // 8)
        for key in self._recent:
            bit = hash(key) % _FILTER_BITS
            written[bit >> 3] |= 1 << (bit & 7)
        entries = ((key, self._recent[key]) for key in sorted(self._recent))
        try:
            self._disk.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries)
        except sqlite3.OperationalError as error:
            raise no_scratch_space(error) from None
        self._recent.clear()


def no_scratch_space(error: Exception) -> Unavailable:
    return Unavailable(f"cannot write a temporary file ({error}); free some space, or set TMPDIR")
