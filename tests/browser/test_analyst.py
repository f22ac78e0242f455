import re

import pytest
from playwright.sync_api import expect

from tests.browser.demo import new_name, payment, suspect_payment
from tests.browser.person import PHONE
from tests.browser.steps import add_hit, decide, find_new_alerts, open_new_alert, open_new_case

pytestmark = pytest.mark.browser


def test_the_queues_filters_are_kept_in_its_address(analyst):
    analyst.follow("All")
    analyst.field("Severity").select_option("Critical")
    analyst.field("Rule").select_option("takeover.sim_swap")
    analyst.field("Order").select_option("Largest first")
    analyst.press("Filter")
    assert {"status=all", "severity=critical", "rule=takeover.sim_swap"} <= set(
        re.split("[?&]", analyst.page.url)
    )

    analyst.page.reload()
    expect(analyst.field("Severity")).to_have_value("critical")
    expect(analyst.field("Order")).to_have_value("exposure")
    rows = analyst.role("row").all_inner_texts()[1:]
    assert len(rows) > 1
    assert all("critical" in row and "takeover.sim_swap" in row for row in rows)

    customer = re.search(r"c-\d+", rows[0])[0]
    analyst.field("Name, number or ID").fill(customer)
    analyst.go_by_keys("Enter")
    expect(analyst.role("row").filter(has_not_text=customer)).to_have_count(1)
    expect(analyst.row(customer).first).to_contain_text("critical")


def test_an_alert_is_chosen_opened_and_closed_by_keyboard(analyst, demo):
    find_new_alerts(analyst, demo, 3)
    second = analyst.role("row").nth(2)
    customer = second.get_by_role("link").inner_text()
    analyst.type("j", "j", "j", "k")
    expect(second.get_by_role("link")).to_be_focused()
    analyst.type("x")
    expect(second.get_by_role("checkbox")).to_be_checked()
    analyst.is_told("1 chosen")

    analyst.go_by_keys("Enter")
    analyst.sees(f"Alert on {customer}")
    analyst.go_by_keys("m")
    analyst.is_told(f"Assigned to {demo.emails['analyst']}")
    analyst.type("d", "Space", "Tab")
    analyst.page.keyboard.type("no joke: g a n x / ?")
    analyst.go_by_keys("Control+Enter")
    analyst.is_told("Closed the alert")
    expect(analyst.card("Decision")).to_contain_text("no joke: g a n x / ?")


def test_keys_lead_to_each_section_and_can_be_switched_off(analyst):
    for key, title in zip(
        "ocrlta", ("Overview", "Cases", "Rules", "Audit log", "Team", "Alerts"), strict=True
    ):
        analyst.go_by_keys("g", key)
        expect(analyst.role("heading", title)).to_be_visible()
    analyst.type("/")
    expect(analyst.role("searchbox", "Find a party or a payment")).to_be_focused()
    expect(analyst.role("searchbox", "Find a party or a payment")).to_be_empty()

    analyst.type("Escape", "?")
    expect(analyst.role("dialog", "Keyboard shortcuts")).to_be_visible()
    analyst.check("shortcuts")
    analyst.field("Use single keys").uncheck()
    analyst.role("button", "Done").click()
    expect(analyst.role("dialog")).to_be_hidden()
    analyst.page.reload()
    analyst.type("/")
    expect(analyst.role("searchbox", "Find a party or a payment")).not_to_be_focused()


def test_the_next_alert_says_why_it_fired_and_shows_the_transactions(analyst, demo):
    customer = new_name()
    deposits = [payment(customer, direction="in", type="cash_in", amount="17000.00") for _ in range(3)]
    demo.send(*deposits)
    analyst.open("/alerts?rule=structuring.split_cash_in&assignee=none")
    analyst.reload_until(analyst.row(customer).count)
    waiting = analyst.role("row").count() - 1

    for _ in range(waiting):
        analyst.open("/alerts?rule=structuring.split_cash_in")
        analyst.go_by_keys("n")
        analyst.is_told("This alert is now yours")
        if customer in analyst.page.title():
            break
    analyst.check("alert")
    expect(analyst.card("Why it fired")).to_contain_text(re.compile(r"51,000\.00 GHS[^.]*50,000\.00"))
    behind = analyst.card("The transactions behind it")
    expect(behind).to_contain_text("Recounted from 3 stored transactions")
    for each in deposits:
        expect(behind.get_by_role("row").filter(has_text=each["external_id"])).to_contain_text("17,000.00")


def test_money_is_followed_from_an_alert_a_hop_at_a_time(analyst, demo):
    customer = open_new_alert(analyst, demo)
    first, second, last = new_name("mule-"), new_name("mule-"), new_name("exit-")
    demo.send(
        payment(customer, f"a-{first}"),
        payment(first, f"a-{second}"),
        final := payment(second, last),
    )
    analyst.follow("All activity")
    analyst.reload_until(analyst.role("link", re.compile(f"^Follow .*{first}")).count)
    analyst.follow(re.compile(f"^Follow .*{first}"))
    analyst.reload_until(analyst.role("link", re.compile(f"^Follow .*{second}")).count)
    assert not analyst.role("link", f"Open {last}").count()
    analyst.follow(re.compile(f"^Follow .*{second}"))
    expect(analyst.role("link", f"Open {last}")).to_be_in_viewport()
    analyst.check("two-hops")

    analyst.follow(f"Open {last}")
    expect(analyst.row(final["external_id"])).to_contain_text(second)


