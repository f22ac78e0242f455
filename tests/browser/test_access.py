import re

import pytest
from playwright.sync_api import expect

from speculapro.base.settings import read_env_file
from speculapro.dev.supervised import Supervised
from speculapro.servers.process import HOST, free_port
from tests.browser.demo import new_name
from tests.support.oidc_provider import OidcProvider

pytestmark = pytest.mark.browser


def test_a_link_leads_through_sign_in_to_its_page_until_signing_out(visitor, demo):
    person = visitor()
    person.open("/cases?status=closed", state="sign-in")
    person.sign_in(demo.emails["analyst"], "not the password", state="sign-in-refused", refused=401)
    person.is_told("password", "alert")
    expect(person.field("Password")).to_be_focused()
    person.page.keyboard.type(demo.password)
    person.go_by_keys("Enter")
    expect(person.page).to_have_url(f"{demo.url}/w/demo/cases?status=closed")

    person.role("banner").locator("summary").click()
    person.check("menu")
    person.type("Escape")
    expect(person.role("button", "Sign out")).to_be_hidden()
    person.role("banner").locator("summary").click()
    person.press("Sign out")
    person.open("/cases")
    expect(person.role("heading", "Sign in")).to_be_visible()


def test_a_new_user_changes_their_password_and_is_shut_out_when_disabled(admin, visitor):
    email = f"{new_name('esi.')}@demo.example"
    admin.follow("Team")
    admin.field("E-mail").fill(email)
    admin.role("checkbox", re.compile("^Analyst")).check()
    admin.press("Add the user", "new-password")
    password = admin.role("status").get_by_role("code").inner_text()

    newcomer = visitor()
    newcomer.sign_in(email, password)
    newcomer.open("/account")
    newcomer.field("Present password").fill(password)
    for label in ("New password", "The new password again"):
        newcomer.field(label).fill("plantain by the lagoon")
    newcomer.press("Change the password")
    newcomer.is_told("Changed your password")

    admin.role("button", f"Change {email}").click()
    admin.check("user-dialog")
    admin.role("dialog", email).get_by_label("Officer").check()
    admin.press("Save the roles")
    expect(admin.row(email)).to_contain_text("analyst, officer")
    admin.role("button", f"Change {email}").click()
    admin.press("Disable")
    newcomer.follow("Alerts")
    expect(newcomer.role("heading", "Sign in")).to_be_visible()


def test_a_key_is_shown_once_and_works_until_it_is_revoked(admin, demo):
    def status_with(key):
        return admin.page.request.get(
            f"{demo.url}/v1/alerts", headers={"Authorization": f"Bearer {key}"}
        ).status

    admin.follow("Team")
    admin.follow("Keys")
    admin.field("What it is for").fill(name := new_name("Reports "))
    admin.field("Acts as").select_option(demo.emails["auditor"])
    admin.press("Create the key", "new-key")
    key = admin.role("status").get_by_role("code").inner_text()
    assert status_with(key) == 200

    with admin.moving_on():
        admin.page.reload()
    assert key not in admin.page.content()
    expect(admin.row(name)).to_have_count(1)
    admin.press(admin.row(name).get_by_role("button", name="Revoke"))
    assert status_with(key) == 401


def test_single_sign_on_admits_a_user_and_turns_a_stranger_away(visitor, demo, tmp_path):
    def sign_on(email, **outcome):
        person.follow("Use single sign-on")
        person.field("E-mail").fill(email)
        person.press("Continue", **outcome)

    port = free_port()
    with OidcProvider() as provider:
        env = read_env_file(demo.env_file) | {
            "SP_CONSOLE_URL": f"http://{HOST}:{port}",
            "SP_OIDC_ISSUER": provider.issuer,
            "SP_OIDC_CLIENT_ID": provider.client_id,
            "SP_OIDC_CLIENT_SECRET": provider.client_secret,
        }
        with Supervised(tmp_path, env, "console", port=port) as console:
            person = visitor(console.api_url)
            person.open("/rules")
            sign_on("stranger@demo.example", state="single-sign-on-refused", refused=401)
            expect(person.role("alert")).to_be_visible()
            sign_on(demo.emails["officer"])
            expect(person.page).to_have_url(f"{console.api_url}/w/demo/rules")
            expect(person.role("banner")).to_contain_text(demo.emails["officer"])
