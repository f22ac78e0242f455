"""Has a child process run some claimed rules, so that no search can stall or swell a worker."""

import asyncio
from contextlib import suppress

import msgspec
import psycopg

from speculapro.base.child import run_child
from speculapro.base.errors import Unavailable
from speculapro.base.settings import Settings
from speculapro.consumer.database import Database
from speculapro.detection import leases
from speculapro.detection.leases import Claim
from speculapro.rules.query import Limits
from speculapro.workspace.rules.schedules import Run

_TIMEOUT_S = 6 * 3600  # each rule has its own limit; this is for a child that hangs


class Order(msgspec.Struct):
    db_url: str
    claims: list[Claim]
    limits: Limits


async def attempt(settings: Settings, claims: list[Claim]) -> list[Run]:
    """The runs that were recorded. If this is cancelled, the others are free for any worker at once."""
    lease, limits = claims[0].lease, Limits(settings.rule_time_limit_s, settings.rule_memory_mb)
    order, database = Order(settings.db_system_url, claims, limits), Database(settings)
    child = asyncio.create_task(run_child("speculapro.detection.attempt_child", order, _TIMEOUT_S))
    try:
        while not (await asyncio.wait([child], timeout=leases.LIFE.total_seconds() / 5))[0]:
            async with database.session() as conn:
                await leases.renew(conn, lease)
        return msgspec.json.decode(child.result(), type=list[Run])
    except Unavailable as error:
        async with database.session() as conn:
            return [run for claim in claims if (run := await leases.put_off(conn, claim, str(error)))]
    finally:
        child.cancel()
        await asyncio.wait([child])
        with suppress(psycopg.Error, TimeoutError):
            async with database.session() as conn:
                await leases.release(conn, lease)
        await database.close()
