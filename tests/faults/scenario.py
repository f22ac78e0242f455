"""One run of the seeded traffic through all three roles, in a workspace of its own."""

import json
import os
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from speculapro.services.kafka.producer import Publisher
from tests.faults import traffic
from tests.support.pipeline import as_message, command, create_workspace, drain, sql
from tests.support.stack import BROKER, eventually
from tests.support.tripwire import Tripwire

SEED = int(os.environ.get("SP_TEST_SEED") or 5)
# Production's protocol where the broker handles it well, with a session short enough to wait out.
GROUP_ENV = (
    {"SP_KAFKA_GROUP_PROTOCOL": "classic", "SP_KAFKA_SESSION_TIMEOUT": "2s"} if BROKER == "apache" else {}
)
COMMON_ENV = GROUP_ENV | {"SP_STREAM_REPLAY_TTL": "1m"}

_IN_WORKSPACE = "WHERE workspace_id = (SELECT id FROM workspaces WHERE name = %s)"


@dataclass
class Result:
    tallies: dict
    hits: list
    alerts: list
    stored: list


class Scenario:
    def __init__(self, stack, api) -> None:
        self.stack = stack
        self.name = create_workspace(stack, traffic.RULES)
        self.wire = Tripwire(stack.directory)
        self.unsent = deque(self.message(record) for record in traffic.records(SEED))
        self._undecided = deque(traffic.decisions(SEED))
        self._api = api
        self._key = command(stack, "keys", "create", "-w", self.name).strip()
        self.reconnect()

    def reconnect(self) -> None:
        self._publisher = Publisher(self.stack.settings, timeout_s=180)

    def message(self, record: dict) -> tuple[bytes, bytes]:
        return as_message(record | {"tenant": self.name})

    def stream(self, workers: int = 1, **env: str):
        return self.stack.supervisor("stream", workers, **COMMON_ENV | self.wire.env | env)

    def send(self, count: int) -> None:
        for _ in range(min(count, len(self.unsent))):
            self._publisher.publish(*self.unsent.popleft())
        self._publisher.flush()

    def drain(self) -> None:
        drain(self.stack, "stream")
        drain(self.stack, "persist")

    @contextmanager
    def flowing(self):
        """Records and decisions keep coming for as long as the block lasts, ever more slowly."""
        done = threading.Event()

        def trickle(step, pause_s):
            while not done.wait(pause_s):
                step()
                pause_s *= 1.02

        with ThreadPoolExecutor() as pool:
            senders = [
                pool.submit(trickle, lambda: self.send(len(self.unsent) // 50 + 1), 0.05),
                pool.submit(trickle, self._decide, 0.3),
            ]
            try:
                yield
            finally:
                done.set()
            for sender in senders:
                sender.result()

    def finish(self) -> Result:
        """Send whatever is left, then the probes. A stream worker must be running."""
        self.send(len(self.unsent))
        while self._undecided:
            eventually(self._decide)
        self.drain()
        self.unsent += map(self.message, traffic.probes())
        self.send(len(self.unsent))
        self.drain()
        hits = self._rows(
            "external_id, rule_id, subject, alert_id IS NULL, features, inputs",
            "hits",
            "1, 2, transaction ->> 'update'",
        )
        return Result(
            tallies={hit[0]: hit[4] for hit in hits if hit[1] == "faults.probe"},
            hits=[hit for hit in hits if hit[1] != "faults.probe"],
            alerts=self._rows(
                "subject, severity, hit_count, exposure_minor, ARRAY(SELECT unnest(rules) ORDER BY 1)",
                "alerts",
                "1",
            ),
            stored=self._rows("external_id, direction", "records", "1, 2")
            + self._rows("external_id, number, status, amount_minor", "record_updates", "1, 2", "t-"),
        )

    def _decide(self) -> bool:
        """As a bank would: ask again about the same payment until the answer is a full one."""
        if self._undecided:
            headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
            http = HTTPConnection("127.0.0.1", self._api.api_port, timeout=60)
            with closing(http), suppress(OSError, HTTPException):
                http.request("POST", "/v1/decisions", json.dumps(self._undecided[0]), headers)
                response = http.getresponse()
                answer = response.read()
                assert response.status == 200 or response.status >= 500, answer
                if response.status == 200 and not json.loads(answer)["degraded"]:
                    self._undecided.popleft()
                    return True
        return False

    def _rows(self, columns: str, table: str, order: str, ids: str = "") -> list[tuple]:
        only = f"AND starts_with(external_id, '{ids}')" if ids else ""
        query = f"SELECT {columns} FROM {table} {_IN_WORKSPACE} {only} ORDER BY {order}"
        return sql(self.stack, query, self.name)
