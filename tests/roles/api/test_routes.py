"""A route is one row, which calls a use case."""

import asyncio
import json
import re
from contextlib import AsyncExitStack

import msgspec
import pytest
from aiohttp.test_utils import TestClient, TestServer

from speculapro.base import errors, settings
from speculapro.base.telemetry.worker import Worker
from speculapro.casework import cases
from speculapro.roles.api import role
from speculapro.roles.api.app import Api
from speculapro.roles.api.decisions import Decisions
from speculapro.roles.api.routes import ROUTES, calling
from speculapro.workspace.access.requester import Requester
from tests.support.pipeline import command, create_workspace

pytestmark = pytest.mark.kafka


class Opening(msgspec.Struct):
    priority: str
    reason: str


async def open_case(by: Requester, customer: str, body: Opening) -> list[cases.Case]:
    assert await tuning(by.conn) == []
    return [
        await cases.find_case(by, await cases.open_for_subject(by, ("customer", customer), body.priority))
    ]


async def fail(by: Requester, kind: str) -> None:
    raise getattr(errors, kind)("why")


async def tuning(conn):
    found = await conn.execute(
        "SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'commit|plan|scan'"
    )
    return await found.fetchall()


def test_a_new_row_is_served_and_described_and_its_errors_have_statuses(stack, monkeypatch):
    for name, value in stack.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(role, "_CONNECTIONS", 1)
    monkeypatch.setitem(ROUTES, "POST /cases/{customer}", calling(open_case, "", 201))
    monkeypatch.setitem(ROUTES, "GET /v1/cases/{id_text}", calling(cases.show_case, "Show a case"))
    monkeypatch.setitem(ROUTES, "GET /fail/{kind}", calling(fail, ""))
    workspace = create_workspace(stack, "")
    key = command(stack, "keys", "create", "-w", workspace).strip()
    body = b'{"priority": "high", "reason": "a tip"}'

    async def use():
        async with AsyncExitStack() as exits:
            backend = await role._open_backend(settings.load(), Worker(), exits)
            server = TestServer(Api(backend, Decisions(backend)).application())
            client = await exits.enter_async_context(TestClient(server))

            async def ask(path, body=None):
                headers = {"Authorization": f"Bearer {key}"}
                response = await client.request("POST" if body else "GET", path, data=body, headers=headers)
                return response.status, await response.json()

            status, [case] = await ask("/cases/ama", body)
            assert (status, case["subject"], case["priority"]) == (201, "ama", "high")
            [entry] = (await ask(f"/v1/cases/{case['id']}"))[1]["timeline"]
            assert (entry["actor"], entry["details"]["reason"]) == (f"key {key[:12]}", "a tip")
            bodies = (body, b"{", b"{}", b'{"reason": "\xff"}', body.replace(b"high", b"urgent"))
            assert [(await ask("/cases/ama", each))[0] for each in bodies] == [409, 400, 400, 400, 400]
            kinds = ("Forbidden", "NotFound", "Unavailable", "ConfigError")
            assert [(await ask(f"/fail/{kind}"))[0] for kind in kinds] == [403, 404, 503, 500]
            async with backend.session(backend.known_caller(key)) as conn:
                assert len(await tuning(conn)) == 3

            _, document = await ask("/openapi.json")
            assert document["paths"]["/cases/{customer}"]["post"]["parameters"][0]["name"] == "customer"
            referred = set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(document)))
            assert {"Opening", "Case"} < referred == set(document["components"]["schemas"])

            await asyncio.to_thread(command, stack, "keys", "revoke", key, "-w", workspace)
            assert (await ask("/cases/kofi", body))[0] == 401

    asyncio.run(use())
