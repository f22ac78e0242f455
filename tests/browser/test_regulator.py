from contextlib import closing

import pytest
from lxml import etree
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.browser.demo import new_name
from tests.browser.steps import decide, open_new_case
from tests.support.goaml import PROFILE, SCHEMA, example_profile, validates
from tests.support.receiver import Receiver
from tests.support.stack import eventually

pytestmark = pytest.mark.browser


def upload(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def download(person, link):
    with person.page.expect_download() as saved:
        person.role("link", link).click()
    return saved.value.path()


def test_a_list_is_imported_and_a_listed_customer_raises_an_alert_that_reaches_a_webhook(
    admin, author, analyst, demo, tmp_path
):
    (parties := tmp_path / "parties.csv").write_text(f"external_id,name\n{new_name()},DZISAH Tsatsu\n")
    demo.run("parties", "import", parties)
    with closing(Receiver()) as receiver:
        admin.open("/webhooks")
        admin.field("Address").fill(receiver.url())
        admin.press("Add the webhook", "webhook-added")
        secret = admin.page.get_by_text("whsec_").inner_text()

        author.follow("Screening")
        author.field("The list's name").fill("un")
        author.field("Files").set_input_files(upload("un.csv", "id,name,dob\nX-1,Tsatsu Dzisa,1961\n"))
        author.press("Import", "list-imported")
        author.sees("1 added")
        author.open("/screening/un", state="watchlist")
        expect(author.row("X-1")).to_contain_text("1961")

        analyst.follow("Screening")
        analyst.field("Names").fill("Mr Tsatsu Dzisah\nAma Owusu")
        analyst.press("Check", "names-checked")
        analyst.sees("1 match")
        analyst.open("/alerts?rule=screening.listed_customer")
        analyst.reload_until(analyst.row("DZISAH").count)
        analyst.press(analyst.page.locator("[data-row]").first, "screening-alert")
        analyst.sees("entry X-1 of the list “un”")
        decide(analyst, "False positive", "Thirty years younger.")
        analyst.press("Close the alert")

        [(_, headers, body)] = eventually(
            lambda: [it for it in receiver.accepted if b"Thirty years" in it[2]]
        )
        assert Webhook(secret).verify(body, headers)["type"] == "alert.closed"
        admin.open("/webhooks")
        admin.press(admin.page.locator("[data-row]").first, "webhook")
        admin.press("Send a test event")
        assert "webhook.test" in [each["type"] for each in receiver.events()]
    demo.run("webhooks", "remove", demo.rows("webhooks", "list")[0]["id"])


def test_an_officer_prepares_and_files_a_report_and_the_summary_has_it(officer, demo):
    officer.open("/profile")
    officer.field("Profile").fill(PROFILE)
    officer.field("The unit's XSD").set_input_files(upload("unit.xsd", SCHEMA))
    officer.press("Save the profile")
    customer = open_new_case(officer, demo)
    officer.follow("Prepare a report", "report-draft")
    narrative = officer.field("Drafted from the hits")
    assert customer in narrative.input_value()
    narrative.fill("She could not say <why>.")
    officer.press("Prepare the report", "report")
    assert etree.parse(download(officer, "Download the XML")).findtext("reason") == "She could not say <why>."
    officer.field("The unit's reference").fill(reference := new_name("FIU-"))
    officer.press("Record the filing")
    officer.follow("Its case", "case-with-report")
    expect(officer.card("Timeline")).to_contain_text(reference)
    officer.open("/summary")
    page = download(officer, "Download HTML").read_text()
    assert reference in page
    officer.check_report(page)


@pytest.mark.parametrize("unit", ["goaml-5.0.1", "uae-5.0.2"])
def test_units_schemas_accept_the_report_of_a_demo_case(demo, test_data, tmp_path, unit):
    schema, out = test_data / f"goaml/{unit}.xsd", tmp_path / "str.xml"
    case = next(it for it in demo.rows("cases", "list") if it["disposition"] == "true_positive")
    words = ("--case", case["id"], "--profile", example_profile(tmp_path, schema), "--out", out)
    demo.run("reports", "goaml", *words)
    assert validates(out, schema) and etree.parse(out).find("transaction") is not None
