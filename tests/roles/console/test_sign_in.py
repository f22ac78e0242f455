"""Passwords, sessions, and the proof that a form is ours."""

from concurrent.futures import ThreadPoolExecutor
from http.cookies import SimpleCookie

import pytest

from tests.support.console import PASSWORD, Client

NEW_PASSWORD = "another long password"


def attempt(office, email: str, password: str = PASSWORD) -> int:
    return Client(office.console).sign_in(email, password).status


def move_back(office, table: str, column: str, span: str, email: str) -> None:
    moving = f"UPDATE {table} SET {column} = {column} - %(span)s::interval WHERE email = %(email)s"
    office.sql(moving, span=span, email=email)


def entries(office, **wanted) -> list[tuple]:
    found = office.api().get("/v1/audit", **wanted).json["items"]
    return [(each["action"], each["actor"], each["is_verified"]) for each in found]


def copy_of(browser: Client) -> Client:
    copy = Client(browser.console)
    copy.cookies, copy.csrf = dict(browser.cookies), browser.csrf
    return copy


def test_signing_in_leads_back_to_the_page_that_was_asked_for(office):
    browser, wanted = Client(office.console), office.page("/alerts?status=all")
    assert wanted in browser.get(browser.get(wanted).headers["Location"]).text
    answer = browser.sign_in(f" {office.email('analyst').upper()} ", next=wanted)
    assert answer.headers["Location"] == wanted
    cookie = SimpleCookie(answer.headers["Set-Cookie"])["sp_session"]
    assert (cookie["httponly"], cookie["samesite"], cookie["max-age"]) == (True, "Lax", "")
    assert cookie.value not in str(office.sql("SELECT s::text, encode(digest, 'escape') FROM sessions s"))
    assert browser.get("/").headers["Location"] == office.page("/alerts")


@pytest.mark.parametrize(
    "target", ["https://else.example/w/a", "//else.example", "/\\else.example", "/w/a\r\nX: y", "/w/\\\\a"]
)
def test_signing_in_never_leads_to_another_site(office, target):
    assert Client(office.console).sign_in(office.email("analyst"), next=target).headers["Location"] == "/"


def test_the_answer_does_not_tell_who_has_an_account(office):
    browser, disabled = Client(office.console), office.add_user()
    office.api().post(f"/v1/users/{disabled}/disable")
    tries = {office.add_user(): "wrong", office.email("nobody"): PASSWORD, disabled: PASSWORD}
    answers = {email: browser.sign_in(email, password) for email, password in tries.items()}
    [(status, _)] = {(answer.status, answer.text.replace(email, "")) for email, answer in answers.items()}
    assert status == 401


@pytest.mark.parametrize("way_out", ["admin", "time"])
def test_five_wrong_passwords_lock_a_user_out(office, way_out):
    email = office.add_user()
    assert [attempt(office, email, each) for each in ["wrong"] * 4 + [PASSWORD]] == [401] * 4 + [303]
    assert [attempt(office, email, each) for each in ["wrong"] * 5 + [PASSWORD]] == [401] * 6
    assert entries(office, target=email)[-1][0] == "user.lock"
    if way_out == "admin":
        assert office.api("admin").post(f"/v1/users/{email}/enable").json["status"] == "active"
    else:
        move_back(office, "users", "attempted_at", "15 min", email)
    assert attempt(office, email) == 303


def test_tries_at_once_gain_no_more_guesses(office):
    email = office.add_user()
    with ThreadPoolExecutor(7) as pool:
        assert set(pool.map(lambda number: attempt(office, email, f"guess {number}"), range(7))) == {401}
    assert office.sql("SELECT attempts FROM users WHERE email = %(email)s", email=email) == [(5,)]
    assert len(entries(office, target=email, action="user.lock")) == 1


def test_a_session_lasts_while_it_is_used_and_ends_when_idle(office):
    browser = office.signed_in(email := office.add_user())
    for idle, is_open in (("50 min", True), ("50 min", True), ("61 min", False)):
        move_back(office, "sessions", "seen_at", idle, email)
        assert office.opens_for(browser) == is_open
    assert browser.get("/").headers["Location"] == "/sign-in"


def test_a_session_in_use_ends_after_twelve_hours_and_gives_back_what_was_typed(office):
    browser, case = office.signed_in(email := office.add_user()), office.case()
    move_back(office, "sessions", "started_at", "11 hours", email)
    assert office.opens_for(browser)
    move_back(office, "sessions", "started_at", "1 hour", email)
    answer = browser.submit(office.page(f"/cases/{case.id}"), do="note", text="An hour's thought")
    assert answer.status == 401 and "s thought" in answer.text
    assert entries(office, actor=email, action="case") == []


