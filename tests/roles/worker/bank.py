"""A workspace with stored payments, whose schedules a test can move through time."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import psycopg
from msgspec.structs import replace

from speculapro.dev.supervised import Supervised
from speculapro.records.model import Record
from tests.support.books import START, Book, payment
from tests.workspace.party_records import store

RING = "id: ring\nschedule: 1h\nlookback: 2d\npattern: {shape: cycle, within: 6h}\n"
BUSY = """id: busy
schedule: 1h
lookback: 2d
sql: >
  SELECT 'customer' AS subject_type, customer AS subject FROM transactions GROUP BY ALL HAVING count(*) > 1
"""
BOTH = f"{RING}---\n{BUSY}"


class Bank(Book):
    def close(self) -> None:
        if not self.system.closed:
            for table in ("schedules", "webhooks", "screening_queue", "watchlists"):
                self.sql(f"DELETE FROM {table} WHERE workspace_id = %(workspace)s")
        super().close()

    def sql(self, query: str, **params) -> list[tuple]:
        with psycopg.connect(self.admin_url, autocommit=True) as conn:
            cursor = conn.execute(query, {"workspace": self.workspace.id, **params})
            return cursor.fetchall() if cursor.description else []

    def worker(self, workers: int = 1, login: str = "speculapro_system", **env: str) -> Supervised:
        return Supervised(self.directory, {"SP_DB_URL": self.url(login), **env}, "worker", workers)

    def transfer(self, payer: str, payee: str, external_id: str, minutes: int, **fields) -> Record:
        other = replace(self.counterparty(payee), customer=payee)
        fields |= {"customer": payer, "direction": "out", "type": "transfer", "counterparty": other}
        return payment(external_id, minutes=minutes, **fields)

    def pay(
        self, path: str, days_ago: float, *, came_days_ago: float | None = None, **fields
    ) -> list[Record]:
        """Each letter pays the next, a minute apart. By default they reached Kafka at once."""
        minutes = (datetime.now(UTC) - START - timedelta(days_ago)) // timedelta(minutes=1)
        delay_ms = 0 if came_days_ago is None else int((days_ago - came_days_ago) * 86_400_000)
        records = [
            self.transfer(payer, payee, f"{payer}{payee}-{days_ago}", minutes + n, **fields)
            for n, (payer, payee) in enumerate(pairwise(path))
        ]
        store(self, *(replace(each, received_ms=each.occurred_ms + delay_ms) for each in records))
        return records

    def last_ran(self, days_ago: float) -> None:
        """As if no worker had run since."""
        self.sql(
            "UPDATE schedules SET covered_until = now() - %(ago)s, due_at = now() - %(ago)s"
            " WHERE workspace_id = %(workspace)s",
            ago=timedelta(days_ago),
        )

    def is_current(self) -> bool:
        return not self.sql("SELECT 1 FROM schedules WHERE workspace_id = %(workspace)s AND due_at <= now()")

    def hits(self, rule: str) -> list[str]:
        return sorted(hit["subject"] for hit in self.rows("hits", "list", "--rule", rule))

    def summary(self, rule: str) -> dict:
        return next(each for each in self.rows("rules", "list") if each["rule"] == rule)
