"""Small networks of payments, and what the product finds in them."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from speculapro.detection.search import Search
from speculapro.detection.snapshot import empty_snapshot
from speculapro.detection.timetable import Stretch
from speculapro.rules.definition import from_document
from speculapro.rules.query import Limits
from tests.records.samples import decode, payload, workspace

START = datetime(2026, 1, 5, tzinfo=UTC)
HOUR = timedelta(hours=1)
EVERYTHING = Stretch(START, [START + 1000 * HOUR])


class Edge(NamedTuple):
    id: str
    payer: str
    payee: str
    hour: int
    amount: int = 100


def edges(*steps: str) -> list[Edge]:
    """Such as "ab", "bc": an hour apart."""
    return [Edge(f"t{hour}", *step, hour) for hour, step in enumerate(steps)]


def side(edge: Edge, direction: str = "out", within=None, **changes):
    own, other = (edge.payer, edge.payee) if direction == "out" else (edge.payee, edge.payer)
    fields = {
        "external_id": edge.id,
        "occurred_at": (START + edge.hour * HOUR).isoformat(),
        "customer_external_id": own,
        "direction": direction,
        "type": "transfer",
        "amount": str(edge.amount),
        "counterparty": {"customer_external_id": other},
    }
    return decode(payload(**fields | changes), within)


def rule(**keys):
    return from_document({"id": "r", "schedule": "1h", "lookback": "100d", **keys})


@contextmanager
def search_of(records, parties=(), within=None, limits=None):
    with empty_snapshot(within or workspace(), 256) as snapshot:
        snapshot.add_arrived(records)
        snapshot.add_parties(parties)
        snapshot.finish(for_sql=True)
        yield Search(snapshot, limits or Limits())


def searched(records, parties=(), within=None, limits=None, **keys):
    with search_of(records, parties, within, limits) as search:
        [part] = search.run(rule(**keys), [EVERYTHING])
    return part


def paths(part) -> list[tuple]:
    assert not part.error
    return [(each.subject, *(record.external_id for record in each.records)) for each in part.findings]
