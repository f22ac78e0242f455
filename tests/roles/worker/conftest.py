"""A database for these tests alone, since a worker runs every workspace's rules."""

import asyncio
from contextlib import ExitStack, closing

import pytest

from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.migrate import migrate
from tests.roles.worker.bank import Bank
from tests.support.books import empty_database


@pytest.fixture(scope="session")
def own_database(postgres_url):
    async def prepare(url):
        async with await connect(url) as conn:
            await migrate(conn)
        return url

    return asyncio.run(prepare(empty_database(postgres_url)))


@pytest.fixture
def new_bank(own_database, tmp_path):
    with asyncio.Runner() as runner, ExitStack() as banks:
        yield lambda url=own_database: banks.enter_context(closing(Bank(url, tmp_path, runner)))


@pytest.fixture
def bank(new_bank):
    return new_bank()
