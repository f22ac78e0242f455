"""Each page in `PAGES`, in the demo's workspace and in an empty one, as someone with every role."""

from collections.abc import Iterator

import pytest
from playwright.sync_api import expect

from speculapro.roles.console.pages import PAGES
from speculapro.workspace.access.permissions import ROLES
from tests.browser.person import LAPTOP, Person

pytestmark = pytest.mark.browser
EMAIL = "everyone@demo.example"
# For a page that needs more than its path: a list whose first row leads to it.
REACHED_FROM = {
    "/alerts/{id}": "/alerts",
    "/cases/{id}": "/cases",
    "/hits/{id}": "/hits?rule=mules.fan_in",
    "/party": "/parties",
    "/rules/{rule}": "/rules",
    "/lists/{name}": "/lists",
    "/backtests/{id}": "/backtests",
}
IN_PEOPLES_TESTS = {
    *("/cases/{id}/attachments/{attachment}", "/backtests/{id}/report", "/cases/{id}/export"),
    *("/cases/{id}/report", "/reports/{id}", "/reports/{id}/file", "/screening/{list}", "/webhooks/{id}"),
}


@pytest.fixture(scope="module")
def person(browser, demo) -> Iterator[Person]:
    demo.run("workspace", "create", "empty", "--currency", "KES", workspace=None)
    roles = [f"--role={role}" for role in ROLES]
    for workspace in ("demo", "empty"):
        demo.run("users", "add", EMAIL, *roles, "--password-stdin", workspace=workspace, input=demo.password)
    with browser.new_context(viewport=LAPTOP) as context:
        person = Person(context, demo.url)
        person.open("/backtests")
        person.sign_in(EMAIL, demo.password)
        person.press("Backtest every running rule")
        expect(person.role("heading", "What it found")).to_be_visible(timeout=60_000)
        yield person


def state(path: str, workspace: str) -> str:
    return workspace + path.replace("/", "-")


@pytest.mark.parametrize("path", sorted(PAGES.keys() - IN_PEOPLES_TESTS))
def test_a_full_page_is_accessible_and_fits_both_screens(person, path):
    if path in REACHED_FROM:
        person.page.goto(f"{person.url}/w/demo{REACHED_FROM[path]}")
        person.press(person.page.locator("[data-row]").first, state(path, "demo"))
        assert f"/w/demo{path.partition('{')[0]}" in person.page.url
    else:
        assert "{" not in path, "say in REACHED_FROM which list leads to this page"
        person.open(path, state=state(path, "demo"))
    expect(person.role("navigation", "Sections")).to_be_visible()


@pytest.mark.parametrize("path", sorted(PAGES))
def test_an_empty_page_is_accessible_and_fits_both_screens(person, path):
    is_missing = path in REACHED_FROM or path in IN_PEOPLES_TESTS
    absent = "0" * 8 if "{id}" in path else "absent"
    address = path.format(id=absent, attachment=absent, rule="no.rule", name=absent, list=absent)
    with person.moving_on(state(path, "empty"), refused=404 if is_missing else None):
        person.page.goto(f"{person.url}/w/empty{address}{'?ref=absent' * (path == '/party')}")
    expect(
        person.role("heading", "There is nothing here")
        if is_missing
        else person.role("navigation", "Sections")
    ).to_be_visible()


def test_the_menu_switches_between_workspaces(person):
    person.open("/alerts")
    person.role("banner").locator("summary").click()
    person.follow("Switch to empty")
    person.sees("amounts in KES")
