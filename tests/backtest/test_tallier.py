"""The process that keeps a backtest's tallies."""

import gc
import os
from contextlib import closing

from speculapro.backtest.tallier import Tallier
from speculapro.features.plan import Plan
from tests.features.harness import new_workspace, record


class _Client:
    """Garbage that cannot be freed after a fork, as a client with threads of its own cannot."""

    def __init__(self):
        self.pid, self.cycle = os.getpid(), self

    def __del__(self):
        if os.getpid() != self.pid:
            os._exit(1)


def test_it_leaves_its_parents_garbage_alone():
    plan, records = Plan(new_workspace(), []), [record() for _ in range(2000)]
    gc.collect()
    _Client()
    with closing(Tallier(plan)) as tallier:
        tallier.send(records)
        assert all(tallier.readings())
