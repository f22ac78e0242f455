"""Notices IDs that come twice in the files being read."""

import msgspec
from xxhash import xxh3_64_intdigest

from speculapro.base.ledger import Ledger
from speculapro.records.identity import Digest, digest_of, parties_of
from speculapro.records.lifecycle import payment_id_of
from speculapro.records.model import Record
from speculapro.records.wire import Unreadable, quoted


class _Seen(msgspec.Struct, array_like=True, gc=False):
    digest: Digest
    parties: int  # a hash of them, and of the ID that a reversal names
    occurred_ms: int
    amount_minor: int
    file: int
    line: int


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[_Seen]).decode


class SeenIds:
    """An ID column that is not unique would silently drop payments, as the first record with an ID wins.

    Rows may be in any order of time, so what an update does is left for the engine to say.
    """

    def __init__(self, several_files: bool = True) -> None:
        self.several_files = several_files  # within one file, derived IDs cannot repeat
        self._seen = Ledger()
        self._files: dict[str, int] = {}

    def overlaps(self, records: list[Record], file: str, line: int) -> list[int | None]:
        """For each of one row's records: None if it is a repeat, else how much of its amount is not new.

        If an ID was another payment's, raises `Unreadable` and notes none.
        """
        file_number = self._files.setdefault(file, len(self._files))
        new, overlaps = [], list[int | None]()
        for record in records:
            key = f"{record.external_id}\0{record.direction}".encode()
            parties = xxh3_64_intdigest("\0".join((*parties_of(record), payment_id_of(record))).encode())
            own = _Seen(
                digest_of(record), parties, record.occurred_ms, record.amount_minor, file_number, line
            )
            earlier = _unpack(packed) if (packed := self._seen.get(key)) else []
            if earlier and any(each.digest == own.digest for each in earlier):
                overlaps.append(None)
                continue
            if earlier and (other := _in_conflict(earlier, own)):
                place = f"{list(self._files)[other.file]}:{other.line}"
                reason = f"{quoted(record.external_id)} is another payment's, at {place}"
                raise Unreadable(reason, "external_id")
            seen = [*earlier, own]
            overlaps.append(_latest_minor(earlier) + own.amount_minor - _latest_minor(seen) if earlier else 0)
            new.append((key, seen))
        for key, seen in new:
            self._seen.put(key, _pack(seen))
        return overlaps

    def close(self) -> None:
        self._seen.close()


def _in_conflict(earlier: list[_Seen], own: _Seen) -> _Seen | None:
    """A status can come a second time only if the payment failed and was tried again."""
    if own.parties != earlier[0].parties:
        return earlier[0]
    has_failed = any(each.digest.status == "failed" for each in earlier) and own.digest.status != "reversal"
    rivals = earlier[-1:] if has_failed else earlier
    return next((each for each in rivals if each.digest.status == own.digest.status), None)


def _latest_minor(seen: list[_Seen]) -> int:
    def stage(each: _Seen) -> tuple[bool, bool, int]:
        return each.digest.status == "completed", each.digest.status == "pending", each.occurred_ms

    return max(reversed(seen), key=stage).amount_minor
