"""Real servers on loopback, started when a test first asks for them."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from speculapro.servers.postgres import start_postgres
from speculapro.servers.redis import start_redis


@pytest.fixture(scope="session", autouse=True)
def _no_settings_from_the_shell() -> Iterator[None]:
    """A developer's own SP_* variables may name servers that tests must never touch."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("SP_") and not name.startswith(("SP_TEST_", "SP_CACHE_DIR")):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with start_redis(tmp_path_factory.mktemp("redis"), persistent=False) as server:
        yield server.url


@pytest.fixture(scope="session")
def postgres_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The superuser's, on an empty server. Other roles need no password."""
    with start_postgres(tmp_path_factory.mktemp("postgres"), durable=False) as server:
        yield server.url


@pytest.fixture(scope="session")
def test_data() -> Path:
    if not os.environ.get("SP_TEST_DATA"):
        pytest.skip("SP_TEST_DATA does not name the folder of public data sets")
    return Path(os.environ["SP_TEST_DATA"]).absolute()
