"""A small summary of what some records and parties have: their types, fields, designations and so on.

The triggers of migration 0040 keep the same summary of what a workspace has stored.
"""

from collections.abc import Iterable, Sequence

from speculapro.records.model import Record
from speculapro.records.party import Parties

# A field with this many values, or with one this long, is taken to have any value.
MAX_VALUES = 256
MAX_CHARS = 200
YES, NO = "yes", "no"
_NAMED = ("status", "type", "channel")
_OPTIONAL = ("account", "counterparty", "counterparty_customer", "device", "country", "network", "location")
PARTY_WORDS = ("risk_rating", "kyc_level", "segment")


class Traits:
    """The values seen of each field, by owner: a direction of records, or a kind of party."""

    def __init__(self, traits: Iterable[tuple[str, str, str]] = ()) -> None:
        self._values: dict[tuple[str, str], set[str]] = {}
        for owner, field, value in traits:
            self._add(owner, field, value)

    def add_records(self, records: Sequence[Record]) -> None:
        shapes = {
            (
                *(r.direction, r.status, r.type, r.channel, not r.account, not r.counterparty),
                not (r.counterparty and r.counterparty.customer),
                *(not r.device, not r.country, not r.network, not r.location),
            )
            for r in records
        }
        for direction, *shape in shapes:
            for field, value in zip(_NAMED + _OPTIONAL, shape, strict=True):
                self._add(str(direction), field, value if isinstance(value, str) else NO if value else YES)
        for direction, name in {(r.direction, name) for r in records for name in r.attributes}:
            self._add(direction, "attributes", name)

    def add_parties(self, parties: Parties) -> None:
        for kind, by_reference in parties.items():
            for party in by_reference.values():
                # A placeholder that is also one of our customers has some of that customer's details.
                if not party.is_placeholder or party.designations or party.risk_rating or party.segment:
                    self._add(kind, "imported", YES)
                    for field in PARTY_WORDS:
                        if word := getattr(party, field):
                            self._add(kind, field, word)
                    for name in party.designations:
                        self._add(kind, "designations", name)
                    for name in party.attributes:
                        self._add(kind, "attributes", name)

    def values(self, owners: Iterable[str], field: str) -> frozenset[str] | None:
        """None if there were too many to keep."""
        kept = [self._values.get((owner, field), set()) for owner in owners]
        if any(len(each) >= MAX_VALUES or max(map(len, each), default=0) >= MAX_CHARS for each in kept):
            return None
        return frozenset().union(*kept)

    def has(self, owners: Iterable[str], field: str, value: str = YES) -> bool:
        """Whether any of them may have it."""
        values = self.values(owners, field)
        return values is None or value in values

    def _add(self, owner: str, field: str, value: str) -> None:
        values = self._values.setdefault((owner, field), set())
        if len(values) < MAX_VALUES:
            values.add(value[:MAX_CHARS])
