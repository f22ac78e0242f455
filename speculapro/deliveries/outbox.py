"""Queues each receiver's events, hands each receiver to one worker, and records how a round went.

Events are written with the change that they tell of, and deleted from here only once they have arrived.
"""

from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

import msgspec
from psycopg.rows import class_row

from speculapro.casework import feed
from speculapro.deliveries.messages import Message, message_of
from speculapro.deliveries.sending import Round
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
LEASE = timedelta(seconds=10)
_QUEUED_AT_ONCE = 5000
_SENT_AT_ONCE = {"kafka": 1000}


class Claim(msgspec.Struct):
    lease: UUID
    workspace: str
    workspace_id: UUID
    id: UUID
    url: str
    style: str
    secret: str


async def queue_events(conn: Connection, topic: str) -> None:
    """These functions need the system role."""
    if topic:
        await conn.execute(SQL["add_topic"], {"url": f"kafka:{topic}"})
    for (workspace_id,) in await (
        await conn.execute(SQL["with_new_events"], {"kafka": bool(topic)})
    ).fetchall():
        async with conn.transaction():
            await feed.place(conn, workspace_id, _QUEUED_AT_ONCE)
            await rows.execute(conn, workspace_id, SQL["queue"], most=_QUEUED_AT_ONCE, kafka=bool(topic))


async def claim(conn: Connection, topic: str, most: int) -> list[Claim]:
    params = {"lease": uuid4(), "life": LEASE, "kafka": bool(topic), "most": most}
    return await (await conn.cursor(row_factory=class_row(Claim)).execute(SQL["claim"], params)).fetchall()


async def renew(conn: Connection, claims: list[Claim], life: timedelta = LEASE) -> None:
    await conn.execute(
        SQL["renew"], {"held": as_json([(each.id, each.lease) for each in claims]), "life": life}
    )


async def due(conn: Connection, held: Claim, console_url: str) -> list[Message]:
    """None, once the receiver is removed or another worker's."""
    by = Requester(conn, await registry.find(conn, held.workspace))
    most = _SENT_AT_ONCE.get(held.style, 200)
    found = await by.fetch_all(rows.untyped, SQL["due"], id=held.id, lease=held.lease, most=most)
    return [
        message_of(by.workspace, row["position"], feed.event_of(by, **row), held.style, console_url)
        for row in found
    ]


async def record(conn: Connection, held: Claim, done: Round, give_up_s: float) -> None:
    params: dict[str, Any] = {
        "id": held.id,
        "delivered": done.delivered,
        "failed": as_json(done.failed),
        "error": next(iter(done.failed.values()), None),
        "wait_s": done.wait_s,
        "is_gone": done.is_gone,
        "give_up": timedelta(seconds=give_up_s),
    }
    async with conn.transaction():
        for step in ("note_round", "forget_delivered", *(("put_off", "give_up") if done.failed else ())):
            await rows.execute(conn, held.workspace_id, SQL[step], **params)
