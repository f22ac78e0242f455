"""What a rebuild's switch of generations can upset in the order of a backlog.

The new tallies have what was committed, and each partition was committed up to a different moment. So they
may have records that go after one that is still to be read, and lack some that a worker had appended.
"""

from collections.abc import Iterable
from uuid import UUID

import msgspec

from speculapro.consumer.kernel.turns import Turn
from speculapro.consumer.ordering import SLACK_MS
from speculapro.consumer.progress import Progress
from speculapro.features.keys import KEY_TTL_S, Keys
from speculapro.records.model import Workspace
from speculapro.records.normalise import clock_ms
from speculapro.services.redis import Command, RedisClient

Generations = dict[UUID, int]  # by workspace


class Switch(msgspec.Struct, frozen=True):
    at_ms: int
    newest_ms: int  # when the newest record that was committed by then had reached Kafka
    occurred_ms: int  # the latest of the records that the rebuild counted

    @property
    def last_ms(self) -> int:
        """It overtook no record that reached Kafka later."""
        return min(self.at_ms, self.newest_ms + SLACK_MS)

    def overtook(self, turns: Iterable[Turn]) -> set[int]:
        """The `id`s of the messages that may go before one that the rebuild counted."""
        # A row without a turn is placed by its time, rounded up to the second.
        occurred_ms, newest_ms = (each + -each % 1000 for each in (self.occurred_ms, self.newest_ms))
        return {
            id(turn.message)
            for turn in turns
            if turn.arrived_ms <= self.last_ms
            and (turn.place_ms <= occurred_ms if turn.timeline else turn.arrived_ms <= newest_ms)
        }


def noting_switch(workspace: Workspace, done: Iterable[Progress], occurred_ms: int) -> Command:
    switch = Switch(clock_ms(), max((each.newest_ms for each in done), default=0), occurred_ms)
    return "SET", _key(workspace), msgspec.msgpack.encode(switch), "EX", KEY_TTL_S


class Switches:
    """A generation's switch is noted before anyone uses it, so it is read once."""

    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis
        self._known: dict[tuple[UUID, int], Switch | None] = {}

    async def to(self, workspace: Workspace) -> Switch | None:
        if (key := (workspace.id, workspace.generation)) not in self._known:
            [stored] = await self._redis.run([("GET", _key(workspace))])
            self._known[key] = msgspec.msgpack.decode(stored, type=Switch) if stored else None
        return self._known[key]


def oldest_of(generations: Iterable[Generations]) -> Generations:
    oldest: Generations = {}
    for each in generations:
        oldest |= {key: number for key, number in each.items() if number <= oldest.get(key, number)}
    return oldest


def is_newer(workspace: Workspace, than: Generations) -> bool:
    return workspace.generation > than.get(workspace.id, workspace.generation)


def _key(workspace: Workspace) -> bytes:
    return Keys(workspace).prefixes[0] + b"switch"