def test_disabling_a_user_ends_their_session_and_keys_for_good(office):
    browser = office.signed_in(email := office.add_user())
    program = Client(office.console, office.new_key(email))
    for action in ("disable", "enable"):
        assert office.api("admin").post(f"/v1/users/{email}/{action}").status == 200
        assert not office.opens_for(browser)
        assert program.get("/v1/alerts").status == 401


def test_a_reset_ends_the_session_and_the_old_password(office):
    browser = office.signed_in(email := office.add_user())
    password = office.api("admin").post(f"/v1/users/{email}/reset-password").json["password"]
    assert not office.opens_for(browser)
    assert (attempt(office, email), attempt(office, email, password)) == (401, 303)


def test_changing_a_password_needs_the_present_one_and_ends_other_sessions(office):
    email = office.add_user()
    here, elsewhere = office.signed_in(email), office.signed_in(email)
    change = {"do": "password", "password": NEW_PASSWORD, "again": NEW_PASSWORD}
    refused = here.submit(office.page("/account"), present="not it", **change)
    assert refused.status == 403 and NEW_PASSWORD not in refused.text
    assert here.submit(office.page("/account"), present=PASSWORD, **change).status == 303
    assert (office.opens_for(here), office.opens_for(elsewhere)) == (True, False)
    assert attempt(office, email, NEW_PASSWORD) == 303


def test_signing_out_or_in_again_ends_the_session_itself(office):
    for leave in (lambda it: it.submit("/sign-out"), lambda it: it.sign_in(office.email("auditor"))):
        copy = copy_of(browser := office.signed_in(office.email("analyst")))
        assert leave(browser).status == 303
        assert not office.opens_for(copy)


def test_new_roles_hold_from_the_next_request(office):
    browser = office.signed_in(email := office.add_user("auditor"))
    program = Client(office.console, office.new_key(email))
    for role, status in (("rule_author", 200), ("analyst", 403)):
        office.api("admin").post(f"/v1/users/{email}/set-roles", roles=[role])
        assert browser.get(office.page("/editor")).status == status
        assert program.post("/v1/drafts/check", text="id: a").status == status


@pytest.mark.parametrize("action", ["set-roles", "reset-password", "disable"])
def test_an_admin_cannot_change_their_own_access(office, action):
    body = {"roles": ["admin", "officer"]} if action == "set-roles" else {}
    assert office.api("admin").post(f"/v1/users/{office.email('ADMIN')}/{action}", **body).status == 403


def test_one_sign_in_opens_each_of_a_persons_workspaces_with_its_own_roles(office, other):
    email = other.add_user("auditor", email=office.add_user("rule_author"))
    browser = office.signed_in(email)
    assert [browser.get(each.page("/editor")).status for each in (office, other)] == [200, 403]
    office.api("admin").post(f"/v1/users/{email}/disable")
    assert (office.opens_for(browser), other.opens_for(browser)) == (False, True)


@pytest.mark.parametrize("is_in_both", [False, True])
def test_an_admin_cannot_enter_another_workspace_by_adding_or_resetting_its_user(office, other, is_in_both):
    theirs = other.signed_in(email := other.add_user("officer"))
    if is_in_both:
        office.add_user(email=email)
        made = office.api("admin").post(f"/v1/users/{email}/reset-password")
    else:
        made = office.api("admin").post("/v1/users", email=email, roles=["admin"])
    assert other.name not in made.text.replace(email, "")
    browser = office.signed_in(email, made.json["password"])
    assert (office.opens_for(browser), other.opens_for(browser)) == (True, False)
    assert other.opens_for(theirs)


def test_a_form_without_its_sessions_token_or_from_another_site_changes_nothing(office):
    browser, stranger = office.browser("admin"), office.signed_in(office.email("admin"))
    before = office.audit_length()
    for spoiled in (
        {"csrf": ""},
        {"csrf": stranger.csrf},
        {"headers": {"Sec-Fetch-Site": "cross-site"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
    ):
        assert browser.submit(office.page("/keys"), do="create", **spoiled).status == 403
        assert browser.submit("/sign-out", **spoiled).status == 403
        assert Client(office.console).sign_in(office.email("admin"), **spoiled).status == 403
    assert office.audit_length() == before
    assert browser.submit(office.page("/keys"), {"Sec-Fetch-Site": "same-origin"}, do="create").status == 200


def test_the_audit_log_names_the_person_however_they_came(office):
    email, case = office.add_user(), office.case()
    office.signed_in(email).submit(office.page(f"/cases/{case.id}"), do="note", text="By the page")
    Client(office.console, office.new_key(email)).post(f"/v1/cases/{case.id}/note", text="By a key")
    assert entries(office, actor=email) == [("user.sign_in", email, True), *[("case.note", email, True)] * 2]
