"""The records' schemas, for the OpenAPI document."""

import msgspec

from speculapro.records.model import DIRECTIONS, STATUSES
from speculapro.records.wire import Wire
from speculapro.roles.api.answers import MAX_RECORDS
from speculapro.web.openapi import REF, Json, ref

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


def record_schemas() -> Json:
    _, generated = msgspec.json.schema_components([Wire], ref_template=REF)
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


def one_or_many(name: str) -> Json:
    return {"oneOf": [ref(name), {"type": "array", "items": ref(name), "maxItems": MAX_RECORDS}]}
