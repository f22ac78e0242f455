"""The records of several files, with a count of what was read. Bad rows are reported, and the rest go on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from speculapro.files.mapping import load_mapping
from speculapro.files.reader import Accepted, Reject, Watcher, read_records
from speculapro.files.seen_ids import SeenIds
from speculapro.records.model import Workspace
from speculapro.records.money import to_major
from speculapro.records.rates import Rates


class Totals(msgspec.Struct):
    """Of every payment read, in the base currency. One that was updated is in them once."""

    total_in: Decimal
    total_out: Decimal
    total_internal: Decimal
    currency: str


class Intake(Watcher):
    """A subclass shows progress and bad rows to its user."""

    def __init__(self, paths: Sequence[Path], mapping_path: Path | None = None) -> None:
        self.paths = paths
        self.mapping = load_mapping(mapping_path)
        self._minor_by_direction: Counter[str] = Counter()
        self.records = 0
        self.repeated = 0
        self.rejected = 0

    def rows(
        self, workspace: Workspace, rates: Rates | None, hash_key: bytes, **options: Any
    ) -> Iterator[Accepted]:
        """Without repeats. `options` are those of `read_records`."""
        return self.counted(self.read(workspace, rates, hash_key, self, **options), workspace)

    def read(
        self, workspace: Workspace, rates: Rates | None, hash_key: bytes, watcher: Watcher, **options: Any
    ) -> Iterator[Accepted | Reject]:
        """The first half of `rows`, which another process can do."""
        with closing(SeenIds(several_files=len(self.paths) > 1)) as seen:
            for path in self.paths:
                yield from read_records(
                    path, workspace, self.mapping, rates, hash_key, watcher=watcher, seen=seen, **options
                )

    def counted(self, read: Iterator[Accepted | Reject], workspace: Workspace) -> Iterator[Accepted]:
        for row in read:
            if isinstance(row, Reject):
                self.reject(row)
            elif row.is_repeat:
                self.repeated += 1
            else:
                self.records += 1
                self._minor_by_direction[row.record.direction] += row.record.amount_minor - row.overlap_minor
                yield row

    def reject(self, reject: Reject) -> None:
        self.rejected += 1

    def take_back(self, row: list[Accepted], reason: str) -> None:
        """Reject a row after all. `self.records` stays, as it measures the second pass."""
        for each in row:
            self._minor_by_direction[each.record.direction] -= each.record.amount_minor
        self.reject(row[0].rejected(reason))

    def second_pass(self, rows: Iterable[Accepted], activity: str) -> Iterator[Accepted]:
        """The rows again, as after sorting."""
        return iter(rows)

    def totals(self, workspace: Workspace) -> Totals:
        sums = (self._minor_by_direction[direction] for direction in ("in", "out", "internal"))
        total_in, total_out, total_internal = (to_major(minor, workspace.exponent) for minor in sums)
        return Totals(total_in, total_out, total_internal, workspace.currency)
