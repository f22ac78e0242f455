"""From messages to each workspace's records. The stream and the persister read them alike."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from uuid import UUID

from confluent_kafka import Message

from speculapro.consumer.batch import received_ms
from speculapro.records.model import Place, Record, StoredRecord, Workspace
from speculapro.records.normalise import Normaliser, clock_ms
from speculapro.records.wire import KINDS, Unreadable, Wire, parse, quoted
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.registry import find_several, find_with_revision, is_name

SQL = load_queries(__file__)
UNKNOWN_WORKSPACE = "unknown_workspace"
REASONS = (*KINDS, UNKNOWN_WORKSPACE)

FindNormaliser = Callable[[Connection, str], Awaitable[Normaliser | None]]
Refresh = Callable[[Connection, Iterable[str]], Awaitable[None]]
_Parsed = list[tuple[Message, Wire]]


@dataclass
class Group:
    workspace: Workspace
    records: list[Record]
    messages: list[Message]  # one for each record

    def place_of(self, topic_id: str, position: int) -> Place:
        message = self.messages[position]
        return Place(topic_id, message.partition() or 0, message.offset() or 0)

    def with_places(self, topic_id: str) -> list[StoredRecord]:
        return [StoredRecord(record, self.place_of(topic_id, at)) for at, record in enumerate(self.records)]

    def merge_partitions(self) -> None:
        """By time, for entities that several of them feed. Each keeps its own order."""
        newest_ms: dict[int | None, int] = {}
        timed = []
        for record, message in zip(self.records, self.messages, strict=True):
            partition = message.partition()
            newest_ms[partition] = time_ms = max(record.occurred_ms, newest_ms.get(partition, 0))
            timed.append((time_ms, record, message))
        timed.sort(key=itemgetter(0))
        self.records, self.messages = [each[1] for each in timed], [each[2] for each in timed]


@dataclass
class Decoded:
    groups: list[Group] = field(default_factory=list)  # in the order of locking
    unreadable: list[tuple[Message, Unreadable]] = field(default_factory=list)


class Normalisers:
    """Finds workspaces without loading their rules, so that a bad rule cannot stop the persister."""

    def __init__(self, hash_key: bytes) -> None:
        self._hash_key = hash_key
        self._known: dict[str, Normaliser] = {}

    async def refresh(self, conn: Connection, tenants: Iterable[str]) -> None:
        """After a deletion or a restore, a name may have no workspace, or another."""
        names = [name for name in tenants if name in self._known]
        current = {workspace for workspace, _ in await find_several(conn, names)} if names else set()
        for name in names:
            if self._known[name].workspace not in current:
                del self._known[name]

    async def find(self, conn: Connection, tenant: str) -> Normaliser | None:
        if tenant not in self._known and (found := await find_with_revision(conn, tenant)):
            self._known[tenant] = Normaliser(found[0], self._hash_key, reads_topic=True)
        return self._known.get(tenant)


class Decoder:
    def __init__(self, find: FindNormaliser, refresh: Refresh | None = None) -> None:
        """`refresh` is told a batch's workspaces first, so that one query can serve them all."""
        self._find = find
        self._refresh = refresh
        self._passed_over: dict[tuple[UUID, int, str], dict[int | None, int]] = {}

    async def decode(
        self, conn: Connection, topic_id: str, messages: Iterable[Message], now_ms: int = 0
    ) -> Decoded:
        """Without `topic_id` the messages are not a role's. `now_ms` stands in for their receipt times."""
        decoded = Decoded()
        by_tenant: dict[str, _Parsed] = {}
        for message in messages:
            try:
                wire = parse(message.value() or b"")
            except Unreadable as error:
                decoded.unreadable.append((message, error))
            else:
                by_tenant.setdefault(wire.tenant, []).append((message, wire))
        if self._refresh:
            await self._refresh(conn, by_tenant)
        for tenant, parsed in by_tenant.items():
            normaliser = await self._find(conn, tenant)
            if (
                not normaliser
                and topic_id
                and is_name(tenant)
                and not await _pass_over(conn, topic_id, tenant, parsed)
            ):
                normaliser = await self._find(conn, tenant)
            if not normaliser:
                _refuse(decoded, parsed, f"there is no workspace {quoted(tenant)}")
                continue
            if topic_id and (ends := await self._ends_before(conn, topic_id, normaliser.workspace)):
                early = {
                    id(each) for each, _ in parsed if (each.offset() or 0) < ends.get(each.partition(), 0)
                }
                reason = f"there was no workspace {quoted(tenant)} when it was first read"
                _refuse(decoded, [each for each in parsed if id(each[0]) in early], reason)
                parsed = [each for each in parsed if id(each[0]) not in early]
            if (group := _normalise(normaliser, parsed, decoded, now_ms)).records:
                decoded.groups.append(group)
        decoded.groups.sort(key=lambda group: group.workspace.id)
        return decoded

    async def _ends_before(
        self, conn: Connection, topic_id: str, workspace: Workspace
    ) -> dict[int | None, int]:
        """By partition, where the records that came before the workspace end."""
        # One that leaves and is imported again comes back in another generation.
        if (key := (workspace.id, workspace.generation, topic_id)) not in self._passed_over:
            cursor = await conn.execute(SQL["passed_over"], [workspace.name, topic_id])
            self._passed_over[key] = dict(await cursor.fetchall())
        return self._passed_over[key]


async def _pass_over(conn: Connection, topic_id: str, tenant: str, parsed: _Parsed) -> bool:
    ends = {message.partition(): (message.offset() or 0) + 1 for message, _ in parsed}
    cursor = await conn.execute(SQL["pass_over"], [tenant, topic_id, as_json(ends)])
    return await cursor.fetchone() == (True,)


def _refuse(decoded: Decoded, parsed: _Parsed, reason: str) -> None:
    error = Unreadable(reason, "tenant", UNKNOWN_WORKSPACE)
    decoded.unreadable += [(message, error) for message, _ in parsed]


def _normalise(normaliser: Normaliser, parsed: _Parsed, decoded: Decoded, now_ms: int) -> Group:
    group, read_at_ms = Group(normaliser.workspace, [], []), clock_ms()
    for message, wire in parsed:
        try:
            group.records.append(normaliser.record(wire, now_ms or received_ms(message, read_at_ms)))
        except Unreadable as error:
            decoded.unreadable.append((message, error))
        else:
            group.messages.append(message)
    return group
