"""The kinds of fault, and the lanes that inject them side by side.

Each lane has one target and its own seeded sequence. A fault is noted only once it has taken effect.
"""

import random
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import psutil
import psycopg

from tests.chaos import servers
from tests.chaos.member import Member
from tests.chaos.panel import ACTIONS
from tests.chaos.proxy import Trap

# Each kind's weight in its lane. Those that hold everything up for seconds are rare.
_WORKER = {"crash": 62, "pause": 25, "leave": 7, "kill": 4, "freeze": 2}
_WIRE = {"lost-reply": 4, "half-request": 3, "late-request": 2, "cut": 1}
_SERVER = {"outage": 1, "freeze": 1}
_WEIGHTS = {
    "worker": {f"worker-{how}": weight for how, weight in _WORKER.items()},
    "redis-wire": {f"redis-{how}": weight for how, weight in _WIRE.items()},
    "postgres-wire": {f"postgres-{how}": weight for how, weight in (_WIRE | {"lost-commit": 3}).items()},
    "redis": {f"redis-{how}": weight for how, weight in (_SERVER | {"rollback": 3}).items()},
    "postgres": {f"postgres-{how}": weight for how, weight in (_SERVER | {"rollback": 3}).items()},
    "kafka": {f"kafka-{how}": weight for how, weight in _SERVER.items()},
}
KINDS = [kind for weights in _WEIGHTS.values() for kind in weights]

# The longest rest between a lane's faults.
_REST_S = {"redis-wire": 0.15, "postgres-wire": 0.25, "worker": 1.0, "redis": 12, "postgres": 14, "kafka": 40}
# Stream workers have the most to get wrong, and an API that is seldom up would decide nothing.
_WORKER_RESTS = {"stream": 1, "persist": 3, "api": 5}
# Each is a few batches' worth, so that every point of a batch is reached and batches still get through.
_AWAITS, _REQUESTS = 200, {"redis": 20, "postgres": 40}
_SOON = 6
_PAST_THE_SESSION_S = 7.0
# Lanes hold off while this many records wait, or the work would all be done in the calm afterwards.
_MAX_LAG = 800


class Fault(NamedTuple):
    at_s: float
    target: str
    kind: str
    details: str

    def __str__(self) -> str:
        return f"{self.at_s:6.2f}s {self.target:10} {self.kind} {self.details}"


class Storm:
    def __init__(self, stack, members: list[Member], seed: int, kinds: Collection[str]) -> None:
        self.faults: list[Fault] = []
        self.over = threading.Event()
        self._stack, self._members, self._seed, self._kinds = stack, members, seed, kinds
        self._lag: dict[str, int] = {}
        self._began = time.monotonic()

    def lanes(self) -> list[Callable[[], None]]:
        """Each runs until `over` is set, and leaves its target whole."""
        lanes = [(name, name, "", self._break_server) for name in ("redis", "postgres", "kafka")]
        for member in self._members:
            lanes.append((member.name, "worker", member.role, partial(self._break_worker, member)))
            for wire in ["postgres-wire"] if member.role == "persist" else ["postgres-wire", "redis-wire"]:
                lanes.append((member.name, wire, member.role, partial(self._break_wire, member)))
        return [partial(self._run, *lane) for lane in lanes]

    def watch_progress(self, sent: Callable[[], int]) -> None:
        while not self.over.wait(0.25):
            with suppress(psycopg.OperationalError):
                done = servers.progress(self._stack)
                self._lag = {role: sent() - sum(offsets) for role, offsets in done.items()}
                for member in self._members:
                    if member.role in done:
                        member.panel.done[:] = done[member.role]

    def _run(self, target: str, group: str, role: str, inject: Callable) -> None:
        rng = random.Random(f"{self._seed} {target} {group}")
        weights = {kind: weight for kind, weight in _WEIGHTS[group].items() if kind in self._kinds}
        rest_s = _REST_S[group] * (_WORKER_RESTS[role] if group == "worker" else 1)
        while weights and not self.over.wait(rng.uniform(0, rest_s)):
            [kind] = rng.choices(list(weights), list(weights.values()))
            self._wait_for(lambda: self._lag.get(role, 0) < _MAX_LAG)
            if not self.over.is_set():
                inject(rng, *kind.split("-", 1), partial(self._note, target, kind))

    def _note(self, target: str, kind: str, details: str) -> None:
        self.faults.append(Fault(time.monotonic() - self._began, target, kind, details))

    def _wait_for(self, condition: Callable[[], object]) -> bool:
        while not condition():
            if self.over.wait(0.02):
                return bool(condition())
        return True

    def _break_worker(self, member: Member, rng: random.Random, _: str, how: str, note: Callable) -> None:
        panel, awaits, seconds = member.panel, rng.randint(1, _AWAITS), rng.uniform(0.05, 0.5)
        if member.role == "api":
            how = {"freeze": "pause"}.get(how, how)  # it has no session to outlast
        panel.action = ACTIONS.index(how)
        panel.trip_at = due = max(panel.awaits, panel.tripped_at) + awaits
        if not self._wait_for(lambda: panel.tripped_at == due):
            panel.trip_at = 0
            time.sleep(0.1)  # it may have been tripping just then
            if panel.tripped_at != due:
                return
        note(f"at await {awaits}")
        if how in ("pause", "freeze"):
            with suppress(psutil.NoSuchProcess):
                worker = psutil.Process(panel.pid)
                while worker.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                    time.sleep(0.005)
                self.over.wait(_PAST_THE_SESSION_S if how == "freeze" else seconds)
                worker.resume()
        elif how == "leave":
            panel.away = True
            self.over.wait(seconds * 4)
            panel.away = False

    def _break_wire(self, member: Member, rng: random.Random, server: str, how: str, note: Callable) -> None:
        # Half come soon after the last, and so fall on its retry.
        skip, share = rng.randrange(rng.choice([_SOON, _REQUESTS[server]])), rng.random()
        if how != "lost-commit":
            trap = Trap(how, skip, share)
        elif member.role == "api":
            return  # it seldom opens a transaction, so the lane would stand idle
        else:
            trap = Trap("lost-reply", skip % 3, 0, only=b"COMMIT")
        member.proxies[server].trap, details = trap, f"at request {trap.skip + 1}, share {trap.share:.2f}"
        if self._wait_for(trap.sprung.is_set):
            note(details)
        member.proxies[server].trap = None

    def _break_server(self, rng: random.Random, name: str, how: str, note: Callable) -> None:
        seconds = rng.uniform(0.1, 1.5)
        if not self._wait_for(lambda: any(m.is_busy() for m in self._members if m.role == "stream")):
            return
        if how == "rollback":
            roll_back = servers.roll_back_redis if name == "redis" else servers.roll_back_postgres
            if roll_back(self._stack, partial(time.sleep, seconds)):
                note(f"by {seconds:.2f}s")
        else:
            note(f"for {seconds / 2:.2f}s")
            (servers.outage if how == "outage" else servers.freeze)(self._stack, name, seconds / 2)
