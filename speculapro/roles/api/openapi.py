"""The API's OpenAPI 3.1 document, built from the types that it reads and writes."""

from importlib.metadata import version
from typing import Any

import msgspec

from speculapro.records.model import DIRECTIONS, STATUSES
from speculapro.records.wire import Wire
from speculapro.roles.api.answers import MAX_BODY_BYTES, MAX_RECORDS, Decision, Problem, Receipt

Json = dict[str, Any]

_NAMES = {"Wire": "Record", "WireCounterparty": "Counterparty", "WireLocation": "Location"}
_AMOUNT = {"type": ["string", "number", "null"], "examples": ["950.00"]}
_FIELDS: dict[str, Json] = {
    "tenant": {"type": "string", "description": "If given, the name of the key's workspace."},
    "occurred_at": {"type": "string", "format": "date-time"},
    "direction": {"enum": list(DIRECTIONS)},
    "status": {"enum": [*STATUSES, None]},
    "amount": _AMOUNT | {"description": "In major units of `currency`. Required, except of an event."},
    "base_amount": _AMOUNT | {"description": "If absent, filled in from the workspace's rates."},
}
_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The key is missing, unknown or revoked.",
    "403": "A record names another workspace.",
    "413": f"The body is over {MAX_BODY_BYTES >> 20} MiB, or has more than {MAX_RECORDS} records.",
    "422": "A record is invalid. Nothing was accepted.",
    "503": "A server is down. Send the same request again.",
}


def document() -> Json:
    one_or_many = {name: _one_or_many(name) for name in ("Record", "Event")}
    receipt = {"202": _response("Kafka has the records.", "Receipt")}
    decided = {
        "200": _response("The decision. Kafka has the record.", "Decision"),
        "409": _response("The ID belongs to another payment, or to one stored long ago.", "Problem"),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "SpeculaPro", "version": version("speculapro")},
        "security": [{"key": []}],
        "paths": {
            "/v1/transactions": _post("sendTransactions", "Send records", one_or_many["Record"], receipt),
            "/v1/events": _post("sendEvents", "Send account events", one_or_many["Event"], receipt),
            "/v1/decisions": _post("decide", "Count a payment and decide on it", _ref("Record"), decided),
        },
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": _schemas(),
        },
    }


def _schemas() -> Json:
    _, generated = msgspec.json.schema_components(
        [Wire, Receipt, Decision, Problem], ref_template="#/components/schemas/{name}"
    )
    text = msgspec.json.encode(generated).decode()
    for internal, public in _NAMES.items():
        text = text.replace(f'{internal}"', f'{public}"')
    schemas: Json = msgspec.json.decode(text)
    record = schemas["Record"]
    record["description"] = "A transaction or an account event."
    record["properties"] |= _FIELDS
    schemas["Event"] = record | {
        "title": "Event",
        "description": "An account event. Its `type` is the event type, such as sim_swap.",
        "properties": record["properties"] | {"direction": {"const": "event"}},
        "required": [name for name in record["required"] if name != "direction"],
    }
    return schemas


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_many(name: str) -> Json:
    return {"oneOf": [_ref(name), {"type": "array", "items": _ref(name), "maxItems": MAX_RECORDS}]}


def _response(description: str, schema: str) -> Json:
    return {"description": description, "content": {"application/json": {"schema": _ref(schema)}}}


def _post(name: str, summary: str, body: Json, responses: Json) -> Json:
    refusals = {status: _response(text, "Problem") for status, text in _REFUSALS.items()}
    return {
        "post": {
            "operationId": name,
            "summary": summary,
            "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
            "responses": responses | refusals,
        }
    }
