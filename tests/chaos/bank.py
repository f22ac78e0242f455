"""One workspace, and the client that sends it a round's records and asks for its decisions."""

import json
import threading
import time
from collections import deque
from contextlib import closing, suppress
from datetime import timedelta
from http.client import HTTPConnection, HTTPException

from speculapro.servers.process import HOST
from speculapro.services.kafka.producer import DeliveryFailed, Publisher
from tests.chaos.member import Member
from tests.faults import traffic
from tests.support.pipeline import as_message, command, create_workspace

_RECORDS_PER_S = 20
_DECISIONS_PER_S = 6
_TICK_S = 0.1
_SEND_TRIES = 6


class Bank:
    def __init__(self, stack, seed: int, seconds: float) -> None:
        self.name = create_workspace(stack, traffic.RULES)
        self.sent: list[dict] = []
        self.answers: list[dict] = []
        self._key = command(stack, "keys", "create", "-w", self.name).strip()
        self._publisher = Publisher(stack.settings, timeout_s=30)
        self._unsent = deque(traffic.records(seed, int(seconds * _RECORDS_PER_S)))
        count = int(seconds * _DECISIONS_PER_S)
        self._undecided = deque(
            payment
            | {"occurred_at": (traffic.START + timedelta(seconds=n * 20 * 86400 // count)).isoformat()}
            for n, payment in enumerate(traffic.decisions(seed, count))
        )

    def send(self, records: list[dict]) -> None:
        """As a bank would: send again what Kafka does not confirm."""
        for tries_left in reversed(range(_SEND_TRIES)):
            try:
                for record in records:
                    self._publisher.publish(*as_message(record | {"tenant": self.name}))
                self._publisher.flush()
                break
            except DeliveryFailed:
                if not tries_left:
                    raise
        self.sent += records

    def send_next(self, count: int) -> None:
        self.send([self._unsent.popleft() for _ in range(min(count, len(self._unsent)))])

    def keep_sending(self, over: threading.Event) -> None:
        """All of the seed's records, however the faults fall, so that a round's traffic is the same."""
        began, total = time.monotonic(), len(self._unsent)
        while not over.wait(_TICK_S):
            self.send_next(int((time.monotonic() - began) * _RECORDS_PER_S) - total + len(self._unsent))
        self.send_next(total)

    def keep_deciding(self, api: Member, over: threading.Event, patience_s: float) -> None:
        """As a bank would: ask again about the same payment until the answer is a full one."""
        while self._undecided and not over.wait(1 / _DECISIONS_PER_S):
            payment, deadline = self._undecided.popleft(), time.monotonic() + patience_s
            while (answer := self._ask(api, payment)).get("degraded", True):
                assert time.monotonic() < deadline, f"no full answer for {payment['external_id']}: {answer}"
                time.sleep(0.03)
            self.sent.append(payment)
            self.answers.append(answer)

    def _ask(self, api: Member, payment: dict) -> dict:
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        http = HTTPConnection(HOST, api.supervisor.api_port, timeout=20)
        with closing(http), suppress(OSError, HTTPException):
            http.connect()
            with api.asked():
                http.request("POST", "/v1/decisions", json.dumps(payment), headers)
                response = http.getresponse()
                answer = response.read()
            assert response.status in (200, 503), f"{payment['external_id']}: {response.status} {answer}"
            return json.loads(answer)
        return {}
