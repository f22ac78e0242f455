import asyncio

import pytest
import redis

from speculapro.base.settings import RedisSettings
from tests.features.harness import Writer


@pytest.fixture(scope="module")
def new_writer(redis_url):
    writers = []
    with asyncio.Runner() as runner:

        def make(settings=None, **options):
            writers.append(Writer(runner, settings or RedisSettings(url=redis_url), **options))
            return writers[-1]

        yield make
        for each in writers:
            runner.run(each.redis.close())


@pytest.fixture
def writer(new_writer):
    return new_writer()


@pytest.fixture
def client(redis_url):
    with redis.Redis.from_url(redis_url) as opened:
        yield opened
