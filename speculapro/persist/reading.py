"""From messages to each workspace's records. It needs no rules, so a bad one cannot stop the storing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from confluent_kafka import Message

from speculapro.db.connect import Connection
from speculapro.db.stored import Place, Stored
from speculapro.records.model import Workspace
from speculapro.records.normalise import Normaliser, clock_ms
from speculapro.records.wire import Unreadable, parse, quoted
from speculapro.stream.batch import received_ms
from speculapro.stream.decoding import UNKNOWN_WORKSPACE
from speculapro.workspaces import registry


@dataclass
class Read:
    groups: list[tuple[Workspace, list[Stored]]] = field(default_factory=list)  # in the order of locking
    unreadable: list[tuple[Message, Unreadable]] = field(default_factory=list)


class Reader:
    def __init__(self, hash_key: bytes) -> None:
        self._hash_key = hash_key
        self._normalisers: dict[str, Normaliser] = {}  # what they use of a workspace never changes

    async def read(
        self, conn: Connection, topic_id: str, messages: Iterable[Message], now_ms: int = 0
    ) -> Read:
        """`now_ms` stands in for each message's own receipt time."""
        read, unknown, read_at_ms = Read(), set[str](), clock_ms()
        by_tenant: dict[str, list[Stored]] = defaultdict(list)
        for message in messages:
            try:
                wire = parse(message.value() or b"")
                tenant = wire.tenant
                normaliser = self._normalisers.get(tenant) or await self._find(conn, tenant, unknown)
                record = normaliser.record(wire, now_ms or received_ms(message, read_at_ms))
            except Unreadable as error:
                read.unreadable.append((message, error))
            else:
                place = Place(topic_id, message.partition() or 0, message.offset() or 0)
                by_tenant[tenant].append(Stored(record, place))
        read.groups = [(self._normalisers[name].workspace, by_tenant[name]) for name in sorted(by_tenant)]
        return read

    async def _find(self, conn: Connection, tenant: str, unknown: set[str]) -> Normaliser:
        if tenant in unknown or not (found := await registry.find_with_revision(conn, tenant)):
            unknown.add(tenant)
            raise Unreadable(f"there is no workspace {quoted(tenant)}", "tenant", UNKNOWN_WORKSPACE)
        normaliser = self._normalisers[tenant] = Normaliser(found[0], self._hash_key)
        return normaliser
