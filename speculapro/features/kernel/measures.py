"""Features and records, reduced to the numbers that the loops need."""

from array import array
from typing import Any

import cython

from speculapro.features.contents import content_for
from speculapro.features.definitions import AGGS, CALENDAR_WINDOWS, Feature
from speculapro.features.expressions import PLACES
from speculapro.features.kernel.rows import STATUS_CODES, label_hash
from speculapro.features.readings import Reading
from speculapro.features.windows import DAY_S, RESOLUTIONS, LocalTime, resolution_of
from speculapro.records.entities import ALWAYS_TALLIED, ENTITIES
from speculapro.records.model import DIRECTIONS

if not cython.compiled:  # otherwise setup.py supplies them
    from speculapro.features.kernel.layout import (
        ADJUSTS,
        CHANNEL_SHIFT,
        HOUR_MASK,
        LABEL_MASK,
        PLACEHOLDER,
        STATUS_SHIFT,
        TYPE_SHIFT,
    )


@cython.cclass
class Measure:
    def __init__(self, feature: Feature, column: int, exponent: int) -> None:
        resolution = resolution_of(feature)
        self.column = column
        self.agg = AGGS.index(feature.agg)
        self.is_distinct = feature.is_distinct
        self.limit = feature.limit or 0
        self.page_slot = 2 * resolution.number + self.is_distinct
        self.width_s = resolution.width_s
        self.kept_s = resolution.kept_s
        self.calendar = CALENDAR_WINDOWS.index(feature.window) if isinstance(feature.window, str) else -1
        self.window_s = 32 * DAY_S if isinstance(feature.window, str) else feature.window
        self.skipped_buckets = int(feature.rounding == "down")
        self.same_hour = feature.hours == "same_hour"
        self.exclude_current = feature.exclude_current
        self.is_net = feature.net
        self.has_where = feature.where is not None or feature.is_derived
        self.has_of = feature.of is not None
        self.scale = float(10 ** (PLACES if feature.of else exponent))
        self.flows = _flows(feature)
        types, channels = (
            array("Q", map(label_hash, () if feature.filters_rows else feature.types)),
            array("Q", map(label_hash, () if feature.filters_rows else feature.channels)),
        )
        self.types = types.tobytes()
        self.channels = channels.tobytes()
        self.has_lists = len(types) > 1 or len(channels) > 1
        self.is_plain = feature.agg in ("count", "sum", "avg", "max") and not (self.has_lists or self.has_of)
        # A single type or channel is one comparison on the row's traits.
        mask, pattern = (HOUR_MASK if self.same_hour else 0) | (ADJUSTS if feature.status else 0), 0
        for hashes, shift in ((types, TYPE_SHIFT), (channels, CHANNEL_SHIFT)):
            if len(hashes) == 1:
                mask |= LABEL_MASK * 2**shift
                pattern |= hashes[0] * 2**shift
        self.mask = mask
        self.pattern = pattern


def _flows(feature: Feature) -> int:
    """A bit for each value of a row's direction and status that the feature reads."""
    if feature.filters_rows:
        return (1 << PLACEHOLDER) - 1
    directions = map(DIRECTIONS.index, feature.directions)
    return sum(1 << (direction | STATUS_CODES[feature.status] << STATUS_SHIFT) for direction in directions)


@cython.cclass
class JournalKind:
    """One kind of journal, and the features that are read from it."""

    def __init__(self, entity: str, salt: bytes, feature: Feature | None = None) -> None:
        """`feature` is any that reads it, unless it is the entity's own."""
        kind = feature.kind if feature else ENTITIES[entity]
        self.entity = feature.ordered_as if feature else entity
        self.reference = kind.reference
        self.name_of = feature.name_of if feature and feature.by else None
        self.content = content_for(feature) if feature else None
        self.distinct_of = [ALWAYS_TALLIED.index(other) for other in kind.distinct_of]
        self.keeps_hours = kind.has_profile and self.content is None
        self.salt = salt
        self.matches = feature.where.matches if feature and feature.where else None
        self.keeps_profile = kind.has_profile and feature is None
        self.keeps_newest = feature is not None and feature.agg == "recent"
        self.measures: list[Measure] = []
        self.reach_s = [0] * (2 * len(RESOLUTIONS))  # how far back each slot of pages is read
        self.farthest_s = 0

    def add(self, feature: Feature, column: int, exponent: int) -> None:
        measure: Measure = Measure(feature, column, exponent)
        self.measures.append(measure)
        slot = measure.page_slot
        self.reach_s[slot] = max(self.reach_s[slot], measure.window_s + measure.width_s)
        self.farthest_s = max(self.reach_s)


@cython.final
@cython.no_gc
@cython.cclass
class Posting:
    """One record of a batch, and its place in whichever of its journals is being read."""

    def __init__(self, number: int, reading: Reading | None, local: LocalTime) -> None:
        self.number = number
        self.reading: Any = reading  # only those that have one are read
        self.local = local
        self.signals_row = b""
        self.time_s = self.hour = 0
        self.is_update = False
        # Set once the row is found: the rows before it, those and its own, and the entity's clock there.
        self.before = self.through = self.clock_s = 0
        self.is_inexact = False  # the journal could not be read as of this row
        # Scratch for the feature being read.
        self.start_s = self.end_s = 0
        self.is_pending = False
