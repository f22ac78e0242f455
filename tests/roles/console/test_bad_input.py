"""Whatever is wrong with a request, it is refused as the caller's mistake."""

import pytest

from speculapro.roles.console.pages import PAGES
from speculapro.roles.console.routes import ROUTES
from tests.roles.console.calls import CALLS, client_of, filled, is_api, send
from tests.support.console import Client, Upload

UNSTORABLE = ["a\0b", "\ud800"]
TEXTS = [*UNSTORABLE, "9" * 30, str(2**31), "-1", "x" * 7000, "1e999", "NaN", "0001-01-01", "9999-12-31", " "]
VALUES = [*TEXTS, "x" * 20_000, 10**30, -1, 1e308, None, [["a"]], ["a\0b"], {"a\0": 10**30}, True]
QUEUE = "status search rule assignee disposition subject overdue sort cursor format"
PAGE_QUERIES = {
    "/alerts": f"{QUEUE} severity",
    "/cases": f"{QUEUE} priority",
    "/alerts/{id}": "hit cursor",
    "/hits": "rule subject external_id cursor",
    "/party": "direction since until type days in out cursor",
    "/rules/{rule}": "old new",
    "/editor": "version",
    "/lists/{name}": "prefix cursor",
    "/suppressions": "status cursor",
    "/parties": "kind cursor",
    "/audit": "actor action target since cursor",
} | dict.fromkeys(("/rates", "/users", "/keys", "/backtests"), "cursor")
ESI = {"subject": "esi", "reason": "a tip"}


def input_names(address: str) -> list[str]:
    _, path, *form = address.split(" ")
    if is_api(address):
        operation = ROUTES[address].operation
        return list((operation.query or operation.body).__struct_fields__)
    if form:
        return [*PAGES[path.partition("?")[0]].forms[form[0]].bound.inputs, "reason"]
    return PAGE_QUERIES.get(path, "").split()


@pytest.mark.slow
@pytest.mark.parametrize("address", CALLS)
def test_no_input_of_any_route_crashes_it(other, address):
    filled(other)
    client, inputs, crashes = client_of(other, address), CALLS[address].inputs(other), []
    for name in {*inputs, *input_names(address)}:
        is_json = address.startswith("POST /v1/") and f"{{{name}}}" not in address and name != "revision"
        for value in UNSTORABLE if name == "reason" else VALUES if is_json else TEXTS:
            answer = send(client, other, address, inputs | {name: value})
            if answer.status >= 500:
                crashes.append((name, ascii(value)[:30]))
            elif answer.status < 400:
                inputs = CALLS[address].inputs(other)
    assert crashes == []


@pytest.mark.parametrize("value", UNSTORABLE, ids=ascii)
def test_text_that_cannot_be_stored_does_not_crash_a_page(office, value):
    filled(office)
    for address in (each for each in CALLS if each.startswith("GET") and not is_api(each)):
        for name in (inputs := CALLS[address].inputs(office)):
            assert send(office.browser(), office, address, inputs | {name: value}).status < 500, address


