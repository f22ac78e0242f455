"""What pages tell, beyond that they open."""

import html
import re

from speculapro.workspace.reference import lists


def test_a_hit_that_came_before_a_note_is_pointed_out_after_it(office):
    browser, case = office.browser(), office.case("reader")
    page = browser.get(office.page(f"/cases/{case.id}")).body.decode()
    [action] = {html.unescape(each) for each in re.findall(r'action="(/w/[^"]*/cases/[^"]*)"', page)}
    assert "while you were reading" not in page

    office.alert("reader", severity="critical")
    noted = browser.submit(action, do="note", text="Nothing unusual.")
    assert b"1 hit has come while you were reading" in browser.get(noted.headers["Location"]).body


def test_the_audit_log_comes_in_short_pages_and_whole(office):
    for number in range(120):
        office.run(lists.add(office.operator, "many", [str(number)]))
    first = office.api().get("/v1/audit", target="many", limit=2000).json
    rest = office.api().get("/v1/audit", target="many", limit=2000, cursor=first["next"]).json
    assert (len(first["items"]), len(rest["items"]), rest["next"]) == (100, 20, None)
    assert len(office.rows("audit", "list", "--target", "many")) == 120
    assert len(office.rows("audit", "list", "--target", "many", "--limit", 110)) == 110
