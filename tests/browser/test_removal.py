import pytest
from playwright.sync_api import expect

from tests.browser.steps import open_new_alert

pytestmark = pytest.mark.browser


def test_a_hold_refuses_an_erasure_until_it_is_released(officer, demo):
    customer = open_new_alert(officer, demo)
    officer.open(page := f"/party?kind=customer&ref={customer}")
    officer.follow("Place a hold")
    officer.field("Why").fill("Court order 14/2026")
    officer.press("Place the hold", "hold-placed")
    officer.open(page, state="party-on-hold")
    officer.sees("on hold")

    def erase(**outcome):
        officer.open(page)
        officer.follow("Erase")
        officer.field("Why").fill(f"{customer} asked")
        officer.role("checkbox").check()
        officer.press("Erase the customer", **outcome)

    erase(state="erasure-refused", refused=409)
    officer.is_told("is on them", "alert")
    officer.follow("Holds")
    officer.press(officer.row(customer).get_by_role("button", name="Release"))
    erase()
    officer.reload_until(officer.row("An erased customer").count)
    officer.page.get_by_text("What went, and what remains").click()
    officer.sees("Kafka keeps their records")
    officer.check("erasure-done")
    assert customer not in officer.page.content()


def test_periods_are_tried_and_then_set(admin):
    admin.open("/retention")
    admin.field("Records").fill("6m")
    admin.press("See what would go", refused=400)
    admin.is_told("give years or days", "alert")
    admin.field("Records").fill("5y")
    admin.field("Cases").fill("7y")
    admin.press("See what would go", "retention-tried")
    expect(admin.row("Records")).to_be_visible()
    expect(admin.card("In force")).not_to_contain_text("5y")
    admin.press("Save, and start removing")
    admin.reload_until(admin.page.get_by_text("nothing was due").count)
    expect(admin.card("In force")).to_contain_text("7y")
    for name in ("Records", "Cases"):
        admin.field(name).fill("forever")
    admin.press("Save, and start removing")
