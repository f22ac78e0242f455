"""The names that a condition can read, each bound to the Python expression that yields it."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from speculapro.cel.declarations import Constant, Declarations, NamedLists, Object, Variable
from speculapro.cel.errors import EvaluationError
from speculapro.cel.types import BOOL, DOUBLE, DYN, INT, STRING, TIMESTAMP, list_of, map_of
from speculapro.features.definitions import Feature
from speculapro.features.windows import local_time
from speculapro.names.entries import MAX_NAME_CHARS
from speculapro.names.watchlist import KeptMatch, Watchlists
from speculapro.records.entities import ENTITIES, PARTY_KINDS
from speculapro.records.model import DIRECTIONS, MONEY_DIRECTIONS, STATUSES, Counterparty, Record, Workspace
from speculapro.records.party import Parties, Party, counterparty_key, customer_behind

# Types are the same in every workspace, so any will do for checking.
ANY_WORKSPACE = Workspace(id=UUID(int=0), name="", currency="USD", exponent=2)
# Stands for the account or counterparty of a record that has none: every field reads as its zero value.
_NOBODY = Party(known_since=datetime.max.replace(tzinfo=UTC), is_placeholder=False)
_NO_COUNTERPARTY = Counterparty("")

_TXN = {
    "external_id": Variable(STRING, "record.external_id"),
    "original_amount": Variable(DOUBLE, "to_float(record.original_amount)"),
    "currency": Variable(STRING, "record.currency", case="upper"),
    "type": Variable(STRING, "record.type", case="lower"),
    "channel": Variable(STRING, "record.channel", case="lower"),
    "status": Variable(STRING, "record.status", choices=STATUSES),
    "reverses": Variable(STRING, "record.reverses"),
    "country": Variable(STRING, "record.country", case="upper"),
    "occurred_at": Variable(TIMESTAMP, "record.occurred_at"),
    "hour": Variable(INT, "local_time(zone, record.occurred_ms // 1000).hour"),
    "weekday": Variable(INT, "local_time(zone, record.occurred_ms // 1000).weekday"),
    "attributes": Variable(map_of(STRING, DYN), "record.attributes"),
    "has_account": Variable(BOOL, "record.account != ''"),
    "has_counterparty": Variable(BOOL, "record.counterparty is not None"),
    "has_device": Variable(BOOL, "record.device != ''"),
}
_TXN_SIGNALS = {
    "country_is_new": Variable(BOOL, "signals.country_is_new"),
    "ip_is_new": Variable(BOOL, "signals.ip_is_new"),
    "hours_since_country_first_seen": Variable(DOUBLE, "signals.hours_since_country_first_seen"),
    "hours_since_ip_first_seen": Variable(DOUBLE, "signals.hours_since_ip_first_seen"),
    "km_from_last": Variable(DOUBLE, "signals.km_from_last"),
    "kmh_from_last": Variable(DOUBLE, "signals.kmh_from_last"),
    "minutes_since_last_location": Variable(DOUBLE, "signals.minutes_since_last_location"),
}
_CUSTOMER = {"external_id": Variable(STRING, "record.customer")}
_CUSTOMER_SIGNALS = {
    "hours_since": Variable(map_of(STRING, DOUBLE), "signals.hours_since"),
    "has_previous_txn": Variable(BOOL, "signals.has_previous_txn"),
    "hours_since_last_txn": Variable(DOUBLE, "signals.hours_since_last_txn"),
}
_ACCOUNT = {"external_id": Variable(STRING, "record.account")}
_COUNTERPARTY = {
    name: Variable(STRING, f"(record.counterparty or no_counterparty).{name}")
    for name in ("identifier", "provider", "name")
}
_COUNTERPARTY_DETAILS = {
    "name": Variable(STRING, "counterparty_name(parties, record)"),
    "is_customer": Variable(BOOL, "customer_behind(record, parties) != ''"),
    "customer_external_id": Variable(STRING, "customer_behind(record, parties)"),
}
_COUNTERPARTY_SIGNALS = {
    "is_new_for_customer": Variable(BOOL, "signals.counterparty_is_new"),
    "hours_since_first_seen": Variable(DOUBLE, "signals.hours_since_counterparty_first_seen"),
}
_DEVICE_SIGNALS = {
    "is_new": Variable(BOOL, "signals.device_is_new"),
    "hours_since_first_seen": Variable(DOUBLE, "signals.hours_since_device_first_seen"),
}
# By entity kind: what the record itself says of it, and what the customer's profile does.
_OWN = {"customer": _CUSTOMER, "account": _ACCOUNT, "counterparty": _COUNTERPARTY}
_SIGNALS = {"customer": _CUSTOMER_SIGNALS, "counterparty": _COUNTERPARTY_SIGNALS, "device": _DEVICE_SIGNALS}

# The details that only an import changes. The others change with time alone.
_IMPORTED = ("name", "segment", "birth_date", "nationality", "risk_rating", "kyc_level", "attributes")


def for_when(
    workspace: Workspace,
    params: Mapping[str, Any],
    features: Mapping[str, tuple[Feature, int]],
    on_events: bool = False,
) -> Declarations:
    """`features` gives each name its definition and its position in a reading's values."""
    tallies = {
        name: Variable(
            list_of(DOUBLE) if feature.limit else INT if feature.is_count else DOUBLE, f"values[{position}]"
        )
        for name, (feature, position) in features.items()
    }
    return Declarations(
        arguments=("record", "values", "signals", "parties", "lists", "watchlists"),
        names={
            "txn": Object(_txn(workspace, ("event",) if on_events else MONEY_DIRECTIONS) | _TXN_SIGNALS),
            **{
                kind: Object(_OWN.get(kind, {}) | _SIGNALS.get(kind, {}) | _details(kind))
                for kind in dict.fromkeys([*PARTY_KINDS, *_OWN, *_SIGNALS])
            },
            "features": Object(tallies, remedy="declare it under features"),
            "params": _params(params),
            "lists": NamedLists("lists"),
        },
        helpers=_helpers(workspace) | {"screen": _screen},
        screening="screen(watchlists, record, name, listed, born, reads)",
    )


