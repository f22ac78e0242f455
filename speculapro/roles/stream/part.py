"""One workspace's part of a batch, as the engine's source of parties and tallies."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from speculapro.consumer import rollback
from speculapro.consumer.batch import Batch
from speculapro.consumer.decoding import Group
from speculapro.consumer.switch import Switch, is_newer
from speculapro.engine.evaluator import Evaluator, Outcome
from speculapro.engine.pipeline import Facts, Sources
from speculapro.engine.prepared import Prepared
from speculapro.engine.slow_rules import Unevaluated, evaluate_in_time
from speculapro.features.histories import Past
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.features.store import FeatureStore
from speculapro.features.work import Work
from speculapro.records.model import Record, StoredRecord
from speculapro.records.party import Parties
from speculapro.services.postgres.connect import Connection
from speculapro.workspace.parties.lookup import Imports, PartyCache, look_up


class RuleTime:
    """How long a batch's rules may still take, over all workspaces, before those with loops are deferred."""

    def __init__(self, records: int) -> None:
        self.left_s = 0.25 + 0.00025 * records


@dataclass
class Part(Sources):
    conn: Connection
    store: FeatureStore
    party_cache: PartyCache
    batch: Batch
    rule_time: RuleTime
    group: Group
    prepared: Prepared
    imports: Imports
    is_emptied: bool  # Redis has lost the workspace's tallies
    parties: Parties
    stored: list[StoredRecord]  # of the payments that its records may change
    switch: Switch | None  # to its generation
    work: Work = field(init=False)
    unevaluated: list[Unevaluated] = field(init=False)

    async def look_up_parties(self, records: Sequence[Record]) -> Parties:
        return self.parties

    async def _parties_of(self, records: Sequence[Record]) -> Parties:
        return await look_up(
            self.conn, self.prepared.workspace, records, self.party_cache, imports=self.imports
        )

    async def add_to_tallies(self, plan: Plan, records: Sequence[Record]) -> None:
        batch, messages, counted = self.batch, self.group.messages, set[int]()
        past = Past(self.stored, partial(self.group.place_of, batch.topic.identity))
        with batch.step("append"):
            if batch.may_be_counted:
                counted = await rollback.counted_before(
                    self.store, plan.workspace, batch.topic.identity, messages
                )
            turns = [batch.packed_turns[id(each)] for each in messages] if batch.packed_turns else []
            self.work = await self.store.begin(
                plan, records, batch.lease, turns, counted, past, self._parties_of
            )

    async def read_tallies(self) -> list[Reading | None]:
        batch = self.batch
        with batch.step("tallies"):
            readings = await self.store.finish(
                self.work, self._inexact_features(), more_to_read=not batch.ends_stretch
            )
        if not batch.lost:
            return readings
        # Those that only Redis had lost have their hits already.
        pairs = zip(readings, self.group.messages, strict=True)
        return [reading if batch.is_fresh(message) else None for reading, message in pairs]

    async def run_rules(self, evaluator: Evaluator, facts: Facts) -> Outcome:
        deadline = time.monotonic() + self.rule_time.left_s
        with self.batch.step("rules"):
            outcome, self.unevaluated = evaluate_in_time(
                self.prepared, facts, deadline, self.batch.worker.beat
            )
        self.rule_time.left_s = deadline - time.monotonic()
        return outcome

    def _inexact_features(self) -> dict[int, tuple[int, ...]]:
        """By position, the features whose values may be off."""
        plan, messages = self.work.plan, self.group.messages
        if self.is_emptied:
            return dict.fromkeys(range(len(messages)), tuple(range(len(plan.features))))
        if not (out_of_order := self._out_of_order()):
            return {}
        shared = plan.columns_of(self.store.shared)
        return {at: shared for at, message in enumerate(messages) if id(message) in out_of_order}

    def _out_of_order(self) -> set[int]:
        """The `id`s of messages, among them other workspaces'."""
        batch = self.batch
        if is_newer(self.prepared.workspace, than=batch.posted_generations):
            return set(map(id, self.group.messages))
        if self.switch and batch.packed_turns and batch.first_arrived_ms <= self.switch.last_ms:
            return batch.out_of_order | self.switch.overtook(batch.turns)
        return batch.out_of_order
