"""A route is one row, which calls a use case."""

import asyncio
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
from speculapro.roles.api.openapi import Route
from speculapro.roles.api.routes import ROUTES
from tests.support.pipeline import command, create_workspace

pytestmark = pytest.mark.kafka


class Opened(msgspec.Struct):
    subject: str
    tuned_for_decisions: list[str]


async def open_case(call):
    async with call.requester() as by:
        case = await cases.open_for_subject(by, ("customer", call.request.match_info["customer"]))
        tuned = await by.conn.execute(
            "SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'commit|plan|scan'"
        )
        return Opened((await cases.find_case(by, case)).subject, [name for (name,) in await tuned.fetchall()])


async def fail(call):
    raise getattr(errors, call.request.match_info["kind"])("why")


def test_a_new_row_is_served_and_described_and_its_errors_have_statuses(stack, monkeypatch):
    for name, value in stack.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(ROUTES, "POST /cases/{customer}", Route("open", "", open_case, (201, Opened, "")))
    monkeypatch.setitem(ROUTES, "GET /fail/{kind}", Route("fail", "", fail, (200, Opened, "")))
    key = command(stack, "keys", "create", "-w", create_workspace(stack, "")).strip()

    async def use():
        async with AsyncExitStack() as exits:
            backend = await role._open_backend(settings.load(), Worker(), exits)
            server = TestServer(Api(backend, Decisions(backend)).application())
            client = await exits.enter_async_context(TestClient(server))

            async def ask(method, path, key=key):
                response = await client.request(method, path, headers={"Authorization": f"Bearer {key}"})
                return response.status, await response.json()

            assert await ask("POST", "/cases/ama") == (201, {"subject": "ama", "tuned_for_decisions": []})
            assert (await ask("POST", "/cases/ama"))[0] == 409
            assert (await ask("POST", "/cases/kofi", "wrong"))[0] == 401
            kinds = ("UsageError", "Forbidden", "NotFound", "Unavailable", "ConfigError")
            assert [(await ask("GET", f"/fail/{kind}"))[0] for kind in kinds] == [400, 403, 404, 503, 500]
            _, document = await ask("GET", "/openapi.json")
            assert document["paths"]["/cases/{customer}"]["post"]["parameters"][0]["name"] == "customer"
            assert "Opened" in document["components"]["schemas"]

    asyncio.run(use())
