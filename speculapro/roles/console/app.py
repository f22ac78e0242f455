"""Routes a request to a page or to the management API, and turns whatever goes wrong into an answer."""

import traceback
from functools import partial

import psycopg
from aiohttp import web
from aiohttp.typedefs import Handler

from speculapro.base.errors import UserError
from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import CONSOLE_REQUESTS, CONSOLE_TIME
from speculapro.casework import attachments
from speculapro.roles.console import browser, endpoints, formats, sign_in, visit
from speculapro.roles.console.console import Console
from speculapro.roles.console.pages import PAGES
from speculapro.roles.console.routes import ROUTES
from speculapro.web import openapi, waiting
from speculapro.web.problems import Problem, Refusal, as_refusal
from speculapro.web.serving import json_response, route_of

MAX_BODY_BYTES = 16 << 20  # the largest attachment, in Base64
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_throttle = log.Throttle()


def application(console: Console) -> web.Application:
    app = web.Application(
        client_max_size=MAX_BODY_BYTES,
        middlewares=[web.middleware(partial(_observed, console))],
        handler_args={"auto_decompress": False},
    )
    app.on_response_prepare.append(partial(_add_headers, console))
    for address, endpoint in ROUTES.items():
        method, path = address.split()
        # A reference may hold braces, which aiohttp's own pattern refuses.
        app.router.add_route(method, path.replace("}", ":[^/]+}"), partial(endpoint.serve, console))
    for path, page in PAGES.items():
        for method in ("GET", "POST") if page.forms else ("GET",):
            app.router.add_route(method, f"/w/{{workspace}}{path}", partial(visit.serve, console, page))
    for address, handle in sign_in.ROUTES.items():
        method, path = address.split()
        app.router.add_route(method, path, partial(handle, console))
    operations = {address: endpoint.operation for address, endpoint in ROUTES.items()}
    described = openapi.document("SpeculaPro management API", operations, Problem, {})
    app.router.add_get("/openapi.json", partial(_constant, described))
    app.router.add_get("/healthz", partial(_constant, {"status": "ok"}))
    app.router.add_get("/static/{name}", browser.static_file)
    return app


async def _constant(body: object, request: web.Request) -> web.Response:
    return json_response(body)


async def _add_headers(console: Console, request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    if console.is_https:
        response.headers["Strict-Transport-Security"] = "max-age=31536000"


async def _observed(console: Console, request: web.Request, handler: Handler) -> web.StreamResponse:
    started = waiting.now()
    try:
        response = await handler(request)
    except Exception as error:
        refusal = _as_refusal(request, error)
        if request.writer.output_size and request.transport:
            request.transport.abort()  # so that half of an export cannot pass for the whole
        if request.path.startswith(endpoints.PREFIX):
            response = json_response(Problem(refusal.code, refusal.message), refusal.status)
        else:
            message = formats.for_page(error.message) if isinstance(error, UserError) else refusal.message
            shown = "" if refusal.status == 500 or isinstance(error, web.HTTPNotFound) else message
            response = browser.render(console, "error", refusal.status, code=refusal.status, message=shown)
        if isinstance(error, web.HTTPMethodNotAllowed):
            response.headers["Allow"] = error.headers["Allow"]
    console.metrics.add(CONSOLE_REQUESTS, 1, route_of(request), str(response.status))
    console.metrics.observe(CONSOLE_TIME, waiting.now() - started, route_of(request))
    return response


def _as_refusal(request: web.Request, error: Exception) -> Refusal:
    if isinstance(error, web.HTTPRequestEntityTooLarge):
        limits = f"{MAX_BODY_BYTES >> 20} MiB, and an attachment {attachments.MAX_BYTES >> 20} MiB"
        return Refusal(413, "too_large", f"a request may have {limits}")
    if refusal := as_refusal(error):
        return refusal
    if isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.QueryCanceled):
        return Refusal(503, "unavailable", "the database took too long, so that step was not made; try again")
    if isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction | ConnectionError):
        if _throttle.allows("outage"):
            log.error("console: request failed", route=route_of(request), err=error)
        return Refusal(
            503, "unavailable", "the database did not answer; see if the change was made, and try again"
        )
    if _throttle.allows(f"{route_of(request)} {type(error).__name__}"):
        log.error("console: request crashed", err=error, traceback=traceback.format_exc(limit=-8))
    return Refusal(500, "internal", "the request failed; the console's log has the cause")
