"""From messages to each workspace's records."""

from dataclasses import dataclass, field
from operator import itemgetter

from confluent_kafka import Message

from speculapro.db.connect import Connection
from speculapro.records.model import Record
from speculapro.records.normalise import Normaliser, clock_ms
from speculapro.records.wire import KINDS, Unreadable, Wire, parse, quoted
from speculapro.stream.batch import received_ms
from speculapro.stream.setups import Prepared, Setups

UNKNOWN_WORKSPACE = "unknown_workspace"
REASONS = (*KINDS, UNKNOWN_WORKSPACE)


@dataclass
class Decoded:
    groups: list[tuple[Prepared, list[Record]]] = field(default_factory=list)  # in the order of locking
    unreadable: list[tuple[Message, Unreadable]] = field(default_factory=list)


async def decode(conn: Connection, setups: Setups, messages: list[Message]) -> Decoded:
    """The messages come one partition after another."""
    decoded = Decoded()
    by_tenant: dict[str, list[tuple[Message, Wire]]] = {}
    for message in messages:
        try:
            wire = parse(message.value() or b"")
        except Unreadable as error:
            decoded.unreadable.append((message, error))
        else:
            by_tenant.setdefault(wire.tenant, []).append((message, wire))
    for tenant, wires in by_tenant.items():
        if prepared := await setups.get(conn, tenant):
            decoded.groups.append((prepared, _normalise(prepared.normaliser, wires, decoded)))
        else:
            unknown = Unreadable(f"there is no workspace {quoted(tenant)}", "tenant", UNKNOWN_WORKSPACE)
            decoded.unreadable += [(message, unknown) for message, _ in wires]
    decoded.groups.sort(key=lambda group: group[0].workspace.id)
    return decoded


def _normalise(normaliser: Normaliser, wires: list[tuple[Message, Wire]], decoded: Decoded) -> list[Record]:
    """Partitions are merged by time, for entities that several of them feed. Each keeps its own order."""
    timed: list[tuple[int, Record]] = []
    partition, newest_ms, now_ms = None, 0, clock_ms()
    for message, wire in wires:
        try:
            record = normaliser.record(wire, received_ms(message, now_ms))
        except Unreadable as error:
            decoded.unreadable.append((message, error))
            continue
        if message.partition() != partition:
            partition, newest_ms = message.partition(), 0
        if record.occurred_ms > newest_ms:
            newest_ms = record.occurred_ms
        timed.append((newest_ms, record))
    timed.sort(key=itemgetter(0))
    return [record for _, record in timed]
