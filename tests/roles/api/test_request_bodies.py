"""What the API role accepts in a request, and how it refuses the rest."""

import gzip
import json
import re
import zlib
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from speculapro.roles.api.answers import MAX_BODY_BYTES, MAX_RECORDS
from speculapro.servers.process import HOST
from tests.roles.api.samples import COUNT, count_of, sim_swap, stored_ids
from tests.support.pipeline import payment, sql
from tests.support.writers import (
    PATIENT,
    Client,
    running,
    settle,
    values_of,
)

pytestmark = [pytest.mark.kafka, pytest.mark.slow]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with running(tmp_path_factory, "stream", "persist", "api", **PATIENT) as stack:
        yield stack


@pytest.fixture(scope="module")
def anyone(stack):
    return Client(stack)


def test_accepted_records_are_stored_and_evaluated(stack):
    client = Client(stack, COUNT)
    without_tenant = {key: value for key, value in payment("", "t-1").items() if key != "tenant"}
    assert client.post("transactions", without_tenant, 202)["accepted"] == 1
    many = gzip.compress(json.dumps([payment(client.name, f"t-{n}") for n in (2, 3)]).encode())
    assert client.post("transactions", many, 202, **{"Content-Encoding": "gzip"})["accepted"] == 2
    assert client.post("transactions", [], 202)["accepted"] == 0
    assert stored_ids(stack, client.name) == ["t-1", "t-2", "t-3"]
    assert values_of(stack, client.name)["t-3"][0] == {"count": 3}


def test_a_stored_id_is_a_duplicate_at_any_age(stack):
    client = Client(stack, COUNT)
    client.post("transactions", payment("", "t-1"), 202)
    settle(stack)
    sql(stack, "UPDATE record_ids SET received_ms = 0 WHERE external_id = 't-1'")
    again = [
        payment("", "t-1"),
        payment("", "t-2"),
        payment("", "t-2", amount="7"),
        payment("", "t-1", "c-9"),
    ]
    receipt = client.post("transactions", again, 202)
    assert (receipt["accepted"], receipt["duplicates"]) == (1, 3)
    assert [(d["index"], d["differs"]) for d in receipt["duplicate_records"]] == [
        (0, False),
        (2, True),
        (3, True),
    ]
    assert client.post("decisions", payment("", "t-1"), 409)["error"] == "duplicate"
    settle(stack)
    assert count_of(client.decide(payment("", "t-3"))) == 3


@pytest.mark.parametrize(
    ("route", "change", "field"),
    [
        ("transactions", {"amount": "-1"}, "amount"),
        ("transactions", {"amount": None}, "amount"),
        ("transactions", {"occurred_at": "2026-03-03T14:35:00"}, "occurred_at"),
        ("transactions", {"occurred_at": "2999-01-01T00:00:00Z"}, "occurred_at"),
        ("transactions", {"counterparty": {"name": "a\0b"}}, "counterparty.name"),
        ("decisions", {"customer_external_id": " "}, "customer_external_id"),
        ("decisions", {"direction": "event"}, "direction"),
        ("decisions", {"backfill": True}, "backfill"),
        ("events", {}, "direction"),
    ],
)
def test_an_error_names_the_field(anyone, route, change, field):
    problem = anyone.post(route, payment("", "bad") | change, 422)
    assert problem["faults"][0]["field"] == field
    assert problem["message"].startswith(f"{field}: ")


def test_one_bad_record_refuses_the_whole_array(stack, anyone):
    problem = anyone.post("transactions", [payment("", "good"), payment("", "t", amount="x"), 7], 422)
    assert [(fault["index"], fault["field"]) for fault in problem["faults"]] == [(1, "amount"), (2, None)]
    assert stored_ids(stack, anyone.name) == []


@pytest.mark.parametrize("route", ["transactions", "events", "decisions"])
def test_what_is_not_a_record_gets_a_json_refusal(anyone, route):
    for body in (b"", b"{", b"7", b"\xff\xfe", b'{"a": 1} {"a": 2}'):
        assert anyone.post(route, body, 400)["error"] == "invalid_json"
    for body in (b"[", b"[" * 100_000, b'{"a":' * 40_000):
        assert anyone.request("POST", f"/v1/{route}", body)[0] in (400, 422)
    assert anyone.request("GET", f"/v1/{route}")[0] == 405
    assert anyone.request("GET", "/v2")[1]["error"] == "not_found"


def test_size_limits(anyone):
    anyone.post("transactions", [payment("", f"t-{n}") for n in range(MAX_RECORDS + 1)], 413)
    anyone.post("transactions", b" " * (MAX_BODY_BYTES + 1), 413)
    anyone.post(
        "transactions", gzip.compress(b" " * (2 * MAX_BODY_BYTES)), 413, **{"Content-Encoding": "gzip"}
    )
    assert "256 KiB" in anyone.post("decisions", payment("", "t", note="x" * 300_000), 422)["message"]


def test_a_refused_body_is_not_inflated(anyone):
    # Whoever inflated this to its end would find the fault there, and hang up.
    body = gzip.compress(b" " * (8 * MAX_BODY_BYTES), 1)[:-8] + b"damaged!"
    with closing(HTTPConnection(HOST, anyone.api.api_port, timeout=60)) as connection:
        for path, key, status in [
            ("transactions", "x", 401),
            ("none", "x", 404),
            ("events", anyone.key, 413),
        ] * 2:
            headers = {"Authorization": f"Bearer {key}", "Content-Encoding": "gzip"}
            connection.request("POST", f"/v1/{path}", body, headers)
            response = connection.getresponse()
            assert (response.status, response.will_close, bool(response.read())) == (status, False, True)


def test_compressed_bodies(anyone):
    for encoding, body, status in [
        ("gzip", gzip.compress(b"[") + gzip.compress(b"]"), 202),
        ("deflate", zlib.compress(b"[]"), 202),
        ("deflate", zlib.compress(b"[]", wbits=-15), 202),
        ("gzip", gzip.compress(b"[]")[:-1], 400),
        ("gzip", b"[]", 400),
        ("deflate", b"", 400),
        ("br", b"[]", 400),
    ]:
        anyone.post("transactions", body, status, **{"Content-Encoding": encoding})


def test_the_openapi_document_describes_what_is_answered(stack):
    client = Client(stack, COUNT)
    status, document = client.request("GET", "/openapi.json", headers={"Authorization": ""})
    schemas = document["components"]["schemas"]
    assert status == 200
    assert set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(document))) == set(schemas)
    assert set(client.decide(payment("", "t-1"))) == set(schemas["Decision"]["properties"])
    assert set(client.post("events", sim_swap(), 202)) == set(schemas["Receipt"]["properties"])
    assert set(schemas["Event"]["required"]) == set(sim_swap())
    manual = (Path(__file__).parents[3] / "docs/reference/api.md").read_text()
    assert all(f"POST {path}" in manual for path in document["paths"])
