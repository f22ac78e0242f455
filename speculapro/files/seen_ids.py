"""Notices IDs that come twice in the files being read."""

import msgspec

from speculapro.base.ledger import Ledger
from speculapro.records.identity import Digest, Match, compare, digest_of
from speculapro.records.model import Record
from speculapro.records.wire import Unreadable, quoted

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[Digest, int, int]).decode  # with the file's number and the line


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
