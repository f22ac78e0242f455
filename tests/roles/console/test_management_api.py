"""What a program can rely on."""

import json
import re

import pytest

from speculapro.roles.console.routes import ROUTES
from tests.roles.console.calls import CALLS, filled, send
from tests.support.books import payment
from tests.support.console import Client, escaped
from tests.workspace.party_records import store

DOWNLOAD = re.compile("/attachments/|/export$|/file$")
CLOSING = {"disposition": "false_positive", "reason": "known to us"}


@pytest.fixture(scope="module")
def document(office):
    filled(office)
    office.case()
    return Client(office.console).get("/openapi.json").json


def test_every_listing_can_be_read_a_row_at_a_time(office, document):
    listings = [
        address
        for address, route in ROUTES.items()
        if route.operation.query and "cursor" in route.operation.query.__struct_fields__
    ]
    assert {"GET /v1/alerts", "GET /v1/rules", "GET /v1/parties/{kind}/{ref}/transactions"} < set(listings)
    for address in (each for each in listings if each != "GET /v1/feed"):
        inputs = CALLS[address].inputs(office)
        whole, read, paging = send(office.api(), office, address, inputs).json, [], {"limit": 1}
        assert list(whole) == ["items", "next"] and whole["items"] and whole["next"] is None, address
        while True:
            page = send(office.api(), office, address, inputs | paging).json
            assert len(page["items"]) == 1
            read += page["items"]
            if page["next"] is None:
                break
            assert re.fullmatch(r"[\w-]+", page["next"], re.ASCII)
            paging["cursor"] = page["next"]
        assert read == whole["items"], address


@pytest.mark.parametrize(
    "noun", ["alerts", "cases", "hits", "suppressions", "audit", "users", "keys", "rules"]
)
def test_an_object_has_the_fields_of_the_commands_jsonl(office, document, noun):
    served, printed = office.api().get(f"/v1/{noun}").json["items"], office.rows(noun, "list")
    assert printed and len(served) == len(printed)
    for row in printed:
        assert any(row.items() <= each.items() for each in served), row


@pytest.mark.parametrize("kind", ["alert", "case"])
def test_closing_needs_the_etag_of_what_was_read(office, kind):
    api, item = office.api("analyst"), getattr(office, kind)()
    path = f"/v1/{kind}s/{item.id}"
    read = api.get(path).headers["ETag"]
    office.alert(item.subject, severity="critical")
    latest = api.get(path).headers["ETag"]
    for headers, *expected in [
        ({}, 428, "precondition_required"),
        ({"If-Match": "*"}, 428, "precondition_required"),
        ({"If-Match": read}, 412, "precondition_failed"),
        ({"If-Match": '"other"'}, 412, "precondition_failed"),
    ]:
        answer = api.post(f"{path}/close", headers, **CLOSING)
        assert [answer.status, answer.json["error"]] == expected
    closed = api.post(f"{path}/close", {"If-Match": latest}, **CLOSING)
    assert (closed.json["status"], closed.json["closed_by"]) == ("closed", office.email("analyst"))
    assert closed.headers["ETag"] == api.get(path).headers["ETag"] != latest


@pytest.mark.parametrize("kind", ["alert", "case"])
def test_a_page_does_not_close_what_it_did_not_show(office, kind):
    item = getattr(office, kind)()
    browser, path = office.browser("analyst"), office.page(f"/{kind}s/{item.id}")
    [revision] = set(re.findall(r'name="revision" value="(\d+)"', browser.get(path).text))
    office.alert(item.subject)
    assert browser.submit(path, do="close", **CLOSING).status == 428
    stale = browser.submit(path, do="close", revision=revision, **CLOSING)
    assert stale.status == 412 and CLOSING["reason"] in stale.text
    browser.submit(office.page(f"/{kind}s"), do="close", chosen=f"{item.id}@{revision}", **CLOSING)
    assert office.api().get(f"/v1/{kind}s/{item.id}").json["status"] == "open"


def test_the_feed_goes_on_from_its_cursor(other):
    api = other.api()
    alert = other.alert()
    first = api.get("/v1/feed").json
    assert api.get("/v1/feed", cursor=first["next"]).json == {"items": [], "next": first["next"]}
    other.alert(alert.subject)
    api.post(
        f"/v1/alerts/{alert.id}/close",
        {"If-Match": api.get(f"/v1/alerts/{alert.id}").headers["ETag"]},
        **CLOSING,
    )
    events = first["items"] + api.get("/v1/feed", cursor=first["next"]).json["items"]
    assert [each["type"] for each in events] == ["alert.opened", "alert.updated", "alert.closed"]
    assert set(events[-1]) == {"type", "timestamp", "data"}
    assert [events[-1]["data"]] == api.get("/v1/alerts", status="closed").json["items"]


def test_openapi_describes_every_route_once_with_no_dangling_reference(document):
    described = {
        f"{method.upper()} {path}": operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    assert document["openapi"] == "3.1.0" and set(described) == set(ROUTES)
    assert len({each["operationId"] for each in described.values()}) == len(described)
    schemas = document["components"]["schemas"]
    references = set(re.findall(r'"\$ref": "([^"]+)"', json.dumps(document)))
    assert references == {f"#/components/schemas/{name}" for name in schemas}
    assert [name for name in schemas if not re.fullmatch(r"[\w.-]+", name, re.ASCII)] == []
    for address, operation in described.items():
        parameters = [(each["in"], each["name"]) for each in operation.get("parameters", [])]
        assert len(set(parameters)) == len(parameters)
        assert [name for place, name in parameters if place == "path"] == re.findall(r"{(\w+)}", address)
        assert {"200", "401", "403"} <= set(operation["responses"])


def test_answers_have_the_fields_that_openapi_describes(office, document):
    for address in (each for each in ROUTES if each.startswith("GET") and not DOWNLOAD.search(each)):
        content = document["paths"][address[4:]]["get"]["responses"]["200"]["content"]
        schema = document["components"]["schemas"][
            content["application/json"]["schema"]["$ref"].split("/")[-1]
        ]
        answer = send(office.api(), office, address, CALLS[address].inputs(office)).json
        assert set(schema["required"]) <= set(answer) <= set(schema["properties"]), address


@pytest.mark.parametrize(
    "ref", ["a/b", "/a//", "{a}", "100%", "a%2Fb", "a%25", "Ɔsɛe 東京", "a?b#c+d", "a/transactions"]
)
def test_any_reference_can_be_named_in_a_path(office, ref):
    store(office, record := payment(ref, customer=ref))
    office.look_up(record)
    api, path = office.api(), f"/v1/parties/customer/{escaped(ref)}"
    assert api.get(path).json["ref"] == ref
    for listing in (f"{path}/transactions", f"/v1/payments/{escaped(ref)}"):
        assert [each["external_id"] for each in api.get(listing).json["items"]] == [ref]
    assert office.browser().get(office.page("/party"), ref=ref).status == 200
