import asyncio
from contextlib import ExitStack, closing

import pytest

from tests.removal.vault import Vault
from tests.roles.worker.conftest import own_database  # noqa: F401


@pytest.fixture
def new_vault(own_database, redis_url, tmp_path):  # noqa: F811
    with asyncio.Runner() as runner, ExitStack() as vaults:
        yield lambda **facts: vaults.enter_context(
            closing(Vault(redis_url, own_database, tmp_path, runner, **{"country": "GH"} | facts))
        )


@pytest.fixture
def vault(new_vault):
    return new_vault()
