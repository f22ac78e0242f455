"""Hands each due rule to one worker, for as long as that worker shows that it is alive."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

import msgspec
from psycopg.rows import dict_row

from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.rules import activity
from speculapro.workspace.rules.schedules import Run

SQL = load_queries(__file__)
LIFE = timedelta(seconds=10)


class Claim(msgspec.Struct, kw_only=True):
    """A row of `schedules`, as it was when a worker took it."""

    lease: UUID
    at: datetime
    workspace: str
    workspace_id: UUID
    rule: str
    shadow: bool
    version: int
    covered_until: datetime | None
    horizon: int | None
    is_catching_up: bool
    missed_since: datetime | None
    asked_at: datetime | None
    asked_by: str | None
    asked_since: datetime | None

    @property
    def row(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | {"workspace": self.workspace_id}

    def new_run(self) -> Run:
        return Run(
            id=uuid4(),
            rule=self.rule,
            version=self.version,
            shadow=self.shadow,
            asked_by=self.asked_by,
            started_at=self.at,
            finished_at=self.at,
        )


async def claim(conn: Connection, workspace_id: UUID | None = None, rule: str | None = None) -> list[Claim]:
    """One workspace's due rules, under one lease. These functions need the system role."""
    params = {"lease": (lease := uuid4()), "life": LIFE, "workspace": workspace_id, "rule": rule}
    query = SQL["claim"].replace("{is_free}", SQL["is_free"])
    cursor = await conn.cursor(row_factory=dict_row).execute(query, params)
    return [Claim(lease=lease, **row) for row in await cursor.fetchall()]


async def renew(conn: Connection, lease: UUID) -> None:
    await conn.execute(SQL["renew"], {"lease": lease, "life": LIFE})


async def release(conn: Connection, lease: UUID) -> None:
    await conn.execute(SQL["release"], {"lease": lease})


async def hold(conn: Connection, claim: Claim) -> bool:
    """Until the transaction ends. False if it is finished, another worker's, or no longer deployed."""
    # If this host dies now, the server would otherwise keep the lock for hours.
    await conn.execute("SET LOCAL idle_in_transaction_session_timeout = '2min'")
    return bool((await conn.execute(SQL["hold"], claim.row)).rowcount)


async def advance(
    conn: Connection,
    claim: Claim,
    run: Run,
    due_at: datetime,
    horizon: int | None,
    missed_since: datetime | None,
) -> None:
    """Call while holding it."""
    progress = {"due_at": due_at, "until": run.until, "horizon": horizon, "is_current": due_at > claim.at}
    await conn.execute(SQL["advance"], claim.row | progress | {"missed_since": missed_since})
    await _add(conn, claim, run)


async def put_off(conn: Connection, claim: Claim, error: str) -> Run | None:
    """For a run that could not be made. It is tried again after a pause, which grows."""
    async with conn.transaction():
        if not await hold(conn, claim):
            return None
        await conn.execute(SQL["put_off"], claim.row)
        await _add(conn, claim, run := msgspec.structs.replace(claim.new_run(), error=error))
        return run


async def _add(conn: Connection, claim: Claim, run: Run) -> None:
    cursor = await conn.execute(SQL["add_run"], claim.row | msgspec.structs.asdict(run))
    [(run.finished_at,)] = await cursor.fetchall()
    if run.error:
        error = {"rule_id": run.rule, "version": run.version, "errors": 1, "message": run.error}
        params = {"workspace": claim.workspace_id, "errors": as_json([error])}
        await conn.execute(activity.SQL["count_errors"], params)
