"""A set of features, arranged by the journal that answers each."""

from collections.abc import Container, Iterable, Sequence

import msgspec
from xxhash import xxh3_64_digest

from speculapro.features.definitions import Feature
from speculapro.features.kernel.measures import JournalKind
from speculapro.features.keys import Keys
from speculapro.features.readings import Reading, Signals
from speculapro.records.entities import ALWAYS_TALLIED
from speculapro.records.hit import Value
from speculapro.records.model import Record, Workspace

NO_SIGNALS = Signals()
_NO_VALUES: list[Value] = []


class Plan:
    def __init__(self, workspace: Workspace, features: Iterable[Feature], events: Iterable[str] = ()) -> None:
        """`events` are the types of account event that rules run on."""
        by_key = {feature.key: feature for feature in features}
        self.workspace = workspace
        self.events = frozenset(events)
        self.keys = Keys(workspace)
        self.feature_keys = sorted(by_key)
        self.features = [by_key[key] for key in self.feature_keys]
        self._columns = {key: column for column, key in enumerate(self.feature_keys)}
        self.zeros: list[Value] = [
            [] if each.limit else 0 if each.is_count else 0.0 for each in self.features
        ]
        self.party_kinds = frozenset[str]().union(*(feature.party_kinds for feature in self.features))
        # Snapshots carry the short ID; the definitions are stored once beside them.
        self.definitions = msgspec.json.encode(self.feature_keys)
        self.id = xxh3_64_digest(self.definitions)
        self.journal_kinds = self._arrange()

    def index(self, feature: Feature) -> int:
        """The feature's place in `Reading.values`."""
        return self._columns[feature.key]

    def columns_of(self, entities: Container[str]) -> tuple[int, ...]:
        return tuple(column for column, feature in enumerate(self.features) if feature.ordered_as in entities)

    def blank_readings(self, records: Sequence[Record]) -> list[Reading | None]:
        """One to fill in for each record that rules run on, so none for most events or for history."""
        return [
            None
            if each.backfill or (each.direction == "event" and each.type not in self.events)
            else Reading(_NO_VALUES, NO_SIGNALS)
            for each in records
        ]

    def _arrange(self) -> list[JournalKind]:
        """The entities' own journals come first, in the order of ALWAYS_TALLIED."""
        journal_kinds = {
            (entity, ""): JournalKind(entity, self.keys.salt(entity)) for entity in ALWAYS_TALLIED
        }
        for column, feature in enumerate(self.features):
            journal = feature.journal
            if journal not in journal_kinds:
                journal_kinds[journal] = JournalKind(feature.entity, self.keys.salt(*journal), feature)
            journal_kinds[journal].add(feature, column, self.workspace.exponent)
        return list(journal_kinds.values())
