"""A route is one row, which calls a use case as it is."""

import asyncio
import json
import re
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiohttp.test_utils import TestClient, TestServer

from speculapro.base import errors, settings
from speculapro.base.telemetry.worker import Worker
from speculapro.casework import alerts, cases
from speculapro.roles.api import role, use_cases
from speculapro.roles.api.app import Api
from speculapro.roles.api.decisions import Decisions
from speculapro.roles.api.routes import ROUTES
from speculapro.roles.api.use_cases import calling
from speculapro.workspace import suppressions
from speculapro.workspace.access import keys
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.reference import lists, rates
from speculapro.workspace.rules import deployment
from tests.support.pipeline import command, create_workspace, listing
from tests.support.stack import fresh_name

pytestmark = pytest.mark.kafka


async def fail(by: Requester, kind: str) -> None:
    raise getattr(errors, kind)("why")


async def session_tuning(by: Requester) -> list[tuple[str]]:
    return await tuning(by.conn)


async def tuning(conn):
    found = await conn.execute(
        "SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'commit|plan|scan'"
    )
    return await found.fetchall()


async def hang(by: Requester) -> None:
    await by.conn.execute("SELECT pg_sleep(600)")


ROWS = {
    **calling("POST /cases", cases.open_for_subject, "Open a case", 201),
    **calling("GET /cases", cases.list_cases, "List cases"),
    **calling("GET /cases/{id_text}", cases.show_case, "Show a case"),
    **calling("POST /cases/{id_text}/close", cases.close_case, "Close a case"),
    **calling("POST /alerts/{id_text}/close", alerts.close_alert, "Close an alert"),
    **calling("GET /rules/{rule_id}/{number}", deployment.find_version, "Show a version"),
    **calling("POST /lists/{name}", lists.add, "Add to a list"),
    **calling("GET /lists/{name}", lists.list_items, "Show a list"),
    **calling("POST /suppressions", suppressions.create, "Ask for a suppression"),
    **calling("POST /suppressions/{id_text}", suppressions.approve, "Approve a suppression"),
    **calling("POST /rates", rates.set_rates, "Set rates"),
    **calling("GET /rates", rates.list_rates, "List rates"),
    **calling("GET /alerts", alerts.list_alerts, "List alerts"),
    **calling("POST /keys", keys.create, "Make a key"),
    **calling("POST /packs/{pack}", deployment.install, "Install a pack"),
    **calling("GET /fail/{kind}", fail, ""),
    **calling("GET /tuning", session_tuning, ""),
    **calling("GET /hang", hang, ""),
}
AMA = {"subject": ["customer", "ama"], "priority": "high", "reason": "a tip"}
KOFI = {"party": ["customer", "kofi"], "expires_at": "2099-01-01T00:00:00Z", "reason": "known"}


@pytest.fixture
def served(stack, monkeypatch):
    """Runs `use(ask, backend)` against an API that has ROWS too."""
    for name, value in stack.env.items():
        monkeypatch.setenv(name, value)
    for address, route in ROWS.items():
        monkeypatch.setitem(ROUTES, address, route)

    @asynccontextmanager
    async def serve(usual_key):
        async with AsyncExitStack() as exits:
            backend = await role._open_backend(settings.load(), Worker(), exits)
            server = TestServer(Api(backend, Decisions(backend)).application())
            client = await exits.enter_async_context(TestClient(server))

            async def ask(path, body=None, key=usual_key):
                method, data = "GET" if body is None else "POST", body
                if isinstance(body, dict):
                    data = json.dumps(body)
                headers = {"Authorization": f"Bearer {key}"}
                response = await client.request(method, path, data=data, headers=headers)
                return response.status, await response.json()

            yield ask, backend

    def run(key, use):
        async def main():
            async with serve(key) as (ask, backend):
                await use(ask, backend)

        asyncio.run(main())

    return run


def new_key(stack, workspace=None):
    return command(stack, "keys", "create", "-w", workspace or create_workspace(stack)).strip()


def test_use_cases_are_served_as_they_are_within_the_keys_workspace(stack, served):
    workspace = create_workspace(stack)
    key, stranger = new_key(stack, workspace), new_key(stack)

    async def use(ask, backend):
        status, case = await ask("/cases", AMA)
        assert status == 201
        [entry] = (await ask(f"/cases/{case}"))[1]["timeline"]
        assert (entry["actor"], entry["details"]["reason"]) == (f"key {key[:12]}", "a tip")
        await ask("/cases", AMA | {"subject": ["customer", "kofi"]})

        closing = {"disposition": "duplicate", "reason": "seen"}
        assert (await ask(f"/cases/{case}/close", closing, stranger))[0] == 404
        assert (await ask("/cases", key=stranger))[1] == {"items": [], "next": None}
        assert await ask(f"/cases/{case}/close", closing) == (200, [])
        assert [each["subject"] for each in (await ask("/cases?status=closed"))[1]["items"]] == ["ama"]

        assert (await ask("/packs/limits", {}))[0] == 200
        [rule, *_] = await asyncio.to_thread(listing, stack, "rules", "list", "-w", workspace)
        assert (await ask(f"/rules/{rule['rule']}/1"))[1]["author"] == f"key {key[:12]}"

        await ask("/rates", {"rates": [["usd", "2026-01-01", "15.25"]]})
        assert [each["currency"] for each in (await ask("/rates"))[1]] == ["USD"]
        assert (await ask("/alerts?since=2026-01-01T00:00:00Z"))[0] == 200
        assert (await ask("/suppressions", KOFI))[0] == 200

        await ask("/lists/watched", {"items": ["a", "b", "c"]})
        _, first = await ask("/lists/watched?limit=2")
        _, rest = await ask(f"/lists/watched?cursor={first['next']}")
        assert (len(first["items"]), len(rest["items"]), rest["next"]) == (2, 1, None)

        await asyncio.to_thread(command, stack, "keys", "revoke", key, "-w", workspace)
        assert (await ask("/cases"))[0] == 401

    served(key, use)