def test_the_way_in_refuses_bad_input(office):
    for value in UNSTORABLE:
        assert Client(office.console).sign_in(value, value, next=value).status == 401
        assert Client(office.console).sign_in(f"{value}@x.example", csrf=value).status == 403
    assert Client(office.console).sign_in("x" * 20_000).status == 413
    for headers in ({"Cookie": "sp_session=\xff"}, {"Cookie": 'sp_session="\\000"'}):
        assert Client(office.console).request("GET", office.page(), headers=headers).status == 303
    for name in ("%00", "%ED%A0%80", "x" * 7000):
        assert office.browser().get(f"/w/{name}/overview").status == 404
        assert Client(office.console).get(f"/w/{name}/overview").status == 303
    damaged = Client(office.console)
    damaged.cookies["sp_visitor"] = '"a\\012b"'
    assert damaged.get("/sign-in").status == 200


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("multipart/form-data", b"x"),
        ("multipart/form-data; boundary=CUT", b"--CUT\r\n\r\nx\r\n--CUT--\r\n"),
        ("multipart/form-data; boundary=CUT", b"--CUT\r\nno header\r\n\r\nx\r\n--CUT--\r\n"),
        ("multipart/form-data; boundary=CUT", b"--CUT\r\nA: " + b"x" * 20_000 + b"\r\n\r\nx\r\n--CUT--\r\n"),
        (
            "multipart/form-data; boundary=CUT",
            b'--CUT\r\nContent-Disposition: form-data; name="a"\r\nContent-Transfer-Encoding: odd\r\n\r\n'
            b"x\r\n--CUT--\r\n",
        ),
        ("application/x-www-form-urlencoded; charset=none", b"a=b"),
        ("application/x-www-form-urlencoded", b"a=\xff"),
    ],
    ids=range(7),
)
def test_a_damaged_form_is_refused(office, content_type, body):
    answer = office.browser().request("POST", office.page("/keys"), body, {"Content-Type": content_type})
    assert answer.status == 400, answer


def test_a_form_needs_its_own_fields(office):
    browser, case = office.browser(), office.page(f"/cases/{office.case().id}")
    assert browser.submit(case, do="launch").status == 400
    assert browser.submit(case, do="attach", content="not a file").status == 400
    assert browser.submit(case, do="note", text=Upload("a.txt", b"a file")).status == 400


def test_each_kind_of_mistake_has_its_status_and_changes_nothing(office):
    api, case = office.api(), office.case("ama")
    kofi = {"party_type": "customer", "party": "kofi", "expires_at": "30d", "reason": "known"}
    entries = office.audit_length()
    for body in (b"{", b'{"reason": "\xff"}', b'{"reason": "\\ud800"}'):
        assert api.request("POST", "/v1/cases", body).json["error"] == "invalid_json"
    closing = f"/v1/cases/{case.id}/close"
    for answer, *expected in [
        (api.post("/v1/cases", **ESI | {"subject": " ama "}), 409, "conflict"),
        (api.request("POST", "/v1/cases"), 400, "invalid"),
        (api.request("POST", "/v1/cases", b"[]"), 400, "invalid"),
        *(
            (api.post("/v1/cases", **ESI | change), 400, "invalid")
            for change in (
                {"priority": "urgent"},
                {"priorty": "low"},
                {"reason": None},
                {"reason": "a\0"},
                {"subject": " "},
                {"subject_type": "counterparty"},
            )
        ),
        (api.post("/v1/cases?priority=low", **ESI), 400, "invalid"),
        (api.post(closing, {"If-Match": str(case.revision)}, disposition="duplicate"), 400, "invalid"),
        *(
            (api.get(f"/v1/{path}"), 400, "invalid")
            for path in (
                "cases?staus=open",
                "cases?status=opne",
                "cases?status=open&status=closed",
                "cases?limit=0",
                "cases?limit=2001",
                "cases?cursor=x",
                "rates?cursor=x",
                "alerts?severity=severe",
                "alerts?since=soon",
                "rules/any/source?version=ten",
            )
        ),
        (api.post("/v1/suppressions", **kofi | {"party": ""}), 400, "invalid"),
        (api.post("/v1/suppressions", **kofi | {"expires_at": "2020-01-01"}), 400, "invalid"),
        (api.post("/v1/rates/USD/set", rate="-1"), 400, "invalid"),
        (Client(office.console, "spk_\xe9").get("/v1/cases"), 401, "unauthorized"),
        (office.api("auditor").post("/v1/cases", **ESI), 403, "forbidden"),
        (api.get("/v1/nothing"), 404, "not_found"),
        (api.request("DELETE", "/v1/cases"), 405, "method_not_allowed"),
    ]:
        assert [answer.status, answer.json["error"]] == expected, answer
        assert set(answer.json) == {"error", "message"}
    assert office.audit_length() == entries + 1  # the auditor's key
