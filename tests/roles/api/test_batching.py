"""Which payments share a trip. The clock is the test's own."""

import asyncio
import selectors
from collections import namedtuple

from speculapro.roles.api.batching import Batcher

Payment = namedtuple("Payment", "number identity deadline")


class SkippingLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer, where another loop would sleep."""

    def __init__(self):
        self.clock = 0.0
        selector = selectors.DefaultSelector()
        selector.select = self._skip
        super().__init__(selector)

    def _skip(self, timeout):
        self.clock += timeout
        return []

    def time(self):
        return self.clock


def batches_of(arrivals, trip_ms=1, identity=int):
    """For each batch, when it started in ms and its payments. `arrivals` has a key and a time for each."""
    batches = []

    async def step(caller, batch):
        batches.append((round(asyncio.get_running_loop().time() * 1000), [each.number for each in batch]))
        await asyncio.sleep(trip_ms / 1000)
        for each in list(batch):
            batch.settle(each, None)

    async def send(batcher, number, caller, at_ms):
        await asyncio.sleep(at_ms / 1000)
        assert await batcher.submit(caller, Payment(number, identity(number), deadline=1)) is None

    async def send_all():
        batcher = Batcher(step, gather_s=0.008)
        await asyncio.gather(*(send(batcher, number, *each) for number, each in enumerate(arrivals)))

    with asyncio.Runner(loop_factory=SkippingLoop) as runner:
        runner.run(send_all())
    return batches


def test_payments_that_come_one_at_a_time_never_wait():
    assert batches_of([("a", 0), ("a", 2), ("a", 4)]) == [(0, [0]), (2, [1]), (4, [2])]


def test_a_busy_key_gathers_its_payments_until_it_is_quiet_again():
    times = [0, 0.2, 0.4, 3, 6, 8, 12, 19]
    batches = batches_of([("a", each) for each in times])
    assert batches == [(0, [0]), (1, [1, 2]), (9, [3, 4, 5]), (17, [6]), (19, [7])]


def test_one_keys_gathering_holds_no_other_back():
    batches = batches_of([("a", 0), ("a", 0.2), ("a", 0.4), ("a", 3), ("b", 4)])
    assert batches[2:] == [(4, [4]), (9, [3])]


def test_a_stalled_batch_is_overtaken_once():
    batches = batches_of([("a", 0), ("a", 1), ("a", 2), ("a", 30)], trip_ms=100)
    assert batches == [(0, [0]), (25, [1, 2]), (100, [3])]


def test_payments_that_a_batch_left_behind_do_not_wait_again():
    retries = batches_of([("a", each / 10) for each in range(7)], identity=lambda number: number % 2)
    assert retries == [(0, [0]), (1, [1, 2]), (2, [3, 4]), (3, [5, 6])]
    burst = batches_of([("a", 0)] * 500)
    assert [(at, len(batch)) for at, batch in burst] == [(0, 1), (1, 200), (2, 200), (3, 99)]
