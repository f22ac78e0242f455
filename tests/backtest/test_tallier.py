"""The process that keeps a backtest's tallies."""

import gc
import os
import signal
from contextlib import closing

from speculapro.backtest.tallier import Tallier
from speculapro.features.plan import Plan
from speculapro.workspace.parties.book import PartyBook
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
    with closing(Tallier(plan, PartyBook(plan.workspace))) as tallier:
        tallier.send(records)
        assert all(tallier.readings())


def test_it_closes_where_the_launcher_has_left_sigchld_ignored():
    plan, before = Plan(new_workspace(), []), signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with closing(Tallier(plan, PartyBook(plan.workspace))) as tallier:
            tallier.send([record()])
            assert all(tallier.readings())
    finally:
        signal.signal(signal.SIGCHLD, before)
