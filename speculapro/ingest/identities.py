"""IDs for rows that have none, and notice of IDs that come twice."""

import struct
from hashlib import blake2b

import msgspec
from xxhash import xxh3_64_intdigest

from speculapro.ingest.ledger import Ledger
from speculapro.records.model import Record
from speculapro.records.money import EXACT
from speculapro.records.wire import Unreadable, quoted

_encode = msgspec.json.Encoder(order="deterministic").encode
_FIRST_SEEN = struct.Struct("QIQ")  # the payment's digest, its file and its line


def _payment(record: Record) -> tuple[str, ...]:
    """What makes a payment the one it is, however the file spells it. Its status and rate may change."""
    return (
        record.customer,
        record.account,
        record.direction,
        record.type,
        record.channel,
        f"{record.original_amount.normalize(EXACT):f}",
        record.currency,
        record.counterparty.fingerprint if record.counterparty else "",
    )


class DerivedIds:
    """An ID from a row's content and from how many rows just like it came before in the file.

    So exports that overlap give a payment one ID, wherever it stands, and identical rows stay separate.
    """

    def __init__(self) -> None:
        self._counts = Ledger()

    def next_id(self, record: Record) -> str:
        content = _encode((record.occurred_ms, *_payment(record), record.attributes))
        digest = blake2b(content, digest_size=12).digest()
        # Time first: most files are in time order, and then the ledger only grows at its end.
        key = record.occurred_ms.to_bytes(6) + digest
        count = int(self._counts.get(key) or 0) + 1
        self._counts.put(key, b"%d" % count)
        return digest.hex() if count == 1 else f"{digest.hex()}-{count}"

    def close(self) -> None:
        self._counts.close()


class SeenIds:
    """An ID column that is not unique would silently drop payments, as the first record with an ID wins."""

    def __init__(self, several_files: bool = True) -> None:
        self.several_files = several_files  # within one file, derived IDs cannot repeat
        self._first = Ledger()
        self._files: dict[str, int] = {}

    def is_repeat(self, record: Record, file: str, line: int) -> bool:
        """Raises `Unreadable` if the ID came before on another payment."""
        identity = f"{record.external_id}\0{record.direction}".encode()
        # Not the time: a pending payment and its completion may carry different ones.
        payment = xxh3_64_intdigest(_encode(_payment(record)))
        first = self._first.get(identity)
        if first is None:
            file_number = self._files.setdefault(file, len(self._files))
            self._first.put(identity, _FIRST_SEEN.pack(payment, file_number, line))
            return False
        first_payment, file_number, first_line = _FIRST_SEEN.unpack(first)
        if first_payment != payment:
            place = f"{list(self._files)[file_number]}:{first_line}"
            raise Unreadable(f"{quoted(record.external_id)} is another payment's, at {place}", "external_id")
        return True

    def close(self) -> None:
        self._first.close()
