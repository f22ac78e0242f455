"""One workspace's trouble does not stop another's hits."""

import psycopg
import pytest

from tests.support.pipeline import command, create_workspace, drain, invoke, listing, payment, send, sql
from tests.support.stack import eventually

pytestmark = [pytest.mark.slow, pytest.mark.kafka]

PLAIN = """
id: test.plain
features: {seen: {entity: customer, agg: count, window: 30d}}
when: features.seen > 0
"""
LOOPING = """
---
id: test.loop{0}
features: {{total: {{entity: customer, agg: sum, window: 7d}}}}
when: lists.names.filter(n, counterparty.name.contains(n)).size() > 0 && features.total > 0.0
"""


def hit_ids(stack, name, *options):
    return sorted(hit["external_id"] for hit in listing(stack, "hits", "list", "-w", name, *options))


def test_rules_that_loop_over_a_long_list_are_deferred_and_miss_nothing(stack):
    slow = create_workspace(stack, PLAIN + "".join(map(LOOPING.format, range(10))))
    quick, names = create_workspace(stack, PLAIN), stack.directory / "names.txt"
    names.write_text("".join(f"name {n:04}\n" for n in range(3000)))
    command(stack, "lists", "add", "names", "--file", names, "-w", slow)
    named = {n: {"name": f"name {n:04}" if n % 50 == 49 else "nobody"} for n in range(2000)}
    with stack.supervisor(SP_WORKER_TIMEOUT="10s") as stream:
        send(stack, [payment(slow, f"t-{n}", f"c-{n % 50}", counterparty=named[n]) for n in named])
        eventually(lambda: len(hit_ids(stack, slow, "--rule", "test.plain")) == len(named))
        send(stack, [payment(quick, "t-0")])
        eventually(lambda: hit_ids(stack, quick))
        assert "transactions wait for rules with loops" in invoke(stack, "status").stderr
        eventually(lambda: stream.total("speculapro_deferred_age_seconds", workspace=slow))
        drain(stack, timeout_s=400)
        assert stream.total("speculapro_worker_restarts_total") == 0
    for number in range(10):
        found = listing(stack, "hits", "list", "-w", slow, "--rule", f"test.loop{number}")
        assert {hit["external_id"]: hit["features"]["total"] for hit in found} == {
            f"t-{49 + 50 * k}": 10.0 * (k + 1) for k in range(40)
        }


def test_a_where_that_is_too_slow_for_a_whole_batch_gets_smaller_ones(stack):
    features = "".join(
        f"  f{n}: {{entity: customer, agg: count, window: 1d,"
        f" where: 'params.names.filter(n, txn.type.contains(n)).size() < {n + 1}'}}\n"
        for n in range(8)
    )
    names = [f"n{n}" for n in range(2000)]
    name = create_workspace(
        stack, f"id: test.where\nparams: {{names: {names}}}\nfeatures:\n{features}when: features.f0 > 0\n"
    )
    send(stack, [payment(name, f"t-{n}") for n in range(400)])
    with stack.supervisor(SP_WORKER_TIMEOUT="5s"):
        drain(stack, timeout_s=400)
    found = listing(stack, "hits", "list", "-w", name)
    assert sorted(hit["features"]["f0"] for hit in found) == list(range(1, 401))


def test_a_locked_alert_delays_only_its_own_hits(stack):
    locked, other = create_workspace(stack, PLAIN), create_workspace(stack, PLAIN)
    with stack.supervisor() as stream:
        send(stack, [payment(locked, "first")])
        drain(stack)
        [alert] = listing(stack, "alerts", "list", "-w", locked)
        with psycopg.connect(stack.all_rows_url) as holder:
            holder.execute("SELECT FROM alerts WHERE id = %s FOR UPDATE", [alert["id"]])
            free = [payment(name, f"free-{n}", f"d-{n}") for name in (locked, other) for n in range(20)]
            send(stack, [payment(locked, "held"), *free])
            eventually(lambda: len(hit_ids(stack, other)) == 20 and len(hit_ids(stack, locked)) == 21)
            assert "held" not in hit_ids(stack, locked)
            status = invoke(stack, "status")
            assert "1 hits wait to be recorded" in status.stderr
            assert "no stream worker is running" not in status.stderr
            eventually(lambda: "has their alerts locked" in invoke(stack, "doctor").stdout)
            assert stream.total("speculapro_deferred_age_seconds", workspace=locked) > 0
        drain(stack)
        assert stream.total("speculapro_batch_retries_total") == 0
    assert hit_ids(stack, locked, "--alert", alert["id"]) == ["first", "held"]
    assert sql(stack, "SELECT hit_count FROM alerts WHERE id = %s", alert["id"]) == [(2,)]
