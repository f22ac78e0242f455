"""Real servers on loopback, started when a test first asks for them."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest
from xdist.scheduler import LoadFileScheduling

from speculapro.servers.postgres import start_postgres
from speculapro.servers.redis import start_redis
from tests.support.database import admit_tests
from tests.support.shell import hide_settings

if TYPE_CHECKING:
    from tests.support.stack import StackUnderTest

# Read before any test runs, so that none can make the later ones skip.
_TEST_DATA = os.environ.get("SP_TEST_DATA")
_BROWSER = "tests/browser/"
# Few tests, which take long. Left to the end, one of these would keep a single core busy.
_EARLY = (_BROWSER, "tests/chaos/", "tests/upgrade/", "tests/loadtest/", "tests/dev/")


def _share_of(nodeid: str) -> str:
    """What one process runs in a row: a file, or all the browser's, since they share a demo."""
    return _BROWSER if nodeid.startswith(_BROWSER) else nodeid.partition("::")[0]


class _Scheduling(LoadFileScheduling):
    _split_scope = staticmethod(_share_of)


def pytest_xdist_make_scheduler(config: pytest.Config, log) -> LoadFileScheduling | None:
    return _Scheduling(config, log) if config.getoption("dist") == "loadfile" else None


@pytest.hookimpl(trylast=True)  # once the markers have chosen
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if hasattr(config, "workerinput"):
        sizes = Counter(_share_of(item.nodeid) for item in items)
        items.sort(key=lambda item: (not item.nodeid.startswith(_EARLY), -sizes[_share_of(item.nodeid)]))


@pytest.fixture(scope="session", autouse=True)
def _no_settings_from_the_shell() -> None:
    hide_settings()


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with start_redis(tmp_path_factory.mktemp("redis"), persistent=False) as server:
        yield server.url


@pytest.fixture(scope="session")
def postgres_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The owner's, on a server with the roles of production and an empty database. None needs a password."""
    with start_postgres(tmp_path_factory.mktemp("postgres"), durable=False) as server:
        yield admit_tests(server).url


@pytest.fixture(scope="session")
def test_data() -> Path:
    if not _TEST_DATA:
        pytest.skip("SP_TEST_DATA does not name the folder of public data sets")
    return Path(_TEST_DATA).absolute()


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
