"""A console process on the books' database, workspaces with a user for each role, and HTTP clients."""

import asyncio
import json
import re
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection, HTTPMessage
from http.cookies import SimpleCookie
from typing import NamedTuple
from urllib.parse import quote, urlencode
from uuid import uuid4

import psycopg
import pytest
from argon2 import PasswordHasher
from psycopg.conninfo import make_conninfo

from speculapro.backtest.findings import as_found, party_name
from speculapro.backtest.results import ResultLine, Summary
from speculapro.base.text import json_line
from speculapro.casework import alerts, case_actions
from speculapro.dev.supervised import Supervised
from speculapro.servers.process import HOST, free_port
from speculapro.workspace.access import keys, users
from speculapro.workspace.access.requester import Actor
from speculapro.workspace.parties.book import PartyBook
from speculapro.workspace.rules import drafts
from tests.support.books import Book, hit_on, migrated_database, payment
from tests.support.stack import fresh_name

ROLES = ("auditor", "analyst", "officer", "rule_author", "admin")
PASSWORD = "a long enough password"
# A hash carries its own cost, so signing in with this one takes no time.
_CHEAP_HASH = PasswordHasher(time_cost=1, memory_cost=8, parallelism=1).hash(PASSWORD)
_NOTHING_FOUND = Summary(transactions=0, payments=0, lines=[], total=ResultLine("all that alert", 0, 0, 0))


def start_console(directory, admin_url: str, login="speculapro_app", port=0, **env: str) -> Supervised:
    return Supervised(directory, settings_for(admin_url, login) | env, "console", port=port)


def settings_for(admin_url: str, login="speculapro_app") -> dict[str, str]:
    """Nothing listens where Kafka and Redis are said to be."""
    return {
        "SP_DB_URL": make_conninfo(admin_url, user=login),
        "SP_DB_SYSTEM_URL": make_conninfo(admin_url, user="speculapro_system"),
        "SP_WEBHOOK_ALLOW": "127.0.0.1",
        "SP_HASH_KEY": "0123456789abcdef" * 4,
        "SP_KAFKA_BROKERS": f"{HOST}:{free_port()}",
        "SP_REDIS_URL": f"redis://{HOST}:{free_port()}",
    }


def escaped(value: object) -> str:
    return quote(str(value), safe="", errors="surrogatepass")


class Upload(NamedTuple):
    name: str
    content: bytes


