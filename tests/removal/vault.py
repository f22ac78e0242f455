"""A workspace that a test can age, and read whole."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from msgspec.structs import replace

from speculapro.base.text import File
from speculapro.casework import alert_actions, case_actions, case_closing, filings
from speculapro.removal import retention
from speculapro.workspace.access.requester import SYSTEM, Requester
from tests.roles.worker.bank import Bank
from tests.support.books import START, hit_on, payment
from tests.workspace.party_records import store

YEAR = 366
_TIMES = {
    "hits": ("evaluated_at",),
    "alerts": ("opened_at", "closed_at", "sla_due_at"),
    "cases": ("opened_at", "closed_at", "sla_due_at"),
    "reports": ("filed_at",),
    "decisions": ("decided_at",),
}


class Vault(Bank):
    def __init__(self, redis_url, *arguments, **facts) -> None:
        super().__init__(*arguments, **facts)
        self.redis_url, self.officer = redis_url, self.by()

    def close(self) -> None:
        for table in ("retention_periods", "erasures"):  # or a later test's worker would go on with them
            self.sql(f"DELETE FROM {table} WHERE workspace_id = %(workspace)s")
        super().close()

    def paid(self, external_id, customer, days_ago=0.0, came_days_ago=None, **fields):
        minutes = (datetime.now(UTC) - START - timedelta(days_ago)) // timedelta(minutes=1)
        record = payment(external_id, minutes=minutes, customer=customer, **fields)
        delay_ms = 0 if came_days_ago is None else int((days_ago - came_days_ago) * 86_400_000)
        store(self, record := replace(record, received_ms=record.occurred_ms + delay_ms))
        return record

    def alert(self, record, *, closed=True, **fields):
        self.record(hit := hit_on(record, **fields))
        [(alert,)] = self.sql(
            "SELECT alert_id FROM hits WHERE (id, workspace_id) = (%(id)s, %(workspace)s)", id=hit.id
        )
        if closed:
            self.run(alert_actions.close_alert(self.officer, alert, "false_positive"))
        return alert

    def case(self, record, **fields):
        return self.run(
            case_actions.open_case(self.officer, str(self.alert(record, closed=False, **fields)))
        ).id

    def close_case(self, case):
        self.run(case_closing.close_case(self.officer, case, "true_positive"))

    def report(self, case, *customers, filed=True, cash_day=None, content=b"<report/>"):
        about = {"transactions": 1, "total_minor": 1, "customers": list(customers), "cautions": []}
        prepared = filings.Prepared(
            id=uuid4(), case=case, cash_day=cash_day, file=File("r.xml", content), **about
        )
        self.run(filings.keep(self.officer, prepared))
        if filed:
            self.run(filings.mark_filed(self.officer, prepared.id))
        return prepared.id

    def age(self, days):
        """Moves what rules and people have done so far into the past."""
        for table, columns in (_TIMES | {"feed": ("at",)}).items():
            moved = ", ".join(f"{each} = {each} - %(by)s" for each in columns)
            self.sql(f"UPDATE {table} SET {moved} WHERE workspace_id = %(workspace)s", by=timedelta(days))
        for table in ("counts", "count_changes"):
            self.sql(
                f"UPDATE {table} SET at = at - %(by)s WHERE workspace_id = %(workspace)s AND name ~ 'hits'",
                by=timedelta(days),
            )

    def expire(self, *flags):
        if flags:
            self.cli("workspace", "retention", *flags)
        return self.run(retention.run_pass(Requester(self.system, self.workspace, SYSTEM)))

    def erase(self, customer, reason="they asked"):
        done = self.cli(*self._erasing(customer, reason), "--format", "jsonl", SP_REDIS_URL=self.redis_url)
        return json.loads(done.stdout)

    def cannot_erase(self, customer):
        return self.refused(*self._erasing(customer, "they asked"), SP_REDIS_URL=self.redis_url)

    def _erasing(self, customer, reason):
        return "parties", "erase", "--customer", customer, "--reason", reason, "--yes"

    def column(self, table, name):
        query = f"SELECT {name} AS value FROM {table} t WHERE workspace_id = %(workspace)s"
        values = self.run(Requester(self.system, self.workspace).fetch_all(lambda value: value, query))
        return sorted(values, key=lambda it: it if isinstance(it, int) else str(it))

    def rows_of(self, table):
        return self.column(table, "to_json(t)")

    def dump(self) -> dict[str, list[dict]]:
        """Every row of every table, with files as text."""
        tables = self.sql(
            "SELECT relname FROM pg_class JOIN pg_attribute ON attrelid = oid"
            " WHERE attname = 'workspace_id' AND relkind IN ('r', 'p') AND NOT relispartition"
        )
        return {table: list(map(_readable, self.rows_of(table))) for (table,) in tables}

    def tables_with(self, *texts) -> dict[str, list[str]]:
        dumped = {table: json.dumps(rows, ensure_ascii=False).lower() for table, rows in self.dump().items()}
        found = {table: [each for each in texts if each.lower() in text] for table, text in dumped.items()}
        return {table: each for table, each in found.items() if each}

    def require_counts_to_be_right(self):
        counted = Counter(
            dict(self.sql("SELECT name, sum(amount) FROM counts_of(%(workspace)s) GROUP BY name"))
        )
        alerts, cases = self.rows_of("alerts"), self.rows_of("cases")
        assert counted["hits"] + counted["shadow_hits"] == len(self.rows_of("hits"))
        for noun, rows in (("alerts", alerts), ("cases", cases)):
            still_open = sum(each["status"] == "open" for each in rows)
            states = [
                counted[f"{noun} {it}"] for it in ("opened", "closed", "open", "open since", "open until")
            ]
            assert states == [len(rows), len(rows) - still_open, *[still_open] * 3]
        assert counted["outcomes"] == sum(len(each["rules"]) for each in alerts if each["disposition"])
        assert self.column("alert_rules", "alert_id::text") == sorted(
            it["id"] for it in alerts for _ in it["rules"]
        )


def _readable(row):
    return {
        name: bytes.fromhex(value[2:]).decode(errors="replace") if str(value).startswith("\\x") else value
        for name, value in row.items()
    }
