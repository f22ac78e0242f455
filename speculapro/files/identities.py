"""IDs for rows that have none, and notice of IDs that come twice."""

from hashlib import blake2b

import msgspec

from speculapro.base.ledger import Ledger
from speculapro.records.identity import Digest, Match, compare, digest_of
from speculapro.records.model import Record
from speculapro.records.money import EXACT
from speculapro.records.wire import Unreadable, quoted

_encode = msgspec.json.Encoder(order="deterministic").encode
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[Digest, int, int]).decode  # with the file's number and the line


def _named_by(record: Record) -> tuple[str, ...]:
    """With the time and the attributes, what an ID is derived from. Such IDs are stored, so this is fixed."""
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
        content = _encode((record.occurred_ms, *_named_by(record), record.attributes))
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

    def repeats(self, records: list[Record], file: str, line: int) -> list[bool]:
        """For one row's records. If an ID was another payment's, raises `Unreadable` and notes none."""
        new, repeats = [], []
        for record in records:
            key, digest = f"{record.external_id}\0{record.direction}".encode(), digest_of(record)
            first = self._first.get(key)
            repeats.append(first is not None)
            if first is None:
                new.append((key, digest))
                continue
            first_digest, file_number, first_line = _unpack(first)
            if compare(first_digest, digest) is Match.CONFLICT:
                place = f"{list(self._files)[file_number]}:{first_line}"
                reason = f"{quoted(record.external_id)} is another payment's, at {place}"
                raise Unreadable(reason, "external_id")
        file_number = self._files.setdefault(file, len(self._files))
        for key, digest in new:
            self._first.put(key, _pack((digest, file_number, line)))
        return repeats

    def close(self) -> None:
        self._first.close()
