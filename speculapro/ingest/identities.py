"""IDs for rows that have none, and notice of IDs that come twice. Both remember on disk, not in memory."""

import sqlite3
from hashlib import blake2b

import msgspec
from xxhash import xxh3_64_digest

from speculapro.records.model import Record
from speculapro.records.money import EXACT
from speculapro.records.wire import Unreadable, quoted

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


class SeenIds:
    """An ID column that is not unique would silently drop payments, as the first record with an ID wins."""

    def __init__(self) -> None:
        self._seen = _scratch_database(
            "CREATE TABLE seen (identity BLOB PRIMARY KEY, payment BLOB, file INT, line INT) WITHOUT ROWID"
        )
        self._files: dict[str, int] = {}

    def repeats(self, records: list[Record], file: str, line: int) -> list[bool]:
        """For each record of a row, whether it came before. Raises `Unreadable` if its ID is another's."""
        place = (self._files.setdefault(file, len(self._files)), line)
        found = []
        for record in records:
            # In ID order, which files mostly follow, the index only grows at its end.
            identity = f"{record.external_id}\0{record.direction}".encode()
            # Not the time: a pending payment and its completion may carry different ones.
            payment = xxh3_64_digest(_encode(_payment(record)[1:]))
            row = (identity, payment, *place)
            is_new = self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?)", row).rowcount
            if not is_new:
                self._require_same(identity, payment, record)
            found.append(not is_new)
        return found

    def close(self) -> None:
        self._seen.close()

    def _require_same(self, identity: bytes, payment: bytes, record: Record) -> None:
        query = "SELECT payment, file, line FROM seen WHERE identity = ?"
        first_payment, file, line = self._seen.execute(query, (identity,)).fetchone()
        if first_payment != payment:
            place = f"{list(self._files)[file]}:{line}"
            raise Unreadable(f"{quoted(record.external_id)} is another payment's, at {place}", "external_id")
