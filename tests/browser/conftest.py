"""One demo for the whole run. Tests make their own customers and rules in it, so any can run alone."""

import shutil
from collections.abc import Callable, Iterator

import pytest
from playwright.sync_api import Browser, StorageState, expect, sync_playwright

from tests.browser.demo import Demo, serving
from tests.browser.person import LAPTOP, Person

_FLAGS = [
    # Each window would otherwise start a renderer for its address bar.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "Translate,MediaRouter,OptimizationHints,PaintHolding,HttpsUpgrades",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
_PATIENCE_MS = 30_000
expect.set_options(timeout=_PATIENCE_MS)


@pytest.fixture(scope="package")
def demo(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Demo]:
    with serving(tmp_path_factory.mktemp("demo")) as served:
        yield served


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    """Not for the session: while Playwright runs, no other test can start an event loop."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.fail("Chromium is not on PATH; install it, as with `apt-get install chromium`", pytrace=False)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_FLAGS) as it:
        yield it


@pytest.fixture
def visitor(browser: Browser, demo: Demo) -> Iterator[Callable[..., Person]]:
    """Gives someone at the console, in a browser window of their own."""
    people = []

    def arrive(url: str = demo.url, **options: object) -> Person:
        context = browser.new_context(**{"viewport": LAPTOP} | options)
        context.set_default_timeout(_PATIENCE_MS)
        people.append(person := Person(context, url))
        person.page.goto(url)
        return person

    yield arrive
    for person in people:
        person.page.context.close()
    assert not [error for person in people for error in person.errors]


@pytest.fixture(scope="session")
def cookies() -> dict[str, StorageState]:
    """By role, so that each signs in once."""
    return {}


@pytest.fixture
def signed_in(visitor: Callable[..., Person], demo: Demo, cookies: dict) -> Callable[..., Person]:
    def sign_in(role: str, **options: object) -> Person:
        person = visitor(storage_state=cookies.get(role), **options)
        if role not in cookies:
            person.sign_in(demo.emails[role], demo.password)
            cookies[role] = person.page.context.storage_state()
        return person

    return sign_in


@pytest.fixture
def analyst(signed_in: Callable[..., Person]) -> Person:
    return signed_in("analyst")


@pytest.fixture
def officer(signed_in: Callable[..., Person]) -> Person:
    return signed_in("officer")


@pytest.fixture
def author(signed_in: Callable[..., Person]) -> Person:
    return signed_in("rule_author")


@pytest.fixture
def admin(signed_in: Callable[..., Person]) -> Person:
    return signed_in("admin")
