"""A feature store on a Redis of its own, which is gone afterwards."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from speculapro.base.errors import Unavailable
from speculapro.base.settings import RedisSettings
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.features.store import LEASE_S, FeatureStore, LeaseExpired
from speculapro.records.model import Record
from speculapro.records.party import LookUp
from speculapro.servers.redis import start_redis
from speculapro.services.redis import REDIS_ERRORS, RedisClient

# Nothing is replayed here, so markers may go as soon as the store allows.
_REPLAY_TTL_S = 60


@asynccontextmanager
async def private_store() -> AsyncIterator[FeatureStore]:
    with (
        TemporaryDirectory(prefix="speculapro-stories-") as directory,
        start_redis(Path(directory), persistent=False) as server,
    ):
        # A trip may wait for any amount of our own arithmetic, and a dead server closes its socket.
        redis = RedisClient(RedisSettings(url=server.url), patient=True)
        try:
            yield FeatureStore(redis, _REPLAY_TTL_S)
        except LeaseExpired:
            raise Unavailable(
                f"a batch stood still for {LEASE_S} s, as when the machine sleeps; run it again"
            ) from None
        except REDIS_ERRORS as error:
            raise Unavailable(
                f"the private Redis failed ({error}); check that there is memory free"
            ) from None
        finally:
            await redis.close()


async def tally(
    store: FeatureStore, plan: Plan, records: Sequence[Record], look_up: LookUp | None = None
) -> list[Reading | None]:
    readings = await store.apply(plan, records, await store.lease(), look_up=look_up)
    await store.release(plan.workspace, records)
    return readings