def test_each_kind_of_failure_has_its_status(stack, served):
    async def use(ask, backend):
        _, case = await ask("/cases", AMA)
        esi = AMA | {"subject": ["customer", "esi"]}
        for path, body, expected in [
            ("/cases", AMA, (409, "conflict")),
            ("/cases", b"{", (400, "invalid_json")),
            ("/cases", b'{"reason": "\xff"}', (400, "invalid_json")),
            ("/cases", b"", (400, "invalid")),
            ("/cases", esi | {"priority": "urgent"}, (400, "invalid")),
            ("/cases", esi | {"priorty": "low"}, (400, "invalid")),
            ("/cases", esi | {"reason": None}, (400, "invalid")),
            ("/cases", esi | {"reason": "a\0"}, (400, "invalid")),
            ("/cases?priority=low", esi, (400, "invalid")),
            (f"/cases/{case}/close", {"disposition": "duplicate"}, (400, "invalid")),
            ("/cases?staus=open", None, (400, "invalid")),
            ("/cases?status=open&status=closed", None, (400, "invalid")),
            ("/cases", AMA | {"subject": ["customer", " ama "]}, (409, "conflict")),
            ("/cases", AMA | {"subject": ["customer", " "]}, (400, "invalid")),
            ("/cases", AMA | {"subject": ["counterparty", "0244123456"]}, (400, "invalid")),
            ("/cases?status=opne", None, (400, "invalid")),
            ("/alerts?severity=severe", None, (400, "invalid")),
            ("/alerts?since=2026", None, (400, "invalid")),
            ("/alerts?since=2026-01-01T00:00:00", None, (400, "invalid")),
            ("/suppressions", KOFI | {"expires_at": "2099-01-01T00:00:00"}, (400, "invalid")),
            ("/suppressions", KOFI | {"party": ["customer", ""]}, (400, "invalid")),
            ("/rates", {"rates": [["USD", "2026-01-01", "-1"]]}, (400, "invalid")),
            ("/cases?limit=0", None, (400, "invalid")),
            ("/rules/any/ten", None, (400, "invalid")),
            ("/fail/Forbidden", None, (403, "forbidden")),
            ("/fail/NotFound", None, (404, "not_found")),
            ("/fail/Unavailable", None, (503, "unavailable")),
            ("/fail/ConfigError", None, (500, "internal")),
        ]:
            status, problem = await ask(path, body)
            assert (status, problem["error"]) == expected, (path, body, problem)
        assert [(each["subject"], each["status"]) for each in (await ask("/cases"))[1]["items"]] == [
            ("ama", "open")
        ]

    served(new_key(stack), use)


def test_the_rows_are_described(stack, served):
    async def use(ask, backend):
        _, document = await ask("/openapi.json")
        paths, schemas = document["paths"], document["components"]["schemas"]
        found = {each["name"]: each["in"] for each in paths["/lists/{name}"]["get"]["parameters"]}
        assert found == {"name": "path", "limit": "query", "cursor": "query"}
        assert list(schemas["AlertsCloseAlert"]["properties"]) == ["disposition", "expected_hits", "reason"]
        assert "party" in schemas["SuppressionsCreate"]["properties"]
        assert "party" not in schemas["KeysCreate"]["properties"]
        referred = set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(document)))
        assert {"AlertsCloseAlert", "Case"} < referred == set(schemas)

    served(new_key(stack), use)


def test_a_path_must_name_the_use_cases_parameters():
    with pytest.raises(TypeError, match=r"show_case has no parameter id$"):
        calling("GET /cases/{id}", cases.show_case, "")


def test_a_use_case_runs_without_the_decisions_tuning(stack, served, monkeypatch):
    monkeypatch.setattr(role, "_CONNECTIONS", 1)
    key = new_key(stack)

    async def use(ask, backend):
        assert await ask("/tuning") == (200, [])
        async with backend.session(backend.known_caller(key)) as conn:
            assert len(await tuning(conn)) == 3

    served(key, use)


def test_stuck_use_cases_end_and_leave_connections_for_decisions(stack, served, monkeypatch):
    monkeypatch.setattr(use_cases, "_LIMIT_S", 0.5)
    monkeypatch.setattr("speculapro.roles.api.waiting._GRACE_S", 600)
    key = new_key(stack)

    async def use(ask, backend):
        answers = await asyncio.gather(*(ask("/hang") for _ in range(role._CONNECTIONS)))
        assert {status for status, _ in answers} == {503}
        async with backend.session(backend.known_caller(key)) as conn:
            assert await tuning(conn)

    served(key, use)


def test_a_key_is_neither_person_of_four_eyes(stack, served):
    workspace = fresh_name()
    command(stack, "workspace", "create", workspace, "--currency", "GHS", "--four-eyes")
    terms = ["--customer", "ama", "--until", "2099-01-01", "--reason", "known", "-w", workspace]
    command(stack, "suppressions", "create", *terms)
    [pending] = listing(stack, "suppressions", "list", "-w", workspace)

    async def use(ask, backend):
        for path, body in [
            ("/suppressions", KOFI),
            (f"/suppressions/{pending['id']}", {}),
            ("/packs/limits", {}),
        ]:
            status, problem = await ask(path, body)
            assert (status, "a key does not show" in problem["message"]) == (403, True), problem

    served(new_key(stack, workspace), use)
