"""The API's OpenAPI 3.1 document, built from the types that it reads and writes."""

import re
from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

from speculapro.records.model import DIRECTIONS, STATUSES
from speculapro.records.wire import Wire
from speculapro.roles.api.answers import MAX_RECORDS, Problem
from speculapro.roles.api.call import Call

Json = dict[str, Any]

_REF = "#/components/schemas/{name}"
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
    401: "The key is missing, unknown or revoked.",
    503: "A server is down. Send the same request again.",
}


class Route(NamedTuple):
    name: str
    summary: str
    handle: Callable[[Call], Awaitable[object]]
    answer: tuple[int, Any, str]  # its status, type and meaning
    body: Any = None  # its type, or a schema
    refusals: Mapping[int, str] = {}  # besides those of every route
    query: type[msgspec.Struct] | None = None


def document(routes: Mapping[str, Route]) -> Json:
    """A route's key is its method and path."""
    paths: Json = {}
    schemas: Json = {}
    for address, route in routes.items():
        method, path = address.split()
        paths.setdefault(path, {})[method.lower()] = _operation(path, route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "SpeculaPro", "version": version("speculapro")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas | _record_schemas(),
        },
    }


def _described(shape: Any, schemas: Json) -> Json:
    """A body of this type. Adds the schemas that it refers to."""
    if not isinstance(shape, dict):
        [shape], parts = msgspec.json.schema_components([shape], ref_template=_REF)
        schemas |= parts
    return {"content": {"application/json": {"schema": shape}}}


def _record_schemas() -> Json:
    _, generated = msgspec.json.schema_components([Wire], ref_template=_REF)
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


def ref(name: str) -> Json:
    return {"$ref": _REF.format(name=name)}


def one_or_many(name: str) -> Json:
    return {"oneOf": [ref(name), {"type": "array", "items": ref(name), "maxItems": MAX_RECORDS}]}


def _operation(path: str, route: Route, schemas: Json) -> Json:
    status, answer, meaning = route.answer
    responses = {str(status): {"description": meaning, **_described(answer, schemas)}}
    for refused, why in sorted({**_REFUSALS, **route.refusals}.items()):
        responses[str(refused)] = {"description": why, **_described(Problem, schemas)}
    operation: Json = {"operationId": route.name, "summary": route.summary, "responses": responses}
    if route.body:
        operation["requestBody"] = {"required": True, **_described(route.body, schemas)}
    in_path = {"in": "path", "required": True, "schema": {"type": "string"}}
    parameters = [{"name": name, **in_path} for name in re.findall(r"{(\w+)}", path)] + [
        {
            "name": each.name,
            "in": "query",
            "required": each.required,
            "schema": msgspec.json.schema(each.type),
        }
        for each in (msgspec.structs.fields(route.query) if route.query else ())
    ]
    return operation | {"parameters": parameters} if parameters else operation
