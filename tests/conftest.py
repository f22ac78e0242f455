"""Real servers on loopback, started when a test first asks for them."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from speculapro.servers.postgres import start_postgres
from speculapro.servers.redis import start_redis

if TYPE_CHECKING:
    from tests.support.stack import StackUnderTest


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


@pytest.fixture(scope="session")
def stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator["StackUnderTest"]:
    """Shared by the session: use a fresh workspace, and leave its servers running."""
    with _start_stack(tmp_path_factory) as shared:
        yield shared


@pytest.fixture
def new_stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., "StackUnderTest"]]:
    """Starts private stacks that a test may break. Takes the options of `Stack.up`."""
    with ExitStack() as stacks:
        yield lambda **options: stacks.enter_context(_start_stack(tmp_path_factory, **options))


def _start_stack(folders: pytest.TempPathFactory, **options: object) -> "StackUnderTest":
    from tests.support.stack import BROKER, StackUnderTest

    return StackUnderTest(folders.mktemp("stack")).up(**{"kafka": BROKER, "durable": False} | options)
