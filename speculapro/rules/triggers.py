"""What makes a rule run on a record: a transaction's status, or an account event's type."""

from collections.abc import Iterable

from speculapro.records.model import Record

_EVENT = "event "  # no status starts so


def trigger_of(record: Record) -> str:
    return _EVENT + record.type if record.direction == "event" else record.status


def triggers(statuses: Iterable[str], events: Iterable[str]) -> frozenset[str]:
    """A rule with events runs on nothing else."""
    return frozenset([_EVENT + each for each in events] or statuses)
