"""Real bank transactions through `ingest`, Kafka and two workers, against a recount written here."""

import csv
import os
import signal
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.pipeline import create_workspace, listing
from tests.support.stack import eventually
from tests.support.tripwire import Tripwire

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

MAPPING = Path(__file__).parents[3] / "config" / "mappings" / "berka.yaml"
RULES = """
id: berka.everything
scope: account
action: tag
features:
  count_30d: {entity: account, agg: count, window: 30d}
  in_7d: {entity: account, agg: sum, direction: in, window: 7d}
  max_out_90d: {entity: account, agg: max, direction: out, window: 90d}
  parties_180d: {entity: account, agg: distinct_counterparties, window: 180d}
when: features.count_30d + features.parties_180d >= 0 && features.in_7d + features.max_out_90d >= 0.0
---
id: berka.count
scope: account
features: {count_30d: {entity: account, agg: count, window: 30d}}
when: features.count_30d >= 12
---
id: berka.sum
scope: account
features: {in_7d: {entity: account, agg: sum, direction: in, window: 7d}}
when: features.in_7d > 70000.0
---
id: berka.max
scope: account
features: {max_out_90d: {entity: account, agg: max, direction: out, window: 90d}}
when: features.max_out_90d > 65000.0
---
id: berka.distinct
scope: account
features: {parties_180d: {entity: account, agg: distinct_counterparties, window: 180d}}
when: features.parties_180d >= 5
"""
ALERTING = {
    "berka.count": ("count_30d", lambda value: value >= 12),
    "berka.sum": ("in_7d", lambda value: value > 70000),
    "berka.max": ("max_out_90d", lambda value: value > 65000),
    "berka.distinct": ("parties_180d", lambda value: value >= 5),
}


def recount(path: Path) -> tuple[dict, dict]:
    """The hits by transaction and rule, and each account's hit count and exposure."""
    history, hits, alerts = defaultdict(list), {}, {}
    with path.open(newline="") as file:
        for row in csv.DictReader(file, delimiter=";"):
            day = date.fromisoformat("19" + row["date"]).toordinal()
            account, amount = row["account_id"], Decimal(row["amount"])
            party = (row["bank"], row["account"]) if row["account"] else None
            history[account].append((day, row["type"] == "PRIJEM", amount, party))
            values = features(history[account], day)
            hits[row["trans_id"], "berka.everything"] = (account, values)
            raised = {rule: name for rule, (name, holds) in ALERTING.items() if holds(values[name])}
            for rule, name in raised.items():
                hits[row["trans_id"], rule] = (account, {name: values[name]})
            if raised:
                count, exposure = alerts.get(account, (0, 0))
                alerts[account] = (count + len(raised), exposure + amount)
    return hits, alerts


def features(history: list, today: int) -> dict:
    def last(days):
        return [entry for entry in history if entry[0] > today - days]

    return {
        "count_30d": len(last(30)),
        "in_7d": float(sum(amount for _, incoming, amount, _ in last(7) if incoming)),
        "max_out_90d": float(max((amount for _, incoming, amount, _ in last(90) if not incoming), default=0)),
        "parties_180d": len({party for *_, party in last(180) if party}),
    }


@pytest.mark.parametrize("kills", [False, True], ids=["undisturbed", "kill -9"])
def test_every_hit_and_value_equals_the_recount(stack, test_data, tmp_path, kills):
    source = test_data / "berka" / "trans.asc"
    name, wire = create_workspace(stack, RULES, "CZK"), Tripwire(tmp_path)
    if kills:
        wire.arm("after-tallies")
    with stack.supervisor(workers=2, **wire.env) as supervisor, ThreadPoolExecutor() as background:
        ingest = background.submit(stack.run, "ingest", source, "-w", name, "--mapping", MAPPING)
        if kills:
            first = wire.victim()
            eventually(lambda: supervisor.total("speculapro_records_total") > 10_000, 300)
            os.kill(next(pid for pid in supervisor.worker_pids() if pid != first), signal.SIGKILL)
        ingest.result()
        stack.run("status", "--wait", 280)
        assert supervisor.total("speculapro_worker_restarts_total") == (2 if kills else 0)

    expected_hits, expected_alerts = recount(source)
    assert sum(rule == "berka.everything" for _, rule in expected_hits) == 49_102
    assert {rule for _, rule in expected_hits} == {"berka.everything", *ALERTING}
    hits = listing(stack, "hits", "list", "-w", name)
    found = {(hit["external_id"], hit["rule"]): (hit["subject"], hit["features"]) for hit in hits}
    assert len(hits) == len(expected_hits)
    assert [(key, found.get(key), hit) for key, hit in expected_hits.items() if found.get(key) != hit][
        :5
    ] == []
    alerts = listing(stack, "alerts", "list", "-w", name)
    assert len(alerts) == len(expected_alerts)
    assert {a["subject"]: (a["hit_count"], Decimal(a["exposure"])) for a in alerts} == expected_alerts
