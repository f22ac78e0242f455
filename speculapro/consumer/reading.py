"""Decodes messages for storing. It needs no rules, so a bad one cannot stop the persister."""

from collections.abc import Iterable
from dataclasses import dataclass

from confluent_kafka import Message

from speculapro.consumer.decoding import Decoder
from speculapro.records.model import Workspace
from speculapro.records.normalise import Normaliser
from speculapro.records.wire import Unreadable
from speculapro.services.postgres.connect import Connection
from speculapro.workspace import registry
from speculapro.workspace.stored_records import Place, StoredRecord


@dataclass
class Read:
    groups: list[tuple[Workspace, list[StoredRecord]]]  # in the order of locking
    unreadable: list[tuple[Message, Unreadable]]


class Reader:
    def __init__(self, hash_key: bytes) -> None:
        self._hash_key = hash_key
        self._normalisers: dict[str, Normaliser] = {}  # what they use of a workspace never changes
        self._decoder = Decoder(self._find)
        self._conn: Connection | None = None

    async def read(
        self, conn: Connection, topic_id: str, messages: Iterable[Message], now_ms: int = 0
    ) -> Read:
        """`now_ms` stands in for each message's own receipt time."""
        if conn is not self._conn:  # a restored database may lack a workspace, or have another of its name
            self._conn, self._normalisers = conn, {}
        decoded = await self._decoder.decode(conn, topic_id, messages, now_ms)
        groups = [
            (
                group.workspace,
                [
                    StoredRecord(record, Place(topic_id, message.partition() or 0, message.offset() or 0))
                    for record, message in zip(group.records, group.messages, strict=True)
                ],
            )
            for group in decoded.groups
        ]
        return Read(groups, decoded.unreadable)

    async def _find(self, conn: Connection, tenant: str) -> Normaliser | None:
        if tenant not in self._normalisers and (found := await registry.find_with_revision(conn, tenant)):
            self._normalisers[tenant] = Normaliser(found[0], self._hash_key)
        return self._normalisers.get(tenant)
