"""A feature store that a test can call without an event loop of its own."""

import asyncio
import itertools
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import msgspec

from speculapro.features.expressions import Expression
from speculapro.features.histories import Past
from speculapro.features.kernel.journal import Limits
from speculapro.features.plan import Plan
from speculapro.features.sole_writer import Share, SoleWriter, Tallied, readings_from
from speculapro.features.store import FeatureStore
from speculapro.records.model import Counterparty, Place, Record, Workspace
from speculapro.records.packed import pack_all, unpack_all
from speculapro.services.redis import RedisClient

START = datetime(2026, 3, 3, 14, 35, tzinfo=UTC)  # a Tuesday
EAGER = Limits(tail_rows=2, raw_rows=3)
_ids = itertools.count()


def new_workspace(**fields):
    return Workspace(**{"id": uuid4(), "name": "acme", "currency": "GHS", "exponent": 2} | fields)


def record(at=START, *, amount=100, other="", received=None, **fields):
    """`at` is a time, or seconds after START."""
    at = at if isinstance(at, datetime) else START + timedelta(seconds=at)
    ms = round(at.timestamp() * 1000)
    event = fields.get("direction") == "event"
    usual = {"external_id": f"t-{next(_ids)}", "direction": "in", "type": "cash_in", "customer": "c-1"}
    return Record(
        occurred_at=at,
        occurred_ms=ms,
        received_ms=ms if received is None else round(received.timestamp() * 1000),
        amount_minor=0 if event else amount,
        counterparty=Counterparty(other) if other and not event else None,
        **usual | fields,
    )


def attribute(name):
    return Expression(f"txn.attributes.{name}", lambda record, parties: record.attributes.get(name))


def at_offsets(offsets, stored=()):
    """The past of a batch whose records are at these offsets of one partition."""
    return Past(stored, lambda position: Place("topic", 0, offsets[position]))


class Alone:
    """A sole writer, or several that divide the journals."""

    def __init__(self, plan, limits, shares):
        self._plan = plan
        self._writers = [SoleWriter(plan, limits, share=Share(each, shares)) for each in range(shares)]

    def apply(self, records):
        sent = pack_all(records)  # as between a backtest's processes
        replies = [msgspec.msgpack.encode(each.tally(unpack_all(sent))) for each in self._writers]
        return readings_from(self._plan, [msgspec.msgpack.decode(each, type=Tallied) for each in replies])


class Crash(Exception):
    pass


class Writer:
    def __init__(self, runner: asyncio.Runner, settings, limits=None, replay_ttl_s=1800):
        self.run = runner.run
        self.redis = RedisClient(settings)
        self.store = FeatureStore(self.redis, replay_ttl_s, limits)
        self._round_trip = self.redis.run

    def apply(self, plan: Plan, records, **options):
        return self.run(self.store.apply(plan, records, self.run(self.store.lease()), **options))

    def values(self, plan: Plan, records):
        return [reading and reading.values for reading in self.apply(plan, records)]

    def release(self, plan: Plan, records):
        self.run(self.store.release(plan.workspace, records))

    async def stepping(self, plan: Plan, records, after_round_trip, **options):
        """Apply, awaiting `after_round_trip()` each time that Redis has answered."""
        lease = await self.store.lease()

        async def run(commands):
            replies = await self._round_trip(commands)
            await after_round_trip()
            return replies

        self.redis.run = run
        try:
            return await self.store.apply(plan, records, lease, **options)
        finally:
            self.redis.run = self._round_trip

    def crash(self, plan: Plan, records, round_trips, **options):
        """Stop dead after that many round trips, or at the end."""
        left = itertools.count(round_trips - 1, -1)

        async def maybe_crash():
            if not next(left):
                raise Crash

        try:
            self.run(self.stepping(plan, records, maybe_crash, **options))
        except Crash:
            return