def for_where(workspace: Workspace, params: Mapping[str, Any]) -> Declarations:
    """Only what never changes about a record, so that a rebuild tallies what the stream did."""
    remedy = "where reads only the record's own fields and params"
    return Declarations(
        arguments=("record",),
        names={
            "txn": Object(_txn(workspace, DIRECTIONS), remedy=remedy),
            **{kind: Object(fields, remedy=remedy) for kind, fields in _OWN.items()},
            "params": _params(params),
        },
        helpers=_helpers(workspace),
    )


def for_value(workspace: Workspace, params: Mapping[str, Any]) -> Declarations:
    """For a feature's `by` and `of`."""
    remedy = "by and of read only the record's own fields, its parties' imported details and params"
    imported = {kind: {name: _details(kind)[name] for name in _IMPORTED} for kind in _OWN}
    return Declarations(
        arguments=("record", "parties"),
        names={
            "txn": Object(_txn(workspace, DIRECTIONS) | {"ip": Variable(STRING, "record.ip")}, remedy=remedy),
            **{kind: Object(imported[kind] | fields, remedy=remedy) for kind, fields in _OWN.items()},
            "device": Object({"id": Variable(STRING, "record.device")}, remedy=remedy),
            "params": _params(params),
        },
        helpers=_helpers(workspace),
    )


def party_kinds(reads: Iterable[str]) -> set[str]:
    """The kinds of party whose stored details are needed for these paths, such as customer.risk_rating."""
    return {
        kind
        for kind, _, rest in (path.partition(".") for path in reads)
        if rest.startswith(tuple(_details(kind)))
    }


def _txn(workspace: Workspace, directions: tuple[str, ...]) -> dict[str, Variable]:
    return {
        "amount": Variable(DOUBLE, f"record.amount_minor / {10**workspace.exponent}"),
        "direction": Variable(STRING, "record.direction", choices=directions),
        **_TXN,
    }


def _details(kind: str) -> dict[str, Variable]:
    """What is stored of a party."""
    if kind not in PARTY_KINDS:
        return {}
    is_other = kind == "counterparty"
    source = "counterparty_of(parties, record)" if is_other else f"party_of({kind!r}, parties, record)"
    return {
        "name": Variable(STRING, f"{source}.name"),
        "segment": Variable(STRING, f"{source}.segment", case="lower"),
        "birth_date": Variable(STRING, f"{source}.birth_date"),
        "nationality": Variable(STRING, f"{source}.nationality", case="upper"),
        "risk_rating": Variable(STRING, f"{source}.risk_rating", case="lower"),
        "kyc_level": Variable(STRING, f"{source}.kyc_level", case="lower"),
        "designations": Variable(list_of(STRING), f"{source}.designations"),
        "attributes": Variable(map_of(STRING, DYN), f"{source}.attributes"),
        "is_placeholder": Variable(BOOL, f"{source}.is_placeholder"),
        "age_days": Variable(DOUBLE, f"age_days({source}, record)"),
        **(_COUNTERPARTY_DETAILS if is_other else {}),
    }


def _params(params: Mapping[str, Any]) -> Object:
    return Object({name: Constant(value) for name, value in params.items()}, remedy="declare it under params")


def _helpers(workspace: Workspace) -> dict[str, Any]:
    return {
        "zone": workspace.timezone,
        "local_time": local_time,
        "to_float": float,
        "age_days": _age_days,
        "party_of": _party_of,
        "counterparty_of": _counterparty_of,
        "counterparty_name": _counterparty_name,
        "customer_behind": customer_behind,
        "no_counterparty": _NO_COUNTERPARTY,
    }


def _party_of(kind: str, parties: Parties, record: Record) -> Party:
    reference = ENTITIES[kind].reference(record)
    return parties[kind][reference] if reference else _NOBODY


def _counterparty_of(parties: Parties, record: Record) -> Party:
    return parties["counterparty"][counterparty_key(record.counterparty)] if record.counterparty else _NOBODY


def _counterparty_name(parties: Parties, record: Record) -> str:
    return (record.counterparty or _NO_COUNTERPARTY).name or _counterparty_of(parties, record).name


def _screen(
    watchlists: Watchlists, record: Record, name: object, listed: str, born: object, reads: tuple[str, ...]
) -> tuple[float, KeptMatch | None]:
    if listed not in watchlists:  # a score of 0 would pass for a clean name
        raise EvaluationError(f"the screening list {listed} has not been imported")
    if not (isinstance(name, str) and isinstance(born, str)) or max(len(name), len(born)) > MAX_NAME_CHARS:
        raise EvaluationError(f"screen needs strings of up to {MAX_NAME_CHARS:,} characters")
    other = record.counterparty or _NO_COUNTERPARTY
    is_others = bool(other.identifier) and any(path.startswith("counterparty.") for path in reads)
    whose = f"counterparty {other.fingerprint}" if is_others else f"customer {record.customer}"
    match = watchlists[listed].best(whose, name, born) if name else None
    return (match.score if match else 0.0), match


def _age_days(party: Party, record: Record) -> float:
    return max(0.0, (record.occurred_at - party.known_since).total_seconds() / 86400)
