"""A small world for conditions to read."""

from datetime import UTC, datetime

from speculapro.cel.api import check, compile_function
from speculapro.cel.declarations import Constant, Declarations, NamedLists, Object, Variable
from speculapro.cel.types import DOUBLE, DYN, INT, STRING, TIMESTAMP, map_of
from speculapro.cel.values import keys_of

TXN = {
    "amount": 950.0,
    "hour": 14,
    "type": "cash_in",
    "direction": "in",
    "country": "GH",
    "name": "",
    "occurred_at": datetime(2026, 3, 3, 14, 35, tzinfo=UTC),
    "attributes": {},
}


def declarations(**params):
    fields = {
        "amount": Variable(DOUBLE, "txn['amount']"),
        "hour": Variable(INT, "txn['hour']"),
        "type": Variable(STRING, "txn['type']", case="lower"),
        "direction": Variable(STRING, "txn['direction']", choices=("in", "out")),
        "country": Variable(STRING, "txn['country']", case="upper"),
        "name": Variable(STRING, "txn['name']"),
        "occurred_at": Variable(TIMESTAMP, "txn['occurred_at']"),
        "attributes": Variable(map_of(STRING, DYN), "txn['attributes']"),
    }
    return Declarations(
        arguments=("txn", "lists"),
        names={
            "txn": Object(fields),
            "features": Object({"cash_24h": Variable(DOUBLE, "7.0")}, remedy="declare it under features"),
            "params": Object({name: Constant(value) for name, value in params.items()}),
            "lists": NamedLists("lists"),
        },
    )


def evaluate(text, params=None, lists=None, **txn):
    checked = check(text, declarations(**params or {}), is_condition=False)
    return compile_function(checked)(TXN | txn, lists or {})


def typed(value):
    """Compares equal only to the same value of the same type: not 1 to 1.0 or True, but NaN to NaN."""
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, dict):
        return {typed(key): typed(item) for key, item in zip(keys_of(value), value.values(), strict=True)}
    return type(value).__name__, repr(value)
