"""How long each page of the console takes, in a large workspace and in one a tenth of its size.

    python -m loadtest.benchmarks.console

Each size has a private PostgreSQL and one console worker. The two are asked in turn, one request at a time,
about a different customer each time. Times are in milliseconds, until the last byte of the HTML.
"""

import asyncio
import hashlib
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from uuid import UUID

import click
import numpy as np
import psycopg
from psycopg import sql

from speculapro.base.settings import from_mapping
from speculapro.cli.output import note, print_rows
from speculapro.dev.supervised import Supervised
from speculapro.rules.definition import from_document
from speculapro.servers.postgres import start_postgres
from speculapro.servers.process import HOST
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.migrate import migrate
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import registry
from speculapro.workspace.access import sessions, users
from speculapro.workspace.access.permissions import ROLES
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.reference import lists
from speculapro.workspace.rules import deployment

SQL = load_queries(__file__)
MOST_MS, MOST_RATIO = 300, 2
WARM_UP = 8
# The console reads only PostgreSQL, but a supervisor wants the other servers named.
_UNUSED = {"SP_KAFKA_BROKERS": f"{HOST}:1", "SP_REDIS_URL": f"redis://{HOST}:1", "SP_HASH_KEY": "k" * 32}
_RULE = {
    "description": "Several payments that add up",
    "params": {"total": 5000.0, "least": 3},
    "features": {
        "moved": {"entity": "customer", "agg": "sum", "window": "24h"},
        "payments": {"entity": "customer", "agg": "count", "window": "7d"},
    },
    "when": "features.moved >= params.total && features.payments >= params.least",
}


def _id(text: str) -> UUID:
    return UUID(hashlib.md5(text.encode()).hexdigest())


def _surname(customer: int) -> str:
    return _id(str(customer % 5000)).hex[:7].translate(str.maketrans("0123456789", "ghiklmnopr"))


def _biller(_: int) -> str:
    return f"party?kind=counterparty&ref={_id('other0').hex}"


# By name, the address for a customer's number. Those of every eleventh customer have a case.
PAGES: dict[str, Callable[[int], str]] = {
    "overview": lambda n: "overview",
    "alerts": lambda n: "alerts",
    "alerts, mine": lambda n: "alerts?assignee=me",
    "alerts, unassigned": lambda n: "alerts?assignee=none",
    "alerts, overdue": lambda n: "alerts?overdue=1&sort=deadline",
    "alerts, low": lambda n: "alerts?severity=low",
    "alerts, largest": lambda n: "alerts?sort=exposure",
    "alerts, a common rule": lambda n: "alerts?rule=rule_0",
    "alerts, a rare rule": lambda n: "alerts?rule=rule_29",
    "alerts, a silent rule": lambda n: "alerts?rule=rule_30",
    "alerts, by surname": lambda n: f"alerts?search={_surname(n)}",
    "alerts, by first name": lambda n: "alerts?search=kofi",
    "alerts, closed": lambda n: "alerts?status=closed",
    "alerts, closed, a silent rule": lambda n: "alerts?status=closed&rule=rule_30",
    "alerts, true positives": lambda n: "alerts?status=closed&disposition=true_positive",
    "alerts, all": lambda n: "alerts?status=all",
    "alert": lambda n: f"alerts/{_id(f'alert{n}')}",
    "alert, the agent's": lambda n: f"alerts/{_id('alert0')}",
    "cases": lambda n: "cases",
    "cases, a silent rule": lambda n: "cases?rule=rule_30",
    "cases, for an officer": lambda n: "cases?for_officer=1",
    "case": lambda n: f"cases/{_id(f'case{n - n % 11}')}",
    "party": lambda n: f"party?kind=customer&ref=c-{n}",
    "party, the agent": lambda n: "party?kind=customer&ref=c-0",
    "party, the biller": _biller,
    "search, a first name": lambda n: "search?q=kofi",
    "search, a surname": lambda n: f"search?q={_surname(n)}",
    "search, a phone number": lambda n: f"search?q=%2B23324{n:07}",
    "search, a payment": lambda n: f"search?q=p-{n * 9}",
    "hits": lambda n: "hits",
    "hits, of a rule": lambda n: "hits?rule=rule_29",
    "hits, the agent's": lambda n: "hits?subject=c-0",
    "hit": lambda n: f"hits/{_id(f'hit{n * 5 + 1}')}",
    "hit, the agent's": lambda n: f"hits/{_id(f'hit{n * 5}')}",
    "rules": lambda n: "rules",
    "rule": lambda n: "rules/rule_0",
    "editor": lambda n: "editor?rule=rule_0",
    "backtest": lambda n: f"backtests/{_id('backtest')}",
    "list": lambda n: "lists/watched",
    "audit": lambda n: "audit",
    "audit, a person's": lambda n: "audit?actor=analyst3@bank.example",
    "audit, of rules": lambda n: "audit?action=rule",
    **{
        name: lambda n, name=name: name
        for name in [
            "backtests",
            "lists",
            "suppressions",
            "parties",
            "rates",
            "packs",
            "users",
            "keys",
            "policy",
            "account",
        ]
    },
}


