"""The feature store's work in other processes, so that reading and evaluating go on meanwhile."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

import msgspec

from speculapro.base.forked import Forked
from speculapro.features.plan import Plan
from speculapro.features.readings import Reading
from speculapro.features.sole_writer import Share, SoleWriter, Tallied, readings_from
from speculapro.records.entities import PARTY_KINDS
from speculapro.records.model import Record
from speculapro.records.packed import pack_all, unpack_all
from speculapro.workspace.parties.book import PartyBook

_MOST_SHARES = 8  # every one reads every record, so more would only wait for the rules


class Unmatched(NamedTuple):
    """Records so far that did not fit the payment that they name."""

    conflicts: int = 0
    reversals: int = 0


_encode_reply = msgspec.msgpack.Encoder().encode
_decode_reply = msgspec.msgpack.Decoder(Tallied).decode


def usual_shares() -> int:
    """One for each core that is not reading the files or running the rules."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(max(1, cores - 2), _MOST_SHARES)


class Tallier:
    """Forks, so make it while no other thread is running. The children end when the parent does."""

    def __init__(self, plan: Plan, parties: PartyBook) -> None:
        self._plan = plan
        with ExitStack() as stack:
            count = usual_shares()
            serving = (partial(_serve, plan, parties, Share(number, count)) for number in range(count))
            self._children = [stack.enter_context(closing(Forked("keeps the tallies", it))) for it in serving]
            self.close = stack.pop_all().close
        self.unmatched = Unmatched()
        self._is_busy = False
        self._replies: deque[list[bytes]] = deque()

    def send(self, records: Sequence[Record]) -> None:
        message = pack_all(records)
        self._collect()  # first, or both ends could be waiting to write
        for child in self._children:
            child.send(message)
        self._is_busy = True

    def readings(self) -> list[Reading | None]:
        """Of the oldest batch that has been sent and not read."""
        if not self._replies:
            self._collect()
        shares = list(map(_decode_reply, self._replies.popleft()))
        self.unmatched = Unmatched(shares[0].conflicts, shares[0].unknown_reversals)
        return readings_from(self._plan, shares)

    def _collect(self) -> None:
        if self._is_busy:
            self._replies.append([child.receive() for child in self._children])
            self._is_busy = False


def _serve(plan: Plan, parties: PartyBook, share: Share, pipe: Connection) -> None:
    # What is known of a wallet comes from its sightings as any kind of party.
    look_up = partial(parties.look_up, kinds=PARTY_KINDS if plan.workspace.wallets else plan.party_kinds)
    writer = SoleWriter(plan, look_up=look_up, share=share)
    while True:
        pipe.send(_encode_reply(writer.tally(unpack_all(pipe.recv_bytes()))))
