"""The HTTP routes. Every answer, good or bad, is JSON."""

import asyncio
import traceback
from contextlib import suppress
from functools import partial
from typing import get_args

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import DEGRADED, REQUEST_TIME, REQUESTS
from speculapro.roles.api import openapi, waiting
from speculapro.roles.api.answers import MAX_BODY_BYTES, Cause, Refusal, too_large, unauthorised
from speculapro.roles.api.backend import OUTAGES, Backend, unavailable
from speculapro.roles.api.bodies import MissingRate, Route, Submitted, read_body
from speculapro.roles.api.compression import inflate
from speculapro.roles.api.decisions import Decisions
from speculapro.roles.api.intake import STEP_LIMIT_S, accept
from speculapro.workspace.access.keys import Caller

_BODY_LIMIT_S = 30.0
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Api:
    def __init__(self, backend: Backend, decisions: Decisions) -> None:
        self._backend = backend
        self._decisions = decisions
        self._throttle = log.Throttle()
        for reason in get_args(Cause):
            backend.metrics.add(DEGRADED, 0, reason)

    def application(self) -> web.Application:
        app = web.Application(
            client_max_size=MAX_BODY_BYTES,
            middlewares=[self._observed],
            handler_args={"auto_decompress": False},
        )
        app.router.add_post("/v1/transactions", partial(self._take, "transactions"))
        app.router.add_post("/v1/events", partial(self._take, "events"))
        app.router.add_post("/v1/decisions", self._decide)
        app.router.add_get("/openapi.json", partial(_constant, openapi.document()))
        app.router.add_get("/healthz", partial(_constant, {"status": "ok"}))
        return app

    @web.middleware
    async def _observed(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        started = waiting.now()
        try:
            response = await handler(request)
        except Exception as error:
            refusal = self._as_refusal(request, error)
            response = _json(refusal.problem, refusal.status)
            if isinstance(error, web.HTTPMethodNotAllowed):
                response.headers["Allow"] = error.headers["Allow"]
        resource = request.match_info.route.resource
        route = resource.canonical if resource else "other"
        self._backend.metrics.add(REQUESTS, 1, route, str(response.status))
        self._backend.metrics.observe(REQUEST_TIME, waiting.now() - started, route)
        return response

    def _as_refusal(self, request: web.Request, error: Exception) -> Refusal:
        if isinstance(error, Refusal):
            return error
        if isinstance(error, web.HTTPRequestEntityTooLarge):
            return too_large()
        if isinstance(error, web.HTTPException):
            code = error.reason.lower().replace(" ", "_")
            return Refusal(error.status, code, "GET /openapi.json lists the routes")
        if isinstance(error, OUTAGES):
            if self._throttle.allows("outage"):
                log.error("api: request failed", route=request.path, err=error)
            return unavailable("PostgreSQL did not answer")
        if self._throttle.allows(type(error).__name__):
            log.error("api: request crashed", err=error, traceback=traceback.format_exc(limit=-8))
        return Refusal(500, "internal", "the request failed; the API's log has the cause")

    async def _take(self, route: Route, request: web.Request) -> web.Response:
        caller = await self._caller(request, STEP_LIMIT_S)
        sent = await self._read(caller, route, await _body(request), waiting.now() + STEP_LIMIT_S)
        return _json(await accept(self._backend, caller, sent), 202)

    async def _decide(self, request: web.Request) -> web.Response:
        allowed_s = self._backend.settings.decision_deadline_s
        caller = await self._caller(request, allowed_s)
        body = await _body(request)
        deadline = waiting.now() + allowed_s
        [payment] = await self._read(caller, "decisions", body, deadline)
        return _json(await self._decisions.decide(caller, payment, deadline))

    async def _caller(self, request: web.Request, allowed_s: float) -> Caller:
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (key := key.strip()):
            raise unauthorised()
        backend = self._backend
        return backend.known_caller(key) or await waiting.finish_by(
            backend.authenticate(key), waiting.now() + allowed_s
        )

    async def _read(self, caller: Caller, route: Route, body: bytes, deadline: float) -> list[Submitted]:
        backend = self._backend

        def read() -> list[Submitted]:
            loaded = backend.workspaces[caller]
            return read_body(body, route, loaded.normaliser, loaded.rates, backend.settings.partition_by)

        try:
            return read()
        except MissingRate:
            with suppress(*OUTAGES):
                await waiting.finish_by(backend.catch_up(caller), deadline)
            return read()


async def _body(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(_BODY_LIMIT_S):
            body = await request.read()
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise Refusal(400, "invalid_body", "the body was cut off, or too slow") from None
    encoding = request.headers.get("Content-Encoding", "").lower()
    if encoding in ("br", "zstd"):
        raise Refusal(400, "invalid_body", f"{encoding} is not supported; use gzip")
    return await asyncio.to_thread(inflate, body, encoding) if encoding in ("gzip", "deflate") else body


async def _constant(body: object, request: web.Request) -> web.Response:
    return _json(body)


def _json(body: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body),
        status=status,
        content_type="application/json",
        headers=_HEADERS.get(status),
    )