class Site:
    """A filled workspace, its console, and a signed-in user who has every role."""

    def __init__(self, folder: Path, records: int, exits: ExitStack) -> None:
        folder.mkdir(mode=0o755)
        self.customers = records // 10
        server = exits.enter_context(start_postgres(folder, durable=False))
        self.env = server.env | _UNUSED
        workspace, self._token = asyncio.run(self._set_up())
        with psycopg.connect(server.superuser_url, autocommit=True) as admin:
            admin.execute(sql.SQL(SQL["fill"]).format(records=records, workspace=workspace))
            admin.execute("VACUUM ANALYZE")
            [sizes] = admin.execute(SQL["sizes"]).fetchall()
        note("{:,} records, {:,} hits and {:,} alerts, of which the largest has {:,} hits".format(*sizes))
        self._port = exits.enter_context(Supervised(folder, self.env, "console")).api_port

    async def _set_up(self) -> tuple[UUID, str]:
        settings, actor = from_mapping(self.env), Actor("benchmark")
        async with await connect(settings.db_admin_url) as conn:
            await migrate(conn)
        async with await connect(settings.db_system_url) as conn:
            workspace = await registry.create(
                conn, actor, registry.define("bank", currency="GHS", country="GH")
            )
            by = Requester(conn, workspace, actor)
            await deployment.apply(
                by, [from_document({"id": f"rule_{n}", **_RULE}) for n in range(31)], "active"
            )
            await lists.add(by, "watched", [f"055{n:07}" for n in range(self.customers)])
            for n in range(8):
                await users.add(by, f"analyst{n}@bank.example", list(ROLES), no_password=True)
            limits = sessions.Limits(3600, 3600)
            return workspace.id, await sessions.sign_in_vouched(conn, "analyst1@bank.example", "1", limits)

    def time_ms(self, address: str) -> float:
        with closing(HTTPConnection(HOST, self._port, timeout=120)) as connection:
            started = time.perf_counter()
            connection.request("GET", f"/w/bank/{address}", headers={"Cookie": f"sp_session={self._token}"})
            response = connection.getresponse()
            response.read()
            if response.status != 200:
                raise click.ClickException(f"{address} was answered with {response.status}")
            return (time.perf_counter() - started) * 1000


def measure(small: Site, large: Site, name: str, requests: int) -> dict[str, object]:
    chance = random.Random(name)
    pairs = [
        [site.time_ms(PAGES[name](chance.randrange(1, site.customers))) for site in (small, large)]
        for _ in range(WARM_UP + requests)
    ]
    (_, median), (tenth, whole) = np.percentile(pairs[WARM_UP:], (50, 95), axis=0)
    figures = {"p50": median, "p95": whole, "p95 at a tenth": tenth, "ratio": whole / tenth}
    is_met = bool(whole < MOST_MS and whole < MOST_RATIO * tenth)
    return {
        "page": name,
        **{label: round(float(value), 1) for label, value in figures.items()},
        "met": is_met,
    }


@click.command(help=__doc__)
@click.option(
    "--records", default=1_000_000, type=click.IntRange(2000), show_default=True, help="And as many hits."
)
@click.option(
    "--requests", default=100, type=click.IntRange(1), show_default=True, help="For each page and size."
)
def main(records: int, requests: int) -> None:
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        small, large = (Site(folder / str(size), size, exits) for size in (records // 10, records))
        rows = [measure(small, large, name, requests) for name in PAGES]
    print_rows(rows, list(rows[0]), "table")
    if missed := [str(row["page"]) for row in rows if not row["met"]]:
        raise click.ClickException(
            f"over {MOST_MS} ms, or {MOST_RATIO} times a tenth's time: {'; '.join(missed)}"
        )


if __name__ == "__main__":
    main()
