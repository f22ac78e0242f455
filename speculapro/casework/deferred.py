"""Work that is kept in PostgreSQL until a stream worker gets to it between batches.

Hits wait here when a decision made them, or when their alert is locked. So do transactions for slow rules.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from speculapro.records.hit import Hit
from speculapro.records.model import Workspace
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(__file__)
Kind = Literal["hits", "rules"]
_decode_hits = msgspec.json.Decoder(list[Hit]).decode


class Piece(NamedTuple):
    id: int
    work: bytes
    since: datetime


class Waiting(NamedTuple):
    workspace: str
    kind: Kind
    size: int
    age_s: float  # of the oldest piece


async def defer_hits(
    conn: Connection,
    workspace: Workspace,
    hits: Iterable[Hit],
    since: datetime | None = None,
    wait_s: float = 0,
) -> None:
    """Each subject's apart, so that one locked alert holds up no other."""
    by_subject: dict[tuple[str, str], list[Hit]] = defaultdict(list)
    for hit in hits:
        by_subject[hit.subject_type, hit.subject].append(hit)
    await defer(
        conn, workspace, "hits", [(len(group), group) for group in by_subject.values()], since, wait_s
    )


async def defer(
    conn: Connection,
    workspace: Workspace,
    kind: Kind,
    pieces: Sequence[tuple[int, object]],
    since: datetime | None = None,
    wait_s: float = 0,
) -> None:
    """Each piece is its size and its work. The caller has admitted the workspace, or is the system role."""
    if pieces:
        sizes, works = [size for size, _ in pieces], [msgspec.json.encode(work) for _, work in pieces]
        await conn.execute(SQL["add"], [workspace.id, kind, since, float(wait_s), sizes, works])


async def take(
    conn: Connection, workspace: Workspace, kind: Kind, limit: int, *, retried: bool = True
) -> list[Piece]:
    """Remove the oldest pieces that are due. Call in the transaction that does their work."""
    cursor = await conn.execute(
        SQL["take"], {"workspace": workspace.id, "kind": kind, "limit": limit, "retried": retried}
    )
    return sorted(Piece(*row) for row in await cursor.fetchall())


def hits_in(pieces: Iterable[Piece]) -> list[Hit]:
    return [hit for piece in pieces for hit in _decode_hits(piece.work)]


async def waiting(conn: Connection) -> list[Waiting]:
    """Of every workspace, whichever role asks."""
    return [Waiting(*row) for row in await (await conn.execute(SQL["waiting"])).fetchall()]
