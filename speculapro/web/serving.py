"""Listening on a port that a role's workers share, and the parts of a request and an answer."""

import asyncio
from contextlib import AsyncExitStack

import msgspec
from aiohttp import web

from speculapro.base.errors import Unavailable
from speculapro.base.settings import Address
from speculapro.web.problems import Refusal

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_BODY_LIMIT_S = 30.0


async def listen(
    app: web.Application, address: Address, setting: str, stop_timeout_s: float, stack: AsyncExitStack
) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=stop_timeout_s / 2)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    host, port = address
    try:
        await web.TCPSite(runner, host or None, port, reuse_port=True, backlog=1024).start()
    except OSError as error:
        raise Unavailable(f"cannot listen on {host}:{port}: {error.strerror}; change {setting}") from None


def bearer_key(request: web.Request) -> str:
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


async def read_body(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(_BODY_LIMIT_S):
            return await request.read()
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise Refusal(400, "invalid_body", "the body was cut off, or too slow") from None


def route_of(request: web.Request) -> str:
    """For a metric's label, so with no part of the path that a caller chose."""
    resource = request.match_info.route.resource
    return resource.canonical if resource else "other"


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body),
        status=status,
        content_type="application/json",
        headers=_HEADERS.get(status),
    )
