"""How far a role has got in each partition. PostgreSQL decides; Kafka's group offsets are a copy."""

from collections.abc import Sequence

import msgspec

from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries

SQL = load_queries(__file__)


class Progress(msgspec.Struct, frozen=True, gc=False):
    partition: int
    next_offset: int = 0
    batch_offset: int = 0  # where the last batch began
    newest_ms: int = 0  # no record that is done has a later Kafka timestamp

    @property
    def was_placed(self) -> bool:
        """By a first start, an operator or a rewind, and not by a batch."""
        return self.next_offset == self.batch_offset


class Overtaken(Exception):
    """Another worker has moved one of the batch's partitions on since its progress was read."""


async def read(conn: Connection, role: str, topic_id: str) -> dict[int, Progress]:
    cursor = await conn.execute(SQL["read"], [role, topic_id], binary=True)
    return {row[0]: Progress(*row) for row in await cursor.fetchall()}


async def next_offsets(conn: Connection, role: str, topic_id: str) -> dict[int, int]:
    """The first offset that is not done, by partition. One that is absent is at 0."""
    return {number: found.next_offset for number, found in (await read(conn, role, topic_id)).items()}


async def advance(
    conn: Connection, role: str, topic_id: str, moves: Sequence[Progress], idle_limit_s: float
) -> None:
    """In the batch's transaction. Each partition must still be at its move's `batch_offset`."""
    params = {"role": role, "topic_id": topic_id, "moves": as_json(moves), "idle_ms": f"{idle_limit_s:.3f}s"}
    row = await (await conn.execute(SQL["advance"], params)).fetchone()
    if row is None or row[0] != len(moves):
        raise Overtaken


async def rewind(conn: Connection, role: str, topic_id: str, current: Progress, to: int) -> None:
    """Only for when Kafka has lost the end of a partition and given its offsets to other records."""
    place = {"role": role, "topic_id": topic_id, "partition": current.partition}
    await conn.execute(SQL["rewind"], place | {"expected": current.next_offset, "to": to})
