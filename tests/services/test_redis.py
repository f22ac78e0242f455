"""Round trips to one primary."""

import asyncio
import random
from urllib.parse import urlsplit

import pytest
from redis import Redis
from redis.exceptions import ConnectionError, ResponseError

from speculapro.base.settings import RedisSettings
from speculapro.servers.redis import start_redis
from speculapro.services.redis import RedisClient, ServerChanged
from tests.faults.lossy_proxy import LossyProxy


@pytest.fixture
def client(redis_url):
    with asyncio.Runner() as runner:
        redis = RedisClient(RedisSettings(url=redis_url))
        yield runner.run, redis
        runner.run(redis.close())


def test_trips_at_once_each_get_their_own_replies_whatever_their_size(client):
    run, redis = client
    rng = random.Random(1)
    trips = [
        [rng.randbytes(rng.choice([0, 9, 3_000_000])) for _ in range(rng.randint(1, 4))] for _ in range(12)
    ]

    async def at_once():
        return await asyncio.gather(*(redis.run([("ECHO", each) for each in trip]) for trip in trips))

    assert run(at_once()) == run(at_once()) == trips


def test_neither_an_error_nor_a_cancelled_trip_leaves_a_reply_for_the_next(client):
    run, redis = client
    with pytest.raises(ResponseError, match="unknown command"):
        run(redis.run([("NONSENSE",), ("ECHO", "late")]))
    assert run(redis.run([("GET", "absent"), ("ECHO", "own")])) == [None, b"own"]
    with pytest.raises(TimeoutError):
        run(asyncio.wait_for(redis.run([("BLPOP", "absent", 30), ("ECHO", "late")]), 0.02))
    assert run(redis.run([("ECHO", "own")])) == [b"own"]


def test_a_socket_that_the_server_closes_fails_only_the_trip_that_is_on_it(client, redis_url):
    run, redis = client

    async def cut(during):
        [number] = await redis.run([("CLIENT", "ID")])
        trip = asyncio.create_task(during)
        await asyncio.sleep(0.01)
        with Redis.from_url(redis_url) as other:
            assert other.client_kill_filter(_id=number) == 1
        await trip

    run(cut(asyncio.sleep(0.2)))
    with pytest.raises(ConnectionError):
        run(cut(redis.run([("BLPOP", "absent", 30)])))
    assert (run(redis.run([("ECHO", "again")])), redis.epoch) == ([b"again"], 0)


def test_once_the_address_leads_to_another_server_nothing_goes_to_the_old_one(redis_url, tmp_path):
    async def fail_over(redis, proxy, new_url):
        await redis.ping()
        await redis.warnings()  # on a socket of the library's own
        overlapping = asyncio.create_task(redis.run([("BLPOP", "moved", 30)]))
        await asyncio.sleep(0)
        proxy.target = urlsplit(new_url).hostname, urlsplit(new_url).port
        with pytest.raises(ServerChanged):
            await redis.run([("ECHO", "first")])
        with Redis.from_url(redis_url) as old:
            old.lpush("moved", 1)
        with pytest.raises(ServerChanged):
            await overlapping
        await redis.run([("SET", "written-after", 1)])
        await redis.ping()  # a script, which the new server lacks
        found = [key async for key in redis.keys("written-*")]
        await redis.close()
        return found

    with start_redis(tmp_path, persistent=False) as new, LossyProxy(redis_url) as proxy:
        redis = RedisClient(RedisSettings(url=proxy.url))
        assert asyncio.run(fail_over(redis, proxy, new.url)) == [b"written-after"]
        with Redis.from_url(new.url) as server:
            assert server.exists("written-after")
