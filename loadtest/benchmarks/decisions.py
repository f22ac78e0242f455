"""The latency of POST /v1/decisions at a fixed rate.

    python -m loadtest.benchmarks.decisions

The standard workload with 180 days of history, and all of its 30 rules made real-time. One worker of
each role runs, on private servers with Apache Kafka, fsync and AOF. The loop is open: latency counts from
when a request should have been sent. CPU is in microseconds a decision.
"""

import asyncio
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
import msgspec
import numpy as np
import uvloop
from redis import Redis

from loadtest import history
from loadtest.callers import decide_all
from loadtest.commits import percentiles_ms
from loadtest.messages import table_payloads
from loadtest.scenarios import STANDARD_RULES
from loadtest.servers import Servers, ServerSource
from loadtest.tenants import Tenants
from loadtest.usage import CpuMeter
from loadtest.workload import Workload
from speculapro.cli.output import print_rows
from speculapro.dev.supervised import Supervised
from speculapro.rules.definition import build
from speculapro.rules.files import load_rules
from speculapro.services.postgres.connect import connect
from speculapro.workspace.access import keys
from speculapro.workspace.access.requester import Actor, Requester

WARM_UP_S = 25  # a new broker spends its first seconds compiling itself


async def create_key(tenants: Tenants) -> str:
    async with await connect(tenants.settings.db_url) as conn:
        return (await keys.create(Requester(conn, tenants.workspaces[0], Actor(reason="benchmark")))).key


def prepare(servers: Servers, workload: Workload) -> Tenants:
    written = [rule.written for rule in load_rules([STANDARD_RULES])]
    rules = [build(msgspec.structs.replace(rule, realtime=True)) for rule in written]
    tenants = Tenants(servers.settings, 1, rules, None)
    asyncio.run(tenants.create(workload.table(0, workload.history)))
    with Redis.from_url(servers.settings.redis.url, socket_timeout=600) as redis:
        history.restore_or_load(workload, tenants, redis, reload=False)
    return tenants


def measure(servers: Servers, logs: Path, workload: Workload, rate: int, seconds: int) -> dict[str, object]:
    tenants, warm_up, count = prepare(servers, workload), WARM_UP_S * rate, seconds * rate
    table = workload.table(workload.history, workload.history + 2 * (warm_up + count))
    payloads = list(table_payloads(table.take(~table.is_event), tenants.names, workload.history))
    key = asyncio.run(create_key(tenants))
    with ExitStack() as exits:
        roles = {
            r: exits.enter_context(Supervised(logs, servers.env, r)) for r in ("stream", "persist", "api")
        }
        url = roles["api"].api_url
        uvloop.run(decide_all(url, key, payloads[:warm_up], rate))
        meter = CpuMeter({name: [role.pid] for name, role in roles.items()} | servers.pids)
        answers = uvloop.run(decide_all(url, key, payloads[warm_up : warm_up + count], rate))
        cpu_us = meter.microseconds_each(count)
    latencies_ms = percentiles_ms(np.array([latency for latency, _ in answers]))
    return {
        "a second": rate,
        "decisions": count,
        "failed or degraded": sum(not decided for _, decided in answers),
        **{f"{level} ms": value for level, value in latencies_ms.items()},
        **{name: round(used) for name, used in cpu_us.items()},
    }


@click.command(help=__doc__)
@click.option("--rate", default=200, show_default=True, help="Decisions a second.")
@click.option("--seconds", default=15, show_default=True)
@click.option("--customers", default=1000, show_default=True, help="10000 shares the load test's history.")
def main(rate: int, seconds: int, customers: int) -> None:
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        servers = exits.enter_context(ServerSource(folder, None, exits).open({}))
        row = measure(servers, folder, Workload(customers=customers), rate, seconds)
    print_rows([row], list(row), "table")


if __name__ == "__main__":
    main()
