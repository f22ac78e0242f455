"""What identifies a hit."""

from hashlib import blake2b
from uuid import UUID

from speculapro.records.model import Record


def hit_id(workspace_id: UUID, record: Record, rule: str, version: int) -> UUID:
    """The same for every evaluation of one record by one rule version. No part can hold a NUL."""
    identity = f"{record.external_id}\0{record.direction}\0{rule}\0{version}".encode()
    if record.update:
        identity += b"\0%d" % record.update
    return derived_id(workspace_id, identity)


def derived_id(workspace_id: UUID, identity: bytes) -> UUID:
    digest = bytearray(blake2b(workspace_id.bytes + identity, digest_size=16, person=b"hit").digest())
    digest[6] = digest[6] & 0x0F | 0x80  # UUID version 8: made in a way of our own
    digest[8] = digest[8] & 0x3F | 0x80
    return UUID(bytes=bytes(digest))
