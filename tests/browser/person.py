"""Someone at a browser. Every page that they reach is checked, on a laptop's screen and on a phone's."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import BrowserContext, ConsoleMessage, Locator, Page, expect

from tests.support.stack import eventually

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
_SCREENSHOTS = os.environ.get("SP_TEST_SCREENSHOTS")  # a folder, for a picture of each named state
_OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
_UNCHECKED = Path(__file__).with_name("unchecked.js").read_text()
_AXE = """async () => (await axe.run({exclude: skippedByAxe}, {resultTypes: ["violations"], preload: false}))
    .violations.filter(each => each.impact != "minor")
    .map(each => `${each.id}: ${each.nodes[0].html} ${each.nodes[0].failureSummary}`)"""
_checked: defaultdict[str, list[str]] = defaultdict(list)  # kinds of element, by kind of page


class Person:
    def __init__(self, context: BrowserContext, url: str) -> None:
        self.url, self.errors = url, []
        context.on("console", self._note)
        context.on("weberror", lambda error: self.errors.append(str(error.error)))
        self.page = context.new_page()

    def _note(self, message: ConsoleMessage) -> None:
        if message.type == "error":
            self.errors.append(message.text)

    def role(self, role: str, name: str | re.Pattern | None = None) -> Locator:
        return self.page.get_by_role(role, name=name, exact=True)

    def field(self, label: str) -> Locator:
        starts = re.compile(rf"^\s*{label}")
        return (
            self.page.get_by_label(starts)
            .and_(self.page.locator("input, select, textarea"))
            .filter(visible=True)
        )

    def row(self, text: str) -> Locator:
        return self.page.get_by_role("row").filter(has_text=text)

    def card(self, heading: str) -> Locator:
        return self.page.locator("section").filter(has=self.role("heading", heading))

    def sees(self, text: str | re.Pattern) -> None:
        expect(self.role("main")).to_contain_text(text)

    def is_told(self, text: str, role: str = "status") -> None:
        expect(self.role(role).filter(has_text=text)).to_be_in_viewport()

    def open(self, path: str, workspace: str = "demo", state: str = "") -> None:
        self.page.goto(f"{self.url}/w/{workspace}{path}")
        self.check(state)

    @contextmanager
    def moving_on(self, state: str = "", refused: int | None = None) -> Iterator[None]:
        """The block must lead to another page. `refused` is its status, if that is to be an error."""
        with self.page.expect_event("load"):
            yield
        if refused:
            line = f"Failed to load resource: the server responded with a status of {refused} "
            assert [each[: len(line)] for each in self.errors] == [line]
            self.errors.clear()
        self.check(state)

    def press(self, button: str | Locator, state: str = "", refused: int | None = None) -> None:
        with self.moving_on(state, refused):
            (self.role("button", button) if isinstance(button, str) else button).click()

    def follow(self, link: str | re.Pattern, state: str = "") -> None:
        self.press(self.role("link", link).first, state)

    def type(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)

    def go_by_keys(self, *keys: str, refused: int | None = None) -> None:
        with self.moving_on(refused=refused):
            self.type(*keys)

    def sign_in(self, email: str, password: str, **outcome) -> None:
        self.field("E-mail").fill(email)
        self.field("Password").fill(password)
        self.press("Sign in", **outcome)

    def reload_until(self, condition: Callable[[], object]) -> None:
        eventually(lambda: condition() or (self.page.reload() and condition()), 60)
        self.check()

    def check(self, state: str = "", page: Page | None = None) -> None:
        page = page or self.page
        checked = _checked[re.sub(r"^/w/\w+|(?<=s/).*", "", urlsplit(page.url).path)]
        if unchecked := page.evaluate(_UNCHECKED, checked):
            page.evaluate(AXE_SCRIPT)
        for size in (PHONE, LAPTOP) if page.viewport_size == LAPTOP else (LAPTOP, PHONE):
            page.set_viewport_size(size)
            where = f"{page.url} at {size['width']} pixels"
            if state and _SCREENSHOTS:
                page.screenshot(path=Path(_SCREENSHOTS, f"{state}-{size['width']}.png"), full_page=True)
            assert page.evaluate(_OVERFLOW) <= 0, f"{where} scrolls sideways"
            assert not unchecked or not (found := page.evaluate(_AXE)), f"{where}: {found}"
        checked += unchecked
        assert not self.errors, page.url

    def check_report(self, html: str) -> None:
        """A copy of it: axe cannot run under the report's own policy, which stops timers too."""
        with self.page.context.new_page() as copy:
            copy.set_content(html)
            self.check("report", copy)
