"""What "the same payment" means, for everything that meets an ID a second time."""

from enum import Enum, auto
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from speculapro.records.model import Record

Identity = tuple[str, str]  # external ID and direction
CONFLICT_REASON = "is already stored for a payment with other details"

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


class Digest(NamedTuple):
    """Enough of a record to compare a later one with. It is stored, so its hashes must never change."""

    content: int  # of the amount as sent, its currency and the parties
    # Rows stored before these three were added lack them.
    type: str | None = None
    status: str | None = None
    details: int | None = None


class Match(Enum):
    REPEAT = auto()
    OTHER_STATUS = auto()  # the same payment, reported again: its time and details may have moved on
    CONFLICT = auto()


def identity_of(record: Record) -> Identity:
    return record.external_id, record.direction


def parties_of(record: Record) -> tuple[str, str, str]:
    return record.customer, record.account, record.counterparty.fingerprint if record.counterparty else ""


def digest_of(record: Record) -> Digest:
    """Leaves out the base amount, which a changed rate alters, and `backfill`."""
    other = record.counterparty.fingerprint if record.counterparty else ""
    amount = record.original_amount.normalize()
    content = f"{amount!s}\0{record.currency}\0{record.customer}\0{record.account}\0{other}".encode()
    details = (
        record.occurred_ms, record.channel, record.device, record.country, record.network,
        record.location, record.attributes, record.reverses,
    )  # fmt: skip
    # 63 bits, to fit a bigint.
    return Digest(
        xxh3_64_intdigest(content) >> 1, record.type, record.status, xxh3_64_intdigest(_encode(details)) >> 1
    )


def compare(first: Digest, later: Digest) -> Match:
    """How a record relates to the first one with its identity."""
    if first.content != later.content:
        return Match.CONFLICT
    if first.details is None or first == later:
        return Match.REPEAT
    if first.type == later.type and first.status != later.status:
        return Match.OTHER_STATUS
    return Match.CONFLICT


def conflicts(first: Digest, record: Record) -> bool:
    return compare(first, digest_of(record)) is Match.CONFLICT
