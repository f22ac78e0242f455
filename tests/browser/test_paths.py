import pytest
from playwright.sync_api import expect

from tests.browser.person import LAPTOP, Person
from tests.support.console import PASSWORD, console, office, two_offices  # noqa: F401
from tests.support.findings import RULES, every_shape, search, store, walk

pytestmark = pytest.mark.browser
# The labels that leave the drawing, or that lie on another.
_MISPLACED = """svg => {
    const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")];
    const boxes = texts.map(each => each.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right && b.left < a.right
        && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
    return texts.filter((_, at) => {
        const box = boxes[at];
        return box.left < frame.left || box.right > frame.right || box.top < frame.top
            || box.bottom > frame.bottom || boxes.some(other => other != box && meet(box, other));
    }).map(each => each.textContent);
}"""


@pytest.fixture(scope="module")
def hits(office):  # noqa: F811
    """Made before Playwright starts, since they need an event loop."""
    office.deploy(RULES)
    long = [f"wallet-{n:02}-with-a-long-reference" for n in (*range(20), 0)]
    store(office, [*every_shape(office), *walk("ring-long", long, 1_250_000)])
    return search(office)


def test_each_shape_is_drawn_legibly_and_leads_to_its_parties(office, hits, browser):  # noqa: F811
    url = f"http://127.0.0.1:{office.console.api_port}"
    with browser.new_context(viewport=LAPTOP) as context:
        analyst = Person(context, url)
        analyst.page.goto(f"{url}/sign-in")
        analyst.sign_in(office.email("analyst"), PASSWORD)
        for (subject, rule), hit in hits.items():
            analyst.open(f"/alerts/{hit['alert']}?hit={hit['id']}", office.name, f"path-{rule}-{subject[:6]}")
            if subject != "idle":
                assert analyst.page.locator("svg.path").evaluate(_MISPLACED) == []
        analyst.open(f"/hits/{hits['source', 'scatter']['id']}", office.name)
        analyst.press(analyst.page.locator("svg.path a").filter(has_text="mule-2").locator("circle"))
        expect(analyst.page.get_by_role("heading", level=1)).to_contain_text("mule-2")
