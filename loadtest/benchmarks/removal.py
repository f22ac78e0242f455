"""How long an erasure and a pass of retention take.

    python -m loadtest.benchmarks.removal

The workspace is the console benchmark's, two years old. Its open alerts and cases keep a part of everything.
"""

import asyncio
import resource
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path

import click
from psycopg import sql

from loadtest.benchmarks.console import SQL
from speculapro.base.settings import Settings, from_mapping
from speculapro.cli.output import print_rows
from speculapro.removal import erasing, erasures, expiry, periods, retention
from speculapro.servers.postgres import start_postgres
from speculapro.servers.redis import start_redis
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.migrate import migrate
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Actor, Requester

_IDS = """
INSERT INTO record_ids (workspace_id, content, received_ms, external_id, direction)
SELECT workspace_id, 0, extract(epoch FROM received_at) * 1000, external_id, direction FROM records
"""
_ERASED = "c-1"
_ACTOR = Actor("benchmark", "to measure it")


async def _fill(settings: Settings, superuser_url: str, records: int) -> None:
    async with await connect(settings.db_admin_url) as owner:
        await migrate(owner)
    async with await connect(superuser_url) as admin:
        workspace = await registry.create(
            admin, _ACTOR, registry.define("bank", currency="GHS", country="GH")
        )
        fill = SQL["fill"].replace("now()", "(now() - interval '2 years')")
        await admin.execute(sql.SQL(fill).format(records=records, workspace=workspace.id))
        await admin.execute(_IDS)
        await admin.execute("VACUUM ANALYZE")


async def _measure(settings: Settings, archive: Path) -> list[dict[str, object]]:
    async with await connect(settings.db_url) as app, await connect(settings.db_system_url) as conn:
        workspace = await registry.find(app, "bank")
        by, system = Requester(app, workspace, _ACTOR), Requester(conn, workspace)

        async def erase() -> int:
            done = await erasing.carry_out(
                system, settings.redis, (await erasures.ask_for_erasure(by, _ERASED)).id
            )
            if done.status != "done":
                raise click.ClickException(str(done.error))
            return sum(done.removed.values()) + sum(done.changed.values())

        async def dry_run() -> int:
            return sum(each.would_go for each in (await expiry.dry_run(by, "1y", "1y", "1y")).kinds)

        async def run_pass() -> int:
            await periods.set_retention(by, "1y", "1y", "1y", str(archive))
            return (await retention.run_pass(system)).total()

        jobs = {"erasure": erase, "dry run": dry_run, "first pass": run_pass, "next pass": run_pass}
        return [await _timed(name, job) for name, job in jobs.items()]


async def _timed(name: str, job: Callable[[], Awaitable[int]]) -> dict[str, object]:
    started = time.perf_counter()
    rows = await job()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return {"job": name, "rows": rows, "seconds": round(time.perf_counter() - started, 1), "peak_mb": peak_mb}


@click.command(help=__doc__)
@click.option("--records", default=1_000_000, show_default=True)
def main(records: int) -> None:
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        postgres = exits.enter_context(start_postgres(folder))
        settings = from_mapping(postgres.env | exits.enter_context(start_redis(folder)).env)
        asyncio.run(_fill(settings, postgres.superuser_url, records))
        found = asyncio.run(_measure(settings, folder / "archive"))
    print_rows(found, list(found[0]), "table")


if __name__ == "__main__":
    main()
