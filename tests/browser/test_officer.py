import csv
import re

import pytest
from playwright.sync_api import expect

from tests.browser.person import PHONE
from tests.browser.steps import act_with_reason, decide, open_new_alert, open_new_case

pytestmark = pytest.mark.browser


def test_an_escalated_case_is_sent_back_closed_and_reopened_and_the_auditor_sees_by_whom(
    analyst, officer, signed_in, demo
):
    customer = open_new_case(analyst, demo)
    case_id = analyst.page.url.rpartition("/")[2]
    act_with_reason(analyst, "Escalate to an officer", "What they should look at", "No declared income.")
    analyst.sees("Only an officer can close an escalated case")

    officer.follow("Overview", "overview")
    officer.follow(f"Case on {customer}")
    expect(officer.card("Timeline")).to_contain_text("No declared income.")
    act_with_reason(officer, "Send it back", "What is still needed", "Ask for a payslip.")
    officer.is_told(f"Sent back to {demo.emails['analyst']}")
    decide(officer, "True positive", "=Reported, with no payslip.")
    officer.press("Close the case", "closed-case")
    expect(officer.row("Alert of")).to_contain_text("true positive")
    act_with_reason(officer, "Reopen the case", "Why it should be looked at again", "The payslip came.")
    officer.is_told("Reopened the case")
    expect(officer.role("button", "Close the case")).to_be_visible()

    auditor = signed_in("auditor")
    auditor.follow("Audit")
    auditor.field("Rule, address or ID").fill(case_id)
    auditor.press("Filter")
    expect(auditor.row("case.escalate")).to_contain_text(demo.emails["analyst"])
    expect(auditor.row("case.reopen")).to_contain_text(demo.emails["officer"])
    auditor.page.get_by_text("The payslip came.").click()
    auditor.check("audit-entry")
    with auditor.page.expect_download() as download:
        auditor.role("link", "Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        entries = {each["action"]: each for each in csv.DictReader(file)}
    assert {each["target"] for each in entries.values()} == {case_id}
    assert entries["case.escalate"]["actor"] == demo.emails["analyst"]
    assert entries["case.close"]["actor"] == demo.emails["officer"]
    assert entries["case.close"]["reason"] == "'=Reported, with no payslip."


@pytest.fixture
def second_person_policy(admin):
    def switch(is_on):
        admin.open("/policy")
        admin.field("A second person closes each case").set_checked(is_on)
        admin.press("Save the policy")
        admin.is_told("Saved the policy")

    switch(True)
    yield
    switch(False)


@pytest.mark.usefixtures("second_person_policy")
def test_a_case_closes_only_once_a_second_person_agrees(analyst, officer, demo):
    customer = open_new_case(analyst, demo)
    decide(analyst, "Inconclusive", "The customer cannot be reached.")
    analyst.press("Ask to close the case", "second-person-asked")
    analyst.sees("You ask to close it as inconclusive")

    officer.follow(re.compile("^Cases"))
    officer.follow("For an officer")
    expect(officer.row(customer)).to_contain_text("awaits a second person")
    officer.follow(customer, "second-person")
    expect(officer.role("radio", "Inconclusive")).to_be_checked()
    officer.field("Why").fill("I tried too.")
    officer.press("Agree and close")
    officer.sees(f"closed it as inconclusive, as {demo.emails['analyst']} had asked")


def test_a_suppression_asked_for_from_an_alert_waits_for_an_officer(signed_in, officer, demo):
    analyst = signed_in("analyst", viewport=PHONE)
    customer = open_new_alert(analyst, demo)
    analyst.follow("Ask for a suppression")
    expect(analyst.field("Its reference or identifier")).to_have_value(customer)
    analyst.field("Why").fill("An embassy's driver.")
    analyst.field("Until").fill("whenever")
    analyst.press("Ask an officer", "suppression-refused", refused=400)
    analyst.is_told("whenever", "alert")
    analyst.field("Until").fill("14d")
    analyst.press("Ask an officer")
    analyst.is_told("It does nothing until an officer approves it")
    expect(analyst.row(customer)).to_contain_text(re.compile("watchlists.listed_country.*pending", re.DOTALL))
    expect(analyst.role("button", "Approve")).to_have_count(0)

    officer.follow("Overview")
    officer.follow(f"Suppression for {customer}", "suppressions")
    officer.press(officer.row(customer).get_by_role("button", name="Approve"))
    analyst.page.reload()
    expect(analyst.row(customer)).to_contain_text(f"approved by {demo.emails['officer']}")
