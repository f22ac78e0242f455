"""Serves the routes. Every answer, good or bad, is JSON."""

import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from typing import get_args

from aiohttp import web
from aiohttp.typedefs import Handler

from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import DEGRADED, REQUEST_TIME, REQUESTS
from speculapro.roles.api.answers import MAX_BODY_BYTES, Cause, Problem, too_large
from speculapro.roles.api.backend import OUTAGES, Backend, unavailable
from speculapro.roles.api.call import Call
from speculapro.roles.api.decisions import Decisions
from speculapro.roles.api.routes import ROUTES
from speculapro.roles.api.schemas import record_schemas
from speculapro.web import openapi, waiting
from speculapro.web.problems import Refusal, as_refusal
from speculapro.web.serving import json_response, route_of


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
        for address, (handle, operation) in ROUTES.items():
            method, path = address.split()
            app.router.add_route(method, path, partial(self._serve, handle, operation.answer[0]))
        operations = {address: operation for address, (_, operation) in ROUTES.items()}
        described = openapi.document("SpeculaPro", operations, Problem, record_schemas())
        app.router.add_get("/openapi.json", partial(_constant, described))
        app.router.add_get("/healthz", partial(_constant, {"status": "ok"}))
        return app

    @web.middleware
    async def _observed(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        started = waiting.now()
        try:
            response = await handler(request)
        except Exception as error:
            refusal = self._as_refusal(request, error)
            response = json_response(
                Problem(refusal.code, refusal.message, **refusal.details), refusal.status
            )
            if isinstance(error, web.HTTPMethodNotAllowed):
                response.headers["Allow"] = error.headers["Allow"]
        route = route_of(request)
        self._backend.metrics.add(REQUESTS, 1, route, str(response.status))
        self._backend.metrics.observe(REQUEST_TIME, waiting.now() - started, route)
        return response

    def _as_refusal(self, request: web.Request, error: Exception) -> Refusal:
        if isinstance(error, web.HTTPRequestEntityTooLarge):
            return too_large()
        if refusal := as_refusal(error):
            return refusal
        if isinstance(error, OUTAGES):
            if self._throttle.allows("outage"):
                log.error("api: request failed", route=request.path, err=error)
            return unavailable("PostgreSQL did not answer")
        if self._throttle.allows(type(error).__name__):
            log.error("api: request crashed", err=error, traceback=traceback.format_exc(limit=-8))
        return Refusal(500, "internal", "the request failed; the API's log has the cause")

    async def _serve(
        self, handle: Callable[[Call], Awaitable[object]], status: int, request: web.Request
    ) -> web.Response:
        return json_response(await handle(Call(request, self._backend, self._decisions)), status)


async def _constant(body: object, request: web.Request) -> web.Response:
    return json_response(body)
