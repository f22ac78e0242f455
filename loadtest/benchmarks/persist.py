"""What the persister costs, and how fast one worker drains a backlog of the standard workload.

    python -m loadtest.benchmarks.persist

Private servers, with Apache Kafka and fsync. CPU is in microseconds a record.
"""

import asyncio
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click
import psycopg

from loadtest.commits import CommitWatch
from loadtest.servers import Servers, ServerSource
from loadtest.tenants import Tenants
from loadtest.traffic import Traffic
from loadtest.usage import CpuMeter
from loadtest.workload import Workload
from speculapro.cli.output import print_rows
from speculapro.dev.supervised import Supervised
from speculapro.services.kafka.admin import Admin

WARM_UP = 10_000
_STORED = """
SELECT count(*), pg_total_relation_size('record_ids')
    + (SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('records'))
FROM records"""


def measure(servers: Servers, logs: Path, records: int) -> dict[str, object]:
    settings, workload, total = servers.settings, Workload(history_days=0), WARM_UP + records
    table, tenants = workload.table(0, total), Tenants(settings, 1, [], None)
    asyncio.run(tenants.create(table.take(slice(1))))
    topic = Admin(settings).topic(settings.topic)
    traffic = Traffic(settings, topic, workload, table, tenants.names)
    with (
        Supervised(logs, servers.env, "persist") as persister,
        psycopg.connect(settings.db_system_url, autocommit=True) as conn,
        CommitWatch(settings.db_system_url, topic, "persist") as watch,
    ):
        traffic.send(0, WARM_UP)
        watch.wait_for(*traffic.places(0, WARM_UP), persister.require_running)
        with traffic.backlog(WARM_UP, total):
            meter, started = CpuMeter({"worker": [persister.pid], **servers.pids}), time.monotonic()
        watch.wait_for(*traffic.places(WARM_UP, total), persister.require_running)
        seconds, cpu_us = time.monotonic() - started, meter.microseconds_each(records)
        [(stored, size)] = conn.execute(_STORED).fetchall()
    if stored != total:
        raise click.ClickException(f"{stored:,} of {total:,} records were stored")
    shown = {name: cpu_us[name] for name in ("worker", "postgres", "kafka", "total", "other")}
    return {"records": records, "a second": round(records / seconds), **shown, "bytes": round(size / total)}


@click.command(help=__doc__)
@click.option("--records", default=200_000, show_default=True)
def main(records: int) -> None:
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        row = measure(exits.enter_context(ServerSource(folder, None, exits).open({})), folder, records)
    print_rows([row], list(row), "table")


if __name__ == "__main__":
    main()
