import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_a_blind_rule_says_what_it_lacks_and_a_packs_rule_can_be_read(author):
    author.follow("Rules")
    lacks = "no account event has the type pin_reset"
    expect(author.row("takeover.pin_reset")).to_contain_text(f"blind: {lacks}")
    expect(author.row("mules.fan_in")).not_to_contain_text("blind")
    author.check("rules-blind")
    author.follow("takeover.pin_reset", "rule-blind")
    author.sees(f"It is blind: {lacks}")

    author.open("/packs")
    author.sees(f"Blind here: {lacks}")
    author.page.get_by_text("Read behaviour.burst").click()
    expect(author.page.get_by_text("id: behaviour.burst")).to_be_visible()
    author.check("packs-blind")
