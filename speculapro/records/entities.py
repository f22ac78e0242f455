"""The kinds of entity that a record names. Tallies, parties, subjects and explanations read this table."""

from collections.abc import Callable
from operator import attrgetter

import msgspec

from speculapro.records.model import Record


class EntityKind(msgspec.Struct, frozen=True, eq=False):
    name: str  # as rule files and stored data spell it
    reference: Callable[[Record], str]  # which one a record names; empty if it names none
    distinct_of: tuple[str, ...]  # a distinct count counts the first of these kinds that the record names
    # A pair is made of other kinds. Any other kind is a column of `records`, under its name.
    pair_of: tuple[str, ...] = ()
    on_demand: bool = False  # tallied only while a running rule declares a feature on it
    on_events: bool = True  # account events name it too
    distinct_with_events: bool = False  # a distinct count with no direction takes in account events
    is_shared: bool = False  # between customers, so its records come on several partitions
    has_profile: bool = False  # with the hours of its activity and the signals that rules read
    is_party: bool = False  # it has imported details, and can be the subject of an alert
    label: Callable[[Record], str] | None = None  # what people call it, where the reference is a hash


def _counterparty(record: Record) -> str:
    return record.counterparty.fingerprint if record.counterparty else ""


def _counterparty_label(record: Record) -> str:
    return (record.counterparty.identifier or record.counterparty.name) if record.counterparty else ""


def _account_counterparty(record: Record) -> str:
    other = record.counterparty
    return f"{record.account}\0{other.fingerprint}" if record.account and other else ""


# Redis keys are made from the name and the reference, so neither may change.
_TABLE = (
    EntityKind("account", attrgetter("account"), ("counterparty",), is_party=True),
    EntityKind("customer", attrgetter("customer"), ("counterparty",), has_profile=True, is_party=True),
    EntityKind(
        "counterparty",
        _counterparty,
        ("account", "customer"),
        on_events=False,
        is_shared=True,
        is_party=True,
        label=_counterparty_label,
    ),
    EntityKind("device", attrgetter("device"), ("customer",), distinct_with_events=True, is_shared=True),
    EntityKind(
        "account_counterparty",
        _account_counterparty,
        ("counterparty",),
        pair_of=("account", "counterparty"),
        on_demand=True,
        on_events=False,
    ),
)
ENTITIES = {kind.name: kind for kind in _TABLE}
ALWAYS_TALLIED = tuple(kind.name for kind in _TABLE if not kind.on_demand)
# The customer comes first: every record has one, so it is the default wherever a party is asked for.
PARTY_KINDS = ("customer", *(kind.name for kind in _TABLE if kind.is_party and kind.name != "customer"))


def subject_of(scope: str, record: Record) -> tuple[str, str]:
    """Whom a hit is about: the party of the rule's scope if the record names one, else the customer."""
    reference = ENTITIES[scope].reference(record) if scope in PARTY_KINDS else ""
    return (scope, reference) if reference else ("customer", record.customer)


def label_of(kind: str, record: Record) -> str:
    return (ENTITIES[kind].label or ENTITIES[kind].reference)(record)
