"""IDs for rows that have none."""

from hashlib import blake2b

import msgspec

from speculapro.base.ledger import Ledger
from speculapro.records.model import Record
from speculapro.records.money import EXACT

_encode = msgspec.json.Encoder(order="deterministic").encode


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
