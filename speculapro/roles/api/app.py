"""Serves the routes. Every answer, good or bad, is JSON."""

import traceback
from functools import partial
from typing import get_args

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from speculapro.base.errors import ConfigError, Conflict, Forbidden, Invalid, NotFound, Unavailable
from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import DEGRADED, REQUEST_TIME, REQUESTS
from speculapro.roles.api import openapi, waiting
from speculapro.roles.api.answers import MAX_BODY_BYTES, Cause, Refusal, too_large
from speculapro.roles.api.backend import OUTAGES, Backend, unavailable
from speculapro.roles.api.call import Call
from speculapro.roles.api.decisions import Decisions
from speculapro.roles.api.routes import ROUTES

_ERRORS = {
    ConfigError: None,  # the operator's to mend, and not the caller's to read
    Invalid: (400, "invalid"),
    Forbidden: (403, "forbidden"),
    NotFound: (404, "not_found"),
    Conflict: (409, "conflict"),
    Unavailable: (503, "unavailable"),
}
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
        for address, route in ROUTES.items():
            method, path = address.split()
            app.router.add_route(method, path, partial(self._serve, route))
        app.router.add_get("/openapi.json", partial(_constant, openapi.document(ROUTES)))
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
        if known := next((told for kind, told in _ERRORS.items() if isinstance(error, kind)), None):
            return Refusal(*known, str(error))
        if self._throttle.allows(type(error).__name__):
            log.error("api: request crashed", err=error, traceback=traceback.format_exc(limit=-8))
        return Refusal(500, "internal", "the request failed; the API's log has the cause")

    async def _serve(self, route: openapi.Route, request: web.Request) -> web.Response:
        return _json(await route.handle(Call(request, self._backend, self._decisions)), route.answer[0])


async def _constant(body: object, request: web.Request) -> web.Response:
    return _json(body)


def _json(body: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body),
        status=status,
        content_type="application/json",
        headers=_HEADERS.get(status),
    )
