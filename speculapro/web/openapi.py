"""An OpenAPI 3.1 document, built from the types that routes read and write."""

import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

Json = dict[str, Any]

REF = "#/components/schemas/{name}"
_REFUSALS = {
    401: "The key is missing, unknown or revoked.",
    503: "A server is down. Send the same request again.",
}


class Operation(NamedTuple):
    name: str
    summary: str
    answer: tuple[int, Any, str]  # its status, its type (bytes for a file) and its meaning
    body: Any = None  # its type, or a schema
    refusals: Mapping[int, str] = {}  # besides those of every route
    query: type[msgspec.Struct] | None = None
    headers: Mapping[str, str] = {}  # those that a request needs, and what they mean
    description: str = ""


def path_parts(path: str) -> list[str]:
    return re.findall(r"{(\w+)}", path)


def ref(name: str) -> Json:
    return {"$ref": REF.format(name=name)}


def document(title: str, operations: Mapping[str, Operation], problem: type, schemas: Json) -> Json:
    """An operation's key is its method and path. `schemas` are those that no type gives."""
    shapes = [problem, *(shape for each in operations.values() for shape in (each.answer[1], each.body))]
    types = [shape for shape in shapes if shape is not None and not isinstance(shape, dict)]
    # All at once, so that two types of one name get a schema each.
    described, named = msgspec.json.schema_components(types, ref_template=REF)

    def content(shape: Any) -> Json:
        if shape is bytes:
            return {"content": {"application/octet-stream": {}}}
        schema = shape if isinstance(shape, dict) else described[types.index(shape)]
        return {"content": {"application/json": {"schema": schema}}}

    paths: Json = {}
    for address, operation in operations.items():
        method, path = address.split()
        status, answer, meaning = operation.answer
        responses = {str(status): {"description": meaning, **content(answer)}}
        for refused, why in sorted({**_REFUSALS, **operation.refusals}.items()):
            responses[str(refused)] = {"description": why, **content(problem)}
        entry = {
            "operationId": operation.name,
            "summary": operation.summary,
            "description": operation.description,
            "responses": responses,
            "requestBody": operation.body and {"required": True, **content(operation.body)},
            "parameters": _parameters(path, operation),
        }
        paths.setdefault(path, {})[method.lower()] = {key: value for key, value in entry.items() if value}
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": version("speculapro")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": named | schemas,
        },
    }


def _parameters(path: str, operation: Operation) -> list[Json]:
    text = {"required": True, "schema": {"type": "string"}}
    fields = msgspec.structs.fields(operation.query) if operation.query else ()
    return [
        *({"name": name, "in": "path", **text} for name in path_parts(path)),
        *(
            {"name": name, "in": "header", "description": why, **text}
            for name, why in operation.headers.items()
        ),
        *(
            {
                "name": each.name,
                "in": "query",
                "required": each.required,
                "schema": msgspec.json.schema(each.type),
            }
            for each in fields
        ),
    ]