def test_a_party_is_found_by_name_or_phone_and_a_payment_by_its_id(analyst, demo):
    def search(text):
        analyst.role("searchbox", "Find a party or a payment").fill(text)
        analyst.go_by_keys("Enter")

    demo.send(sent := payment("c-00150", amount="1234.50"))
    search("024 000 0150")
    name = analyst.row("c-00150").get_by_role("link").inner_text()
    assert re.fullmatch(r"[A-Z]\w+ [A-Z]\w+", name)
    search(name.lower())
    analyst.press(analyst.row("c-00150").get_by_role("link"), "party")
    expect(analyst.card("Profile")).to_contain_text("0240000150")

    search(sent["external_id"])
    analyst.reload_until(analyst.row(sent["external_id"]).count)
    analyst.check("payment-found")
    expect(analyst.row(sent["external_id"])).to_contain_text("1,234.50")


def test_closing_is_refused_until_a_hit_that_came_meanwhile_has_been_shown(signed_in, demo):
    analyst = signed_in("analyst", viewport=PHONE)
    customer = open_new_alert(analyst, demo)
    analyst.press(analyst.role("region", "The alert's hits").get_by_role("link"))
    decide(analyst, "False positive", "A relative abroad.\nConfirmed by phone.")
    unseen = add_hit(demo, customer)

    analyst.press("Close the alert", "stale-close", refused=412)
    analyst.is_told("has changed since you read it", "alert")
    expect(analyst.role("region", "The alert's hits")).to_contain_text(unseen)
    expect(analyst.page.get_by_text("come while you were reading")).to_be_visible()
    expect(analyst.field("Why")).to_have_value("A relative abroad.\nConfirmed by phone.")
    expect(analyst.role("radio", "False positive")).to_be_checked()

    analyst.press("Close the alert")
    analyst.is_told("Closed the alert")
    expect(analyst.card("Decision")).to_contain_text("false positive by analyst@")


def test_alerts_are_assigned_and_closed_in_bulk_but_for_one_that_changed(analyst, demo):
    changed, *_ = customers = find_new_alerts(analyst, demo, 3)
    expect(analyst.role("button", "Assign")).to_be_hidden()
    analyst.field("Choose every row").check()
    analyst.is_told("3 chosen")
    analyst.check("bulk-bar")
    analyst.field("Assign to").select_option(demo.emails["officer"])
    analyst.press("Assign")
    analyst.is_told("Assigned 3 alerts")
    expect(analyst.row(demo.emails["officer"])).to_have_count(3)

    for each in customers:
        analyst.field(f"Choose {each}").check()
    add_hit(demo, changed)
    analyst.field("Close as").select_option("False positive")
    analyst.field("Why").fill("One family's remittances.")
    with analyst.moving_on("bulk-result"):
        analyst.type("Enter")
    analyst.is_told("Closed 2 alerts", "alert")
    expect(analyst.role("row")).to_have_count(2)
    analyst.follow(f"Alert on {changed}")
    expect(analyst.role("heading", "2 hits")).to_be_visible()


def test_a_case_takes_a_note_a_file_and_a_priority(analyst, demo):
    open_new_case(analyst, demo)
    analyst.type("w")
    analyst.page.keyboard.type("Asked the <b>branch</b>.")
    analyst.go_by_keys("Control+Enter")
    expect(analyst.card("Timeline")).to_contain_text("Asked the <b>branch</b>.")

    name, content = "relevé de compte.html", b"<h1>\x00\xff</h1>"
    analyst.field("File").set_input_files({"name": name, "mimeType": "text/html", "buffer": content})
    analyst.press("Attach")
    with analyst.page.expect_download() as download:
        analyst.card("Attachments").get_by_role("link", name=name).click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == (name, content)

    analyst.field("Priority").select_option("Critical")
    analyst.press("Set priority", "case")
    expect(analyst.role("heading", re.compile("Case on"))).to_contain_text("critical")


def test_very_long_names_do_not_widen_a_page(analyst, demo):
    customer, payee = new_name("W" * 100), {"identifier": new_name("M" * 90), "name": "Nana Akosua " * 12}
    demo.send(
        sent := suspect_payment(
            customer, counterparty=payee, external_id=new_name("X" * 100), amount="98765432109.99"
        )
    )
    analyst.open(f"/alerts?search={customer}")
    analyst.reload_until(analyst.row(customer).count)
    analyst.check("long-queue")
    analyst.follow(customer, "long-alert")
    analyst.press("Open a case", "long-case")
    analyst.follow("All activity", "long-party")
    analyst.follow(sent["external_id"], "long-search")
    analyst.follow("Its hits", "long-hits")
    expect(analyst.row(customer).first).to_contain_text("98,765,432,109.99")
