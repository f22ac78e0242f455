"""Every route, with every role, with nobody, and with another workspace's user."""

import re
from html.parser import HTMLParser

import pytest

from speculapro.roles.console.app import application
from speculapro.roles.console.pages import PAGES
from tests.roles.console.calls import CALLS, HOSTILE, client_of, filled, is_api, send
from tests.support.console import ROLES, Client, offices

# What needs no session or key, and its status without one.
OPEN = {
    "GET /": 303,
    "GET /sign-in": 200,
    "POST /sign-in": 403,
    "GET /sign-in/oidc": 404,
    "GET /sign-in/oidc/callback": 404,
    "POST /sign-out": 303,
    "GET /openapi.json": 200,
    "GET /healthz": 200,
    "GET /static/{name}": 200,
}
# These start a process, or hash a password for every role.
COSTLY = re.compile("POST .*(test|/v1/backtests|/account password)")
LEAVE_NO_ENTRY = ("/v1/drafts/", "/editor check", "/editor test", "/screening/check", "/screening check")
LEAVE_NO_ENTRY += ("/retention try",)
EXPORTS = ("/export", "/summary/file")


@pytest.fixture(scope="module", autouse=True)
def _everyone_is_in(office, other):
    filled(office)
    for role in (*ROLES, "everything"):
        office.api(role), office.browser(role)


class Markup(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attrs) -> None:
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data) -> None:
        self.text += data


def assert_safe(answer) -> None:
    policy = answer.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "sandbox" in policy or ("frame-ancestors 'none'" in policy and "unsafe" not in policy)
    assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert answer.headers["Cache-Control"] == "no-store"
    if answer.headers.get_content_type() == "text/html":
        for tag, attributes in Markup(answer.text).tags:
            assert not tag.startswith("planted") and "onplanted" not in attributes
            assert tag != "script" or attributes["src"].startswith("/static/")


def test_every_route_has_an_expectation():
    served = set()
    for route in application(None).router.routes():
        path = route.resource.canonical
        page = path.removeprefix("/w/{workspace}")
        if route.method == "POST" and page != path:
            served |= {f"POST {page} {form}" for form in PAGES[page].forms}
        elif route.method != "HEAD":
            served.add(f"{route.method} {page}")
    assert served == {address.replace("?ref=c-1", "") for address in CALLS} | set(OPEN)


@pytest.mark.parametrize("address", OPEN)
def test_an_open_route_tells_nothing_of_a_workspace(office, address):
    method, path = address.format(name="console.css").split()
    answer = Client(office.console).request(method, path)
    assert answer.status == OPEN[address], answer
    assert office.name not in answer.text and "Content-Security-Policy" in answer.headers


@pytest.mark.parametrize(
    "address",
    [pytest.param(each, marks=pytest.mark.slow) if COSTLY.fullmatch(each) else each for each in CALLS],
)
def test_a_route_serves_its_roles_and_nobody_else(office, other, address):
    call, only_reads = CALLS[address], address.startswith("GET")
    userless = Client(office.console, office.new_key())
    inputs, entries = call.inputs(office), office.audit_length()

    def status_for(client, workspace=office):
        answer = send(client, workspace, address, inputs)
        assert_safe(answer)
        return answer.status

    for role in set(ROLES) - set(call.roles):
        assert status_for(client_of(office, address, role)) == 403, role
    if is_api(address):
        assert status_for(Client(office.console)) == status_for(office.browser()) == 401
        assert status_for(userless) == 403
    else:
        assert status_for(Client(office.console)) == (303 if only_reads else 401)
        assert status_for(Client(office.console, office.api().key)) == (303 if only_reads else 401)
        assert status_for(other.browser()) == 404
    if call.for_stranger or only_reads:
        answer = send(client_of(other, address), other, address, inputs)
        assert answer.status == (call.for_stranger or (303 if address == "GET " else 200)), answer
        assert "planted" not in answer.text
    assert office.audit_length() == entries

    for number, role in enumerate(call.roles):
        inputs = call.inputs(office) if number else inputs
        client, entries = client_of(office, address, role), office.audit_length()
        answer = send(client, office, address, inputs)
        assert answer.status in (200, 303), (role, answer)
        assert answer.headers.get("Location", office.page("")).startswith(office.page(""))
        assert_safe(answer)
        leaves_entry = not only_reads and not any(each in address for each in LEAVE_NO_ENTRY)
        leaves_entry |= address.endswith(EXPORTS)
        assert (office.audit_length() > entries) == leaves_entry


def test_every_page_of_an_empty_workspace_renders_for_every_role(console, postgres_url, tmp_path):
    with offices(console, postgres_url, tmp_path, 1) as [empty]:
        for path in (path for path in PAGES if "{" not in path and path not in ("", "/party")):
            for role in CALLS[f"GET {path}"].roles:
                answer = empty.browser(role).get(empty.page(path))
                assert answer.status == 200, (path, role, answer)


@pytest.mark.parametrize(
    "path",
    [
        "/alerts/{hostile_alert}",
        "/alerts/{alert}",
        "/cases/{case}",
        "/hits",
        "/hits/{hit}",
        "/party?ref=c-1",
        "/rules/watch",
        "/editor?rule=watch",
        "/lists/watched",
        "/suppressions",
        "/audit",
        "/keys",
        "/users",
        "/screening/un",
        "/cases/{case}/report",
        "/summary",
    ],
)
def test_stored_hostile_text_is_shown_as_text(office, path):
    answer = office.browser().get(office.page(path.format(**filled(office))))
    assert_safe(answer)
    assert "<planted" in Markup(answer.text).text


def test_hostile_text_in_a_request_comes_back_as_text(office):
    browser, case = office.browser(), office.page(f"/cases/{filled(office)['case']}")
    ended = Client(office.console)
    ended.cookies, ended.csrf = (
        (signed_in := office.signed_in(office.add_user())).cookies.copy(),
        signed_in.csrf,
    )
    signed_in.submit("/sign-out")
    for answer in (
        browser.get(office.page("/search"), q=HOSTILE),
        browser.get(office.page("/party"), ref=HOSTILE),
        browser.get(office.page("/alerts"), search=HOSTILE, rule=HOSTILE),
        browser.get(office.page("/audit"), actor=HOSTILE, target=HOSTILE),
        browser.submit(case, do="close", reason=HOSTILE, disposition="duplicate", revision=0),
        browser.submit(office.page("/editor"), do="check", text=HOSTILE),
        browser.submit(office.page("/users"), do="add", email=HOSTILE, roles="analyst"),
        ended.submit(case, do="note", text=HOSTILE),
        Client(office.console).sign_in(HOSTILE, next=HOSTILE),
    ):
        assert_safe(answer)
        assert "&lt;planted" in answer.text, answer
