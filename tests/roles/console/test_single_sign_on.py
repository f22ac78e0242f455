"""A console behind a TLS proxy, whose people come through OpenID Connect."""

from http.cookies import SimpleCookie

import pytest

from tests.support.books import migrated_database
from tests.support.console import Client, start_console
from tests.support.oidc_provider import OidcProvider

pytestmark = pytest.mark.slow

URL, CALLBACK = "https://console.example", "/sign-in/oidc/callback"


@pytest.fixture(scope="module")
def provider():
    with OidcProvider(URL + CALLBACK) as provider:
        yield provider


@pytest.fixture(scope="module")
def console(provider, postgres_url, tmp_path_factory):
    env = {
        "SP_CONSOLE_URL": URL,
        "SP_OIDC_ISSUER": provider.issuer,
        "SP_OIDC_CLIENT_ID": provider.client_id,
        "SP_OIDC_CLIENT_SECRET": provider.client_secret,
    }
    with start_console(tmp_path_factory.mktemp("console"), migrated_database(postgres_url), **env) as process:
        yield process


@pytest.fixture
def browser(console):
    return Client(console)


def visit_provider(browser, provider, email: str, **query) -> dict:
    return provider.sign_in(browser.get("/sign-in/oidc", **query).headers["Location"], email)


def come_through(browser, provider, email: str, **query):
    return browser.get(CALLBACK, **visit_provider(browser, provider, email, **query))


def test_a_user_comes_through_the_provider_to_the_page_that_they_wanted(office, provider, browser):
    email, wanted = office.add_user(), office.page("/alerts?search=a%20b.c")
    assert come_through(browser, provider, email, next=wanted).headers["Location"] == wanted
    assert office.opens_for(browser)
    [entry] = office.api().get("/v1/audit", actor=email).json["items"]
    assert (entry["after"], entry["is_verified"]) == ({"with": "oidc"}, True)
    assert come_through(browser, provider, email, next="//else.example").headers["Location"] == "/"


def test_under_https_cookies_are_secure_and_kept_to_this_host(office, provider, browser):
    answers = [browser.get("/sign-in"), come_through(browser, provider, office.add_user())]
    cookies = SimpleCookie()
    for answer in answers:
        assert "max-age" in answer.headers["Strict-Transport-Security"]
        for line in answer.headers.get_all("Set-Cookie"):
            cookies.load(line)
    assert set(cookies) == {"__Host-sp_visitor", "__Host-sp_oidc", "__Host-sp_session"}
    for cookie in cookies.values():
        assert (cookie["secure"], cookie["httponly"], cookie["path"], cookie["domain"]) == (
            True,
            True,
            "/",
            "",
        )


def test_an_unknown_or_disabled_person_is_refused(office, provider, browser):
    office.api().post(f"/v1/users/{(disabled := office.add_user())}/disable")
    for email in (office.email("nobody"), disabled):
        assert come_through(browser, provider, email).status == 401
        assert not office.opens_for(browser)


def test_an_address_stays_with_its_first_subject_until_a_reset(office, provider, browser, monkeypatch):
    email = office.add_user()
    assert come_through(browser, provider, email).status == 303
    monkeypatch.setattr(provider, "claims", {"sub": "someone else"})
    assert come_through(browser, provider, email).status == 401
    office.api().post(f"/v1/users/{email}/reset-password")
    assert come_through(browser, provider, email).status == 303


def test_only_the_browser_that_set_out_can_come_back(office, provider, browser):
    query, stranger = visit_provider(browser, provider, office.add_user()), Client(office.console)
    assert stranger.get(CALLBACK, **query).status == 401
    stranger.get("/sign-in/oidc")
    assert stranger.get(CALLBACK, **query).status == 401
    assert browser.get(CALLBACK, **query).status == 303


@pytest.mark.parametrize("name", ["code", "state", "error", "iss"])
def test_a_damaged_way_back_is_refused(office, provider, browser, name):
    for value in ("a\0b", "\ud800", "x" * 5000):
        query = visit_provider(browser, provider, office.email("analyst"))
        assert browser.get(CALLBACK, **query | {name: value}).status == 401


def test_passwords_work_while_the_provider_is_down(office, provider, browser, monkeypatch):
    monkeypatch.setattr(provider, "answers", {"/token": (503, "down")})
    email = office.add_user()
    assert come_through(browser, provider, email).status == 503
    assert browser.sign_in(email).status == 303
