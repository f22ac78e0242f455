"""How many records a worker takes at once."""

from speculapro.base.settings import Settings
from speculapro.consumer.batch import Batch
from speculapro.consumer.inbox import MAX_STRETCH
from speculapro.features.store import LEASE_S

_CAUTIOUS_BATCH = 32
# A workspace's part of a batch takes a dozen round trips, however few records it has.
_RECORDS_A_PART = 256
_PART_CPU_S = 0.005
_SETUP_CPU_S = 0.1  # to compile a workspace's rules
_PARTS_A_STRETCH = 512


class BatchSize:
    """Shrinks when records are so costly that a full batch would outlast the worker's time-outs."""

    def __init__(self, settings: Settings, *, cautious: bool) -> None:
        self._usual = settings.stream_batch_max
        self._largest = self._usual * (MAX_STRETCH if settings.stream_batch_may_grow else 1)
        self._allowed_s = min(settings.worker_timeout_s, LEASE_S) / 8
        self._limit = min(self._usual, _CAUTIOUS_BATCH) if cautious else self._largest
        self.stretch = MAX_STRETCH

    def for_traffic_of(self, workspaces: int) -> tuple[int, int]:
        """The most records in a batch, and batches in a stretch. Many workspaces get fewer, larger ones."""
        limit = min(self._limit, max(self._usual, workspaces * _RECORDS_A_PART))
        parts = max(1, min(workspaces, limit))
        return limit, max(1, min(self.stretch, MAX_STRETCH * self._usual // limit, _PARTS_A_STRETCH // parts))

    def learn_from(self, batch: Batch) -> bool:
        """Returns whether the batch was too large."""
        self.stretch = max(1, min(MAX_STRETCH, int(self._allowed_s / (batch.busy_s + 0.001))))
        # Without what a smaller batch would not save.
        cpu_s = batch.cpu_s - batch.workspaces * _PART_CPU_S - batch.setups_loaded * _SETUP_CPU_S
        if is_too_large := cpu_s > self._allowed_s and len(batch.polled) > 1:
            self._limit = max(1, int(len(batch.polled) * self._allowed_s / cpu_s / 2))
        elif len(batch.polled) >= self._limit and cpu_s < self._allowed_s / 2:
            self._limit = min(self._largest, self._limit * 2)
        return is_too_large