class Answer(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def csrf(self) -> str:
        return re.search(r'name="csrf" value="(\w+)"', self.text)[1]

    def __repr__(self) -> str:
        banner = re.search(rb'role="alert".{0,300}|<h1>.{0,300}', self.body, re.DOTALL)
        return f"{self.status} {banner[0] if banner else self.body[:300]!r}"


class Client:
    """With a key it is a program. Without one it is a browser, which keeps cookies."""

    def __init__(self, console: Supervised, key: str = "") -> None:
        self.console, self.key = console, key
        self.cookies: dict[str, str] = {}
        self.csrf = ""

    def request(self, method: str, path: str, body=None, headers=None) -> Answer:
        usual = {"Cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items())}
        if self.key:
            usual["Authorization"] = f"Bearer {self.key}"
        with closing(HTTPConnection(HOST, self.console.api_port, timeout=60)) as connection:
            connection.request(method, path, body, usual | (headers or {}))
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        for line in answer.headers.get_all("Set-Cookie", []):
            self.cookies |= {name: cookie.value for name, cookie in SimpleCookie(line).items()}
        return answer

    def get(self, path: str, /, **query) -> Answer:
        return self.request("GET", f"{path}?{urlencode(query, errors='surrogatepass')}".removesuffix("?"))

    def post(self, path: str, /, headers=None, **body) -> Answer:
        return self.request("POST", path, json.dumps(body), headers)

    def submit(self, path: str, /, headers=None, **fields) -> Answer:
        """A form, by default with the token of this session."""
        fields = {"csrf": self.csrf} | fields
        if any(isinstance(value, Upload) for value in fields.values()):
            kind, body = "multipart/form-data; boundary=CUT", _multipart(fields)
        else:
            kind, body = "application/x-www-form-urlencoded", urlencode(fields, True, errors="surrogatepass")
        return self.request("POST", path, body, {"Content-Type": kind} | (headers or {}))

    def sign_in(self, email: str, password: str = PASSWORD, /, **fields) -> Answer:
        fields = {"csrf": self.get("/sign-in").csrf, "email": email, "password": password} | fields
        return self.submit("/sign-in", **fields)


def _multipart(fields: dict) -> bytes:
    body = b""
    for name, value in fields.items():
        file = f'; filename="{escaped(value.name)}"' if isinstance(value, Upload) else ""
        content = value.content if file else str(value).encode(errors="surrogatepass")
        body += f'--CUT\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'.encode()
        body += content + b"\r\n"
    return body + b"--CUT--\r\n"


class Office(Book):
    """Its people are called by their role, and `everything` has every role."""

    def __init__(self, console: Supervised, admin_url: str, directory, runner: asyncio.Runner) -> None:
        super().__init__(admin_url, directory, runner, country="GH")
        self.console, self.name = console, self.workspace.name
        self.operator = self.by(actor=Actor("operator", "setting up"))
        self._all_rows = psycopg.connect(self.admin_url, autocommit=True)
        self._programs, self._browsers, self._has_rule = {}, {}, False
        for role in ROLES:
            self.add_user(role, email=self.email(role))
        self.add_user(*ROLES, email=self.email("everything"))

    def close(self) -> None:
        self._all_rows.close()
        super().close()

    def sql(self, query: str, **params) -> list[tuple]:
        cursor = self._all_rows.execute(query, params | {"workspace": self.workspace.id})
        return cursor.fetchall() if cursor.description else []

    def audit_length(self) -> int:
        return self.sql("SELECT count(*) FROM audit_log WHERE workspace_id = %(workspace)s")[0][0]

    def email(self, who: str) -> str:
        return f"{who}@{self.name}.example"

    def page(self, path: str = "/overview") -> str:
        return f"/w/{self.name}{path}"

    def add_user(self, *roles: str, email: str = "") -> str:
        email = email or self.email(fresh_name())
        self.run(users.add(self.operator, email, list(roles or ["analyst"]), no_password=True))
        setting = "UPDATE users SET password_hash = %(hash)s WHERE workspace_id = %(workspace)s"
        self.sql(f"{setting} AND email = %(email)s", hash=_CHEAP_HASH, email=email)
        return email

    def new_key(self, email: str | None = None) -> str:
        return self.run(keys.create(self.operator, user=email)).key

    def api(self, who: str = "everything") -> Client:
        if who not in self._programs:
            self._programs[who] = Client(self.console, self.new_key(self.email(who)))
        return self._programs[who]

    def browser(self, who: str = "everything") -> Client:
        if who not in self._browsers:
            self._browsers[who] = self.signed_in(self.email(who))
        return self._browsers[who]

    def signed_in(self, email: str, password: str = PASSWORD) -> Client:
        browser = Client(self.console)
        answer = browser.sign_in(email, password)
        assert answer.status == 303, answer
        browser.csrf = browser.get(self.page("/account")).csrf
        return browser

    def opens_for(self, browser: Client) -> bool:
        status = browser.get(self.page("/account")).status
        assert status in (200, 303, 404)
        return status == 200

    def alert(self, customer: str = "", **fields):
        """A new hit on that customer or a new one, and the alert that has it."""
        if not self._has_rule:
            self._has_rule = self.run(drafts.save_draft(self.operator, "{id: r, when: 'false'}")).is_new
        record = payment(fresh_name(), customer=customer or fresh_name())
        self.record(hit_on(record, **fields))
        wanted = alerts.AlertFilter(subject=record.customer, status="open")
        return self.run(alerts.list_alerts(self.operator, wanted).first())

    def case(self, customer: str = "", **fields):
        return self.run(case_actions.open_case(self.operator, str(self.alert(customer, **fields).id)))

    def backtest(self, status: str) -> str:
        """Its rows alone: no process runs it."""
        row = {"id": str(uuid4()), "status": status, "until": datetime.now(UTC) + timedelta(hours=1)}
        self.sql(
            """INSERT INTO backtests (workspace_id, id, status, started_by, alive_until, finished_at,
                records_total, transactions, report, summary)
            VALUES (%(workspace)s, %(id)s, %(status)s, 'operator', %(until)s, %(finished)s,
                0, 0, %(report)s, %(summary)s::json)""",
            **row,
            finished=None if status == "running" else datetime.now(UTC),
            report=b"<p>A report</p>" if status == "done" else None,
            summary=json_line(_NOTHING_FOUND) if status == "done" else None,
        )
        for number in (1, 2) if status == "done" else ():
            record = payment(f"t-{number}")
            parties = PartyBook(self.workspace).look_up([record])
            found = json_line(
                as_found(self.workspace, hit := hit_on(record), party_name(hit, parties))
            ).encode()
            query = "INSERT INTO backtest_hits VALUES (%(workspace)s, %(id)s, %(number)s, %(hit)s)"
            self.sql(query, id=row["id"], number=number, hit=found)
        return row["id"]


@pytest.fixture(scope="session")
def console(postgres_url, tmp_path_factory):
    with start_console(tmp_path_factory.mktemp("console"), migrated_database(postgres_url)) as process:
        yield process


@contextmanager
def offices(console: Supervised, postgres_url: str, directory, count: int):
    with asyncio.Runner() as runner:
        made = [Office(console, migrated_database(postgres_url), directory, runner) for _ in range(count)]
        yield made
        for each in made:
            each.close()


@pytest.fixture(scope="module")
def two_offices(console, postgres_url, tmp_path_factory):
    with offices(console, postgres_url, tmp_path_factory.mktemp("office"), 2) as made:
        yield made


@pytest.fixture(scope="module")
def office(two_offices) -> Office:
    return two_offices[0]


@pytest.fixture(scope="module")
def other(two_offices) -> Office:
    return two_offices[1]
