"""What a role brings to the consumer loop."""

from abc import ABC, abstractmethod

from speculapro.consumer.batch import Batch, Offsets
from speculapro.consumer.inbox import Inbox
from speculapro.services.kafka.admin import Admin, Topic
from speculapro.services.postgres.connect import Connection


class Job(ABC):
    role: str
    first_line: str  # for the log, once the start-up checks have passed
    gather_s: float  # the longest wait for a batch to fill

    def inbox(self, topic: Topic) -> Inbox:
        return Inbox()

    async def lease(self) -> int:
        return 0

    def epoch(self) -> int:
        """Changes when Redis does."""
        return 0

    async def tallied(self, conn: Connection, admin: Admin, topic: Topic, offsets: Offsets) -> dict[int, int]:
        return {}

    @abstractmethod
    async def handle(self, conn: Connection, batch: Batch) -> None:
        """Do the batch, or its first half and leave the rest in `batch.finish`.

        If it has `moves`, one of the two must enter `batch.transaction`, which is what saves the progress.
        """

    async def check_health(self, conn: Connection) -> None:  # noqa: B027
        """Every few seconds between batches."""

    def has_deferred_work(self) -> bool:
        return False

    async def do_deferred_work(self, conn: Connection) -> None:  # noqa: B027
        """For a moment between batches, while `has_deferred_work`."""

    def forget(self) -> None:  # noqa: B027
        """PostgreSQL has gone back, so nothing that was read from it can be trusted."""
