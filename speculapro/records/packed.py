"""Records in a compact form, for keeping a while. Redis holds it, so a new field of `Record` goes last."""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import asdict, astuple

from speculapro.records.model import Place, Record, StoredRecord


class _Positional(Record, array_like=True, kw_only=True):
    pass


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Positional).decode
_decode_all = msgspec.msgpack.Decoder(list[_Positional]).decode
_decode_placed = msgspec.msgpack.Decoder(list[tuple[_Positional, Place]]).decode


def unpack(packed: msgspec.Raw) -> Record:
    """From the MessagePack of its `astuple`."""
    return Record(**asdict(_decode(packed)))


def pack_all(records: Iterable[Record]) -> bytes:
    return _encode(list(map(astuple, records)))


def unpack_all(packed: bytes) -> Sequence[Record]:
    """Quickly, but of a subclass, so that none equals its original."""
    return _decode_all(packed)


def pack_placed(records: list[StoredRecord]) -> bytes:
    return _encode([(astuple(each.record), each.place) for each in records])


def unpack_placed(packed: bytes) -> list[StoredRecord]:
    return [StoredRecord(Record(**asdict(fields)), place) for fields, place in _decode_placed(packed)]
