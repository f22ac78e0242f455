"""The latency of POST /v1/decisions at a fixed rate.

    python -m loadtest.benchmarks.decisions

The standard workload with its history, and all of its 30 rules made real-time. One worker of
each role runs, on private servers with Apache Kafka, fsync and AOF. The loop is open: latency counts from
when a request should have been sent. CPU is in microseconds a decision.

With --screen DATA, one more rule screens the counterparty against the list of loadtest.benchmarks.screening.
In half of the seconds each counterparty has a name that is new, and in the others none. So both rows share
the machine's good and bad moments.
"""

import asyncio
import random
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
import msgspec
import numpy as np
import uvloop
from redis import Redis

from loadtest import history
from loadtest.benchmarks.screening import long_list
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
from speculapro.rules.files import load_draft, load_rules
from speculapro.services.postgres.connect import connect
from speculapro.workspace.access import keys
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.screening.files import read_names
from speculapro.workspace.screening.publishers import Published
from speculapro.workspace.screening.watchlists import replace_list

WARM_UP_S = 25  # a new broker spends its first seconds compiling itself
# It never hits. One asked name in nine is like the list's made-up ones, and alerts are not what is measured.
SCREENING_RULE = """
id: screening
when: screen(counterparty.name, "long") > 1.0
"""


async def create_key(tenants: Tenants) -> str:
    async with await connect(tenants.settings.db_url) as conn:
        return (await keys.create(Requester(conn, tenants.workspaces[0], Actor(reason="benchmark")))).key


async def add_list(tenants: Tenants, data: Path) -> None:
    async with await connect(tenants.settings.db_url) as conn:
        by = Requester(conn, tenants.workspaces[0], Actor(reason="benchmark"))
        await replace_list(by, "long", Published(long_list(data, 50_000)))


def with_names(payloads: list[bytes], data: Path, rate: int) -> list[bytes]:
    names = [each.name for each in read_names(data / "names/unlisted.csv")]  # the list has the first ones
    records = [msgspec.json.decode(each) for each in payloads]
    for number, record in enumerate(records):
        name = names[-1 - number % len(names)] if is_screened(number, rate) else ""
        record.setdefault("counterparty", {"identifier": "outside"})["name"] = name
    return list(map(msgspec.json.encode, records))


def is_screened(number: int, rate: int) -> bool:
    """By lot, since the servers have rhythms of their own."""
    return random.Random(number // rate).random() < 0.5


def prepare(servers: Servers, workload: Workload, screens: bool) -> Tenants:
    written = [rule.written for rule in load_rules([STANDARD_RULES])]
    written += [load_draft(SCREENING_RULE).written] * screens
    rules = [build(msgspec.structs.replace(rule, realtime=True)) for rule in written]
    tenants = Tenants(servers.settings, 1, rules, None)
    asyncio.run(tenants.create(workload.table(0, workload.history)))
    with Redis.from_url(servers.settings.redis.url, socket_timeout=600) as redis:
        history.restore_or_load(workload, tenants, redis, reload=False)
    return tenants


def measure(
    servers: Servers, logs: Path, workload: Workload, rate: int, seconds: int, data: Path | None, alone: bool
) -> list[dict[str, object]]:
    tenants, warm_up, count = prepare(servers, workload, bool(data)), WARM_UP_S * rate, seconds * rate
    table = workload.table(workload.history, workload.history + 2 * (warm_up + count))
    payloads = list(table_payloads(table.take(~table.is_event), tenants.names, workload.history))
    if data:
        asyncio.run(add_list(tenants, data))
        payloads = with_names(payloads, data, rate)
    key = asyncio.run(create_key(tenants))
    with ExitStack() as exits:
        roles = {
            r: exits.enter_context(Supervised(logs, servers.env, r))
            for r in ("stream", "persist") * (not alone) + ("api",)
        }
        url = roles["api"].api_url
        uvloop.run(decide_all(url, key, payloads[:warm_up], rate))
        meter = CpuMeter({name: [role.pid] for name, role in roles.items()} | servers.pids)
        answers = uvloop.run(decide_all(url, key, payloads[warm_up : warm_up + count], rate))
        cpu_us = meter.microseconds_each(count)
    if not data:
        return [{"a second": rate, **figures(answers), **{name: round(it) for name, it in cpu_us.items()}}]
    return [
        {
            "screened": way,
            **figures([it for n, it in enumerate(answers, warm_up) if is_screened(n, rate) == way]),
        }
        for way in (False, True)
    ]


def figures(answers: list[tuple[float, bool]]) -> dict[str, object]:
    latencies_ms = percentiles_ms(np.array([latency for latency, _ in answers]))
    return {
        "decisions": len(answers),
        "failed or degraded": sum(not decided for _, decided in answers),
        **{f"{level} ms": value for level, value in latencies_ms.items()},
    }


@click.command(help=__doc__)
@click.option("--rate", default=200, show_default=True, help="Decisions a second.")
@click.option("--seconds", default=15, show_default=True)
@click.option("--customers", default=1000, show_default=True, help="10000 shares the load test's history.")
@click.option("--history-days", default=180, show_default=True, help="90, with 100000, shares `sparse`'s.")
@click.option("--screen", type=click.Path(exists=True, file_okay=False, path_type=Path), metavar="DATA")
@click.option("--alone", is_flag=True, help="Without the stream and the persister, as if they ran elsewhere.")
def main(
    rate: int, seconds: int, customers: int, history_days: int, screen: Path | None, alone: bool
) -> None:
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        # Or the stream would take the workload's old dates for a replay, and keep asking Kafka for its ends.
        servers = exits.enter_context(ServerSource(folder, None, exits).open({"SP_STREAM_SETTLE": "0s"}))
        rows = measure(
            servers,
            folder,
            Workload(customers=customers, history_days=history_days),
            rate,
            seconds,
            screen,
            alone,
        )
    print_rows(rows, list(rows[0]), "table")


if __name__ == "__main__":
    main()
