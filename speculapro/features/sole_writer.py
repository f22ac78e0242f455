"""The feature store's readings for a writer that nobody races and that never retries.

It needs no claims, markers or snapshots, and keeps its journals in memory. Several can divide the journals
between them: each is given every record, and `readings_from` puts their results together.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from speculapro.base.ledger import Ledger
from speculapro.features.histories import pack_history
from speculapro.features.kernel.batch import JournalBatch, identities_of
from speculapro.features.kernel.cells import Listed, added_cells, fill_values
from speculapro.features.kernel.journal import Limits
from speculapro.features.kernel.keeping import NO_LEASE, KeptJournals
from speculapro.features.plan import NO_SIGNALS, Plan
from speculapro.features.readings import Reading, Signals
from speculapro.records.lifecycle import Change, Payments, Verdict, payment_id_of
from speculapro.records.model import BLOCKED, NOWHERE, Record, StoredRecord
from speculapro.records.packed import unpack_placed
from speculapro.records.party import Parties


class Share(NamedTuple):
    number: int = 0
    of: int = 1


class Tallied(msgspec.Struct):
    """What one share of the journals says of a batch. Its numbers count the batch's postings."""

    cells: bytes
    listed: list[Listed]
    signals: list[Signals | None]
    inexact: dict[int, tuple[int, ...]]
    # The rest is the same in every share.
    places: list[int]  # for each record, the number of its reading or -1
    updated: dict[int, Record]
    conflicts: int  # so far, like the next
    unknown_reversals: int


class SoleWriter:
    def __init__(
        self,
        plan: Plan,
        limits: Limits | None = None,
        look_up: Callable[[Sequence[Record]], Parties] = lambda _: {},
        share: Share | None = None,
    ) -> None:
        self._look_up = look_up
        self._plan = plan
        self._journals = KeptJournals(limits or Limits(), plan.workspace.timezone)
        self._share = share or Share()
        self._histories = Ledger()  # by the ID of a payment
        self._conflicts = self._unknown_reversals = 0

    def tally(self, records: Sequence[Record]) -> Tallied:
        plan, counted, places, updated = self._plan, list[Record](), list[int](), dict[int, Record]()
        for record in records:
            change = self._take(record)
            counted += change.records if change else [record]
            places.append(len(counted) - 1 if change is None or change.counted else -1)
            if change and change.counted and change.counted.update:
                updated[places[-1]] = Record(**asdict(change.counted))  # it may be of a subclass
        batch = JournalBatch(plan.journal_kinds, plan.workspace, NO_LEASE, share=self._share)
        batch.parties = self._look_up(counted) if plan.party_kinds else {}
        readings = plan.blank_readings(counted)
        identities = identities_of(plan.keys.record_salt, counted)
        for record, identity, reading in zip(counted, identities, readings, strict=True):
            batch.add(record, identity, reading, True)
        return Tallied(
            *self._journals.update(batch),
            [each.signals if each and each.signals is not NO_SIGNALS else None for each in readings],
            {number: each.inexact for number, each in enumerate(readings) if each and each.inexact},
            [place if place >= 0 and readings[place] else -1 for place in places],
            updated,
            self._conflicts,
            self._unknown_reversals,
        )

    def _take(self, record: Record) -> Change | None:
        """None for the usual record, which is the first of its payment and changes no other."""
        key = f"{payment_id_of(record)}\0{record.customer}".encode()  # IDs mostly rise, which suits the disk
        history = unpack_placed(packed) if (packed := self._histories.get(key)) else []
        change = None
        if history or record.status in ("reversal", BLOCKED):
            change = Payments(each.record for each in history).take(record)
            self._conflicts += change.verdict is Verdict.CONFLICT
            self._unknown_reversals += change.names_no_payment and not record.backfill
        if change is None or change.verdict.is_new:
            self._histories.put(key, pack_history([*history, StoredRecord(record, NOWHERE)]))
        return change


def readings_from(plan: Plan, shares: Sequence[Tallied]) -> list[Reading | None]:
    """What `FeatureStore.apply` would give."""
    first = shares[0]
    by_number: list[Reading | None] = [None] * len(first.signals)
    for share in shares:
        for number, signals in enumerate(share.signals):
            if signals is not None:  # one share has the customer's journal
                by_number[number] = Reading([], signals, updated=first.updated.get(number))
    for share in shares:
        for number, columns in share.inexact.items():
            if reading := by_number[number]:
                reading.inexact += columns
    listed = [each for share in shares for each in share.listed]
    fill_values(by_number, plan.zeros, added_cells([share.cells for share in shares]), listed)
    return [by_number[place] if place >= 0 else None for place in first.places]
