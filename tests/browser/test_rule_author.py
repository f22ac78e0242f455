import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.browser.demo import new_name, payment

pytestmark = pytest.mark.browser


def edit(author, old, new):
    """Returns the number of the line."""
    editor = author.field("The rule, in YAML")
    text = editor.input_value()
    editor.fill(text.replace(old, new, 1))
    return text[: text.index(old)].count("\n") + 1


@contextmanager
def progress_held(author):
    """The page hears no news of its backtest, however soon that ends."""
    author.page.route("**/backtests/*", lambda route: route.request.method == "POST" and route.continue_())
    yield
    author.page.unroute("**/backtests/*")


def test_the_editor_points_at_the_line_of_a_mistake_and_runs_the_stories(author):
    author.follow("Rules")
    author.follow("Write a rule")
    line = edit(author, "features.cash_24h >=", "features.cash_42h >=")
    author.press("Check", "editor-problem")
    author.is_told("cash_42h", "alert")
    author.role("link", f"Line {line}").click()
    selected = author.field("The rule, in YAML").evaluate(
        "it => it.value.slice(it.selectionStart, it.selectionEnd)"
    )
    assert selected.startswith("when: features.cash_42h")

    edit(author, "cash_42h", "cash_24h")
    edit(author, "20000.0", "20000.01")
    author.press("Run its stories", "editor-story-failed")
    author.is_told("failed The second withdrawal reaches the limit")
    edit(author, "20000.01", "19000.0")
    author.go_by_keys("Control+Enter")
    author.is_told("passed The second withdrawal reaches the limit")
    expect(author.role("alert")).to_have_count(0)
    author.check("editor-story-passed")


def test_a_draft_is_backtested_without_leaving_the_editor(author):
    author.open("/editor")
    edit(author, "20000.0", "1500.0")
    with progress_held(author):
        author.press("Backtest", "backtest-running")
        expect(author.role("progressbar", "Records done")).to_be_visible()

    expect(author.role("heading", "What it found")).to_be_visible(timeout=60_000)
    hits = author.row("custom.large_cash_day").get_by_role("cell").first.inner_text()
    assert int(hits) > 0
    expect(author.field("The rule, in YAML")).to_have_value(re.compile(r"limit: 1500\.0"))
    author.check("backtest-done")
    with author.page.expect_popup() as popup:
        author.role("link", "Open the report").click()
    expect(popup.value.get_by_role("row").filter(has_text="custom.large_cash_day").first).to_contain_text(
        hits
    )


def test_a_backtests_report_is_accessible_and_fits_both_screens(author):
    author.open("/rules/mules.fan_in")
    author.press("Backtest version 1")
    address = author.role("link", "Open the report").get_attribute("href")
    author.check_report(author.page.request.get(author.url + address).text())


def test_a_budgets_proposal_leads_back_to_the_editor(author):
    author.open("/editor")
    edit(author, "20000.0", "100.0")
    author.page.get_by_text("End date, sweeps, labels and a budget").click()
    author.page.get_by_label("Alert budget").fill("200")
    author.page.get_by_label("Sweeps, one a line").fill("custom.large_cash_day.limit=100,500\n")
    author.page.get_by_label("Customers known to be bad").fill("c-00001\nc-00002\nc-00003\nc-00004")
    author.page.get_by_role("button", name="Backtest", exact=True).click()
    expect(author.role("heading", "Proposal for a budget of 200")).to_be_visible(timeout=60_000)
    expect(author.role("heading", "Sweep of custom.large_cash_day.limit")).to_be_visible()
    author.check("backtest-proposal-in-editor")
    author.role("button", "Open in the editor").click()
    expect(author.field("The rule, in YAML")).to_have_value(re.compile("for an alert budget of 200"))
    author.is_told("is a sound rule")


def test_cancelling_a_backtest_keeps_the_draft(author):
    author.open("/editor")
    edit(author, "20000.0", "1500.0")
    with progress_held(author):
        author.press("Backtest")
        with author.page.expect_response(lambda answer: answer.request.method == "POST"):
            author.role("button", "Cancel it").click()
    expect(author.role("progressbar")).to_be_hidden()
    expect(author.field("The rule, in YAML")).to_have_value(re.compile(r"limit: 1500\.0"))


def test_a_change_is_approved_by_an_officer_then_run_in_shadow_then_deployed(author, officer, demo):
    rule = "takeover.new_country"
    author.follow("Rules")
    author.follow(rule)
    author.follow("Edit")
    edit(author, "score: ", "score: 1 # was ")
    author.field("Why it changes").fill("Travellers are common.")
    author.press("Save")
    author.is_told("Saved as version 2")
    expect(author.role("button", re.compile("Approve|version 2 (active|in shadow)"))).to_have_count(0)

    officer.follow("Overview")
    officer.follow(rule, "rule-diff")
    officer.sees("What differs: score.")
    expect(officer.row("score: ")).to_have_text(
        [re.compile(r"^\Wscore: \d+$"), re.compile(r"\+score: 1 # was")]
    )
    officer.sees("Travellers are common.")
    officer.press("Approve version 2")

    author.page.reload()
    author.press("Run version 2 in shadow", "rule-shadow")
    author.sees("v1is active, v2 in shadow")
    author.press("Make version 2 active")
    author.sees("v2is active")
    expect(author.role("button", "Stop the shadow")).to_have_count(0)


def test_an_item_added_to_a_list_raises_an_alert_and_can_be_removed(author, demo):
    wallet = new_name("wallet-")
    author.follow("Rules")
    author.follow("Lists")
    author.follow("blocked_counterparties")
    author.field("Items, one a line").fill(f"{wallet}\n\n  {wallet}-2 ")
    author.press("Add", "list")
    author.is_told("Added 2")
    author.press(f"Remove {wallet}-2")
    expect(author.row(wallet)).to_have_count(1)

    author.open(f"/alerts?search={wallet}")
    # The workers take up the list a little later.
    author.reload_until(lambda: author.row(wallet).count() or demo.send(payment(new_name(), wallet)))
    expect(author.row(wallet)).to_contain_text("watchlists.listed_counterparty")


def test_a_rate_is_set_and_removed(author):
    author.open("/rates")
    author.field("Currency").fill("USD")
    author.field("One is worth").fill("15.25")
    author.press("Set the rate", "rates")
    expect(author.row("USD")).to_contain_text("15.25")
    author.press(author.row("USD").get_by_role("button"))
    expect(author.row("USD")).to_have_count(0)


def test_a_file_of_parties_is_imported(author):
    customer = new_name()
    content = f"external_id,risk_rating,attributes.name\n{customer},high,Ama Serwaa\n".encode()
    author.open("/parties")
    author.field("File").set_input_files({"name": "parties.csv", "mimeType": "text/csv", "buffer": content})
    author.field("Its rows are").select_option("Customer")
    author.press("Import")
    author.is_told("1 new")
    author.open(f"/party?ref={customer}")
    expect(author.role("heading", "Ama Serwaa")).to_be_visible()


def test_run_now_has_the_demos_worker_search_again(author):
    author.open("/rules/network.round_trip")
    author.press("Run now")
    author.is_told("Asked for a run")
    author.reload_until(author.row("for author@demo.example").count)
    author.check("rule-runs")
