"""A fresh workspace in a migrated database, with commands and batches pointed at it."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5

import pytest
from psycopg.conninfo import make_conninfo

from speculapro.base.errors import UserError
from speculapro.casework.record import record_hits
from speculapro.engine.evaluator import Evaluator
from speculapro.engine.setup import SetupCache
from speculapro.features.readings import Reading, Signals
from speculapro.records.fingerprint import fingerprint
from speculapro.records.hit import Hit
from speculapro.records.model import Counterparty, Record
from speculapro.services.postgres.connect import connect
from speculapro.services.postgres.migrate import migrate
from speculapro.workspace import registry
from speculapro.workspace.access.requester import Actor, Requester
from speculapro.workspace.parties.lookup import PartyCache, look_up
from speculapro.workspace.rules.activity import record_activity
from tests.support.commands import run_command
from tests.support.database import all_rows, as_dba
from tests.support.stack import fresh_name

START = datetime(2026, 3, 3, 14, 0, tzinfo=UTC)
ANALYST = Actor("ama", "looked into it")


def empty_database(postgres_url: str, options: str = "", owner: str = "speculapro_owner") -> str:
    """Its owner's URL."""
    name = fresh_name()
    as_dba(postgres_url, f"CREATE DATABASE {name} OWNER {owner} {options}")
    return make_conninfo(postgres_url, dbname=name, user=owner)


@cache
def migrated_database(postgres_url: str) -> str:
    """Its owner's URL. With the logins alice and bob, who are members of the application role."""

    async def prepare(url: str) -> str:
        async with await connect(url) as conn:
            await migrate(conn)
        return url

    for person in ("alice", "bob"):
        as_dba(postgres_url, f"CREATE ROLE {person} LOGIN IN ROLE speculapro_app")
    return asyncio.run(prepare(empty_database(postgres_url)))


def payment(external_id="t-1", amount_minor=100_00, *, minutes=0, customer="c-1", **fields) -> Record:
    at = START + timedelta(minutes=minutes)
    ms = int(at.timestamp() * 1000)
    return Record(
        external_id=external_id,
        amount_minor=amount_minor,
        customer=customer,
        occurred_at=at,
        occurred_ms=ms,
        received_ms=ms,
        **{"direction": "in", "type": "cash_in", "currency": "GHS"} | fields,
    )


def hit_on(record: Record, rule="r", severity="medium", **fields) -> Hit:
    defaults = {"action": "alert", "shadow": False, "subject_type": "customer", "subject": record.customer}
    about = {"records": [record], "occurred_at": record.occurred_at, "subject_name": record.customer}
    return Hit(
        id=uuid5(NAMESPACE_OID, f"{record.external_id} {record.direction} {rule}"),
        rule=rule,
        version=1,
        severity=severity,
        score=0,
        **defaults | about | {"features": {}, "inputs": {}} | fields,
    )


class Book:
    """`admin_url` reads and writes every row. The product's own owner is `url("speculapro_owner")`."""

    def __init__(self, url: str, directory: Path, runner: asyncio.Runner, **facts) -> None:
        self.admin_url, self.directory, self.run = all_rows(url), directory, runner.run
        self._connections = []
        self.system = self.connect("speculapro_system")
        self.workspace = self.run(
            registry.create(
                self.system, Actor("setup"), registry.define(fresh_name(), **{"currency": "GHS"} | facts)
            )
        )
        self.parties = PartyCache()
        self.setups = SetupCache()

    def url(self, login: str) -> str:
        return make_conninfo(self.admin_url, user=login)

    def connect(self, login: str):
        self._connections.append(self.run(connect(self.url(login))))
        return self._connections[-1]

    def by(self, login="speculapro_app", actor=ANALYST) -> Requester:
        return Requester(self.connect(login), self.workspace, actor)

    def close(self) -> None:
        for conn in self._connections:
            self.run(conn.close())

    def invoke(self, *args, login="speculapro_app", scoped=True, **settings):
        env = {"SP_DB_URL": self.url(login), "SP_DB_SYSTEM_URL": self.url("speculapro_system")}
        words = [*map(str, args), *(["-w", self.workspace.name] if scoped else [])]
        return run_command(*words, env=env | settings)

    def cli(self, *args, **options):
        result = self.invoke(*args, **options)
        assert result.exit_code == 0, f"{result.output}{result.exception!r}"
        return result

    def refused(self, *args, **options) -> str:
        """The message of a command that must fail without a traceback."""
        result = self.invoke(*args, **options)
        assert result.exit_code != 0, result.output
        if isinstance(result.exception, SystemExit):
            return result.stderr
        assert isinstance(result.exception, UserError), repr(result.exception)
        return str(result.exception)

    def rows(self, *args, **options) -> list[dict]:
        lines = self.cli(*args, "--format", "jsonl", **options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def file(self, name: str, text: str) -> Path:
        (self.directory / name).write_text(text)
        return self.directory / name

    def deploy(self, text: str, flag: str = "--deploy"):
        return self.cli("rules", "apply", self.file("rules.yaml", text), flag)

    def setup(self):
        self.setups.forget(self.workspace.name)
        return self.run(self.setups.get(self.system, self.workspace.name))

    def counterparty(self, identifier: str, provider: str = "", name: str = "") -> Counterparty:
        return Counterparty(
            fingerprint(self.workspace, identifier, provider, name), identifier, provider, name
        )

    def look_up(self, *records: Record, **options):
        return self.run(look_up(self.system, self.workspace, records, self.parties, **options))

    async def commit(self, conn, hits, errors=()):
        async with conn.transaction():
            recorded = await record_hits(conn, self.workspace, hits)
            await record_activity(conn, self.workspace, errors)
        return recorded

    def record(self, *hits: Hit):
        return self.run(self.commit(self.system, hits))

    def evaluate(self, *records: Record, value: float = 0):
        """A batch through the deployed rules, with `value` for every feature."""
        evaluator = Evaluator(self.setup())
        readings = [Reading([value] * len(evaluator.plan.features), Signals()) for _ in records]
        outcome = evaluator.evaluate(records, readings, self.look_up(*records))
        return self.run(self.commit(self.system, outcome.hits, outcome.errors))

    async def until_blocked(self, conn) -> None:
        """Return once that connection waits for a lock."""
        async with asyncio.timeout(60):
            query = "SELECT cardinality(pg_blocking_pids(%s)) > 0"
            while await (await self.system.execute(query, [conn.info.backend_pid])).fetchone() != (True,):
                await asyncio.sleep(0.01)


@pytest.fixture
def new_book(postgres_url, tmp_path) -> Iterator:
    url, books = migrated_database(postgres_url), []
    with asyncio.Runner() as runner:

        def create(**facts) -> Book:
            books.append(Book(url, tmp_path, runner, **facts))
            return books[-1]

        yield create
        for each in books:
            each.close()


@pytest.fixture
def book(new_book) -> Book:
    return new_book(country="GH")


@pytest.fixture
def lone_book(postgres_url, tmp_path) -> Iterator[Book]:
    """In a database of its own, for counting the rows read: other tests use the same references."""
    url = empty_database(postgres_url)

    async def prepare() -> None:
        async with await connect(url) as conn:
            await migrate(conn)

    with asyncio.Runner() as runner:
        runner.run(prepare())
        with closing(Book(url, tmp_path, runner, country="GH")) as alone:
            yield alone
