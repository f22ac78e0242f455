"""IDs for rows that have none, and notice of IDs that come twice. Both remember on disk, not in memory."""

import sqlite3
from hashlib import blake2b

import msgspec
from xxhash import xxh3_64_digest, xxh3_128_digest

from speculapro.records.model import Record
from speculapro.records.money import EXACT

_encode = msgspec.json.Encoder(order="deterministic").encode


def _scratch_database(schema: str) -> sqlite3.Connection:
    database = sqlite3.connect("")  # a private temporary file, gone once it is closed
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; {schema}")
    return database


def _payment(record: Record) -> list[object]:
    """What makes a payment the one it is, however the file spells it. Its status and rate may change."""
    return [
        record.occurred_ms,
        record.customer,
        record.account,
        record.direction,
        record.type,
        record.channel,
        f"{record.original_amount.normalize(EXACT):f}",
        record.currency,
        record.counterparty.fingerprint if record.counterparty else "",
    ]


class DerivedIds:
    """An ID from a row's content and from how many rows just like it came before in the file.

    So exports that overlap give a payment one ID, wherever it stands, and identical rows stay separate.
    """

    def __init__(self) -> None:
        # Keyed by time first: most files are in time order, and then the index only grows at its end.
        self._seen = _scratch_database(
            "CREATE TABLE seen (ms INTEGER, digest BLOB, n INTEGER, PRIMARY KEY (ms, digest)) WITHOUT ROWID"
        )

    def next_id(self, record: Record) -> str:
        digest = blake2b(_encode([*_payment(record), record.attributes]), digest_size=12).digest()
        key = (record.occurred_ms, digest)
        if self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, 1)", key).rowcount:
            return digest.hex()
        self._seen.execute("UPDATE seen SET n = n + 1 WHERE ms = ? AND digest = ?", key)
        (count,) = self._seen.execute("SELECT n FROM seen WHERE ms = ? AND digest = ?", key).fetchone()
        return f"{digest.hex()}-{count}"

    def close(self) -> None:
        self._seen.close()


class Earlier(msgspec.Struct):
    place: str
    is_same_payment: bool


class SeenIds:
    def __init__(self) -> None:
        self._seen = _scratch_database(
            "CREATE TABLE seen (identity BLOB PRIMARY KEY, payment BLOB, file INT, line INT) WITHOUT ROWID"
        )
        self._files: dict[str, int] = {}

    def earlier(self, record: Record, file: str, line: int) -> Earlier | None:
        """The row that first had this record's identity; None if this is the first."""
        identity = xxh3_128_digest(f"{record.direction}\0{record.external_id}".encode())
        # A pending payment and its completion may carry different times.
        payment = xxh3_64_digest(_encode(_payment(record)[1:]))
        row = (identity, payment, self._files.setdefault(file, len(self._files)), line)
        if self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?)", row).rowcount:
            return None
        first = self._seen.execute("SELECT payment, file, line FROM seen WHERE identity = ?", (identity,))
        first_payment, first_file, first_line = first.fetchone()
        return Earlier(f"{list(self._files)[first_file]}:{first_line}", first_payment == payment)

    def close(self) -> None:
        self._seen.close()
