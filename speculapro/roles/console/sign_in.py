"""The way into the console and out of it."""

import re
import secrets
from collections.abc import Awaitable, Callable
from urllib.parse import quote, unquote

from aiohttp import web

from speculapro.base.errors import Forbidden, NotSignedIn, TooLarge, Unavailable, UserError
from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import SIGN_INS
from speculapro.roles.console import browser, formats
from speculapro.roles.console.console import Console
from speculapro.workspace.access import oidc, sessions

_MAX_FORM_BYTES = 16_384
_OUR_PAGE = re.compile(r"/w/[!-\[\]-~]{1,2000}")


def form(
    console: Console,
    request: web.Request,
    status: int = 200,
    *,
    then: str = "",
    error: str = "",
    email: str = "",
    unsent: tuple[str, ...] = (),
) -> web.Response:
    """`unsent` is what they had typed into a form when their session ended."""
    secret = browser.cookie(console, request, "visitor") or secrets.token_urlsafe(32)
    shown = {
        "then": then,
        "error": error,
        "email": email,
        "unsent": unsent,
        "has_oidc": bool(console.provider),
    }
    response = browser.render(console, "sign_in", status, csrf=browser.csrf_token(secret), **shown)
    browser.set_cookie(console, response, "visitor", secret)
    return response


async def _home(console: Console, request: web.Request) -> web.Response:
    token = browser.cookie(console, request, "session")
    async with console.connection() as conn:
        for name in await sessions.workspaces_of(conn, token):
            if by := await sessions.resume(conn, token, name, console.limits):
                return browser.redirect(f"/w/{name}/{'alerts' if by.may('casework') else 'overview'}")
    return browser.redirect("/sign-in")


async def _show(console: Console, request: web.Request) -> web.Response:
    return form(console, request, then=request.query.get("next", ""))


async def _with_password(console: Console, request: web.Request) -> web.Response:
    sent = await _small_form(console, request, "visitor")
    email, password, then = (browser.text_in(sent, name) for name in ("email", "password", "next"))
    try:
        async with console.signing_in, console.connection() as conn:
            token = await sessions.sign_in(conn, email, password, console.limits)
    except NotSignedIn as error:
        return _refused(console, request, "password", error, then, email)
    return await _admitted(console, request, "password", token, then)


async def _to_provider(console: Console, request: web.Request) -> web.Response:
    if not console.provider:
        raise web.HTTPNotFound
    then = request.query.get("next", "")
    try:
        url, secret = await console.provider.start()
    except Unavailable as error:
        return _refused(console, request, "oidc", error, then)
    response = browser.redirect(url)
    browser.set_cookie(console, response, "oidc", f"{secret}.{quote(_safe(then), safe='')}")
    return response


async def _from_provider(console: Console, request: web.Request) -> web.Response:
    if not console.provider:
        raise web.HTTPNotFound
    secret, _, then = unquote(browser.cookie(console, request, "oidc")).partition(".")
    try:
        person = await console.provider.finish(secret, request.query)
        subject = f"{console.settings.console.oidc_issuer} {person.subject}"
        async with console.connection() as conn:
            token = await sessions.sign_in_vouched(conn, person.email, subject, console.limits)
    except (Forbidden, Unavailable) as error:
        log.warn("console: OpenID Connect did not sign someone in", err=error)
        response = _refused(console, request, "oidc", error, then)
    else:
        response = await _admitted(console, request, "oidc", token, then)
    browser.set_cookie(console, response, "oidc", "")
    return response


def _refused(
    console: Console, request: web.Request, way: str, error: UserError, then: str, email: str = ""
) -> web.Response:
    is_down = isinstance(error, Unavailable)
    console.metrics.add(SIGN_INS, 1, way, "failed" if is_down else "refused")
    return form(
        console,
        request,
        503 if is_down else 401,
        then=then,
        error=formats.for_page(error.message),
        email=email,
    )


async def _admitted(console: Console, request: web.Request, way: str, token: str, then: str) -> web.Response:
    console.metrics.add(SIGN_INS, 1, way, "admitted")
    async with console.connection() as conn:
        await sessions.sign_out(conn, browser.cookie(console, request, "session"))
    response = browser.redirect(_safe(then))
    browser.set_cookie(console, response, "session", token)
    return response


async def _sign_out(console: Console, request: web.Request) -> web.Response:
    if token := browser.cookie(console, request, "session"):
        await _small_form(console, request, "session")
        async with console.connection() as conn:
            await sessions.sign_out(conn, token)
    response = browser.redirect("/sign-in")
    if token:
        browser.set_cookie(console, response, "session", "")
    return response


async def _small_form(console: Console, request: web.Request, cookie: str) -> browser.Submitted:
    if request.content_length is None or request.content_length > _MAX_FORM_BYTES:
        raise TooLarge("that is too long for this form")
    return await browser.read_form(request, browser.cookie(console, request, cookie))


def _safe(path: str) -> str:
    """A link to the sign-in page must not be able to send someone to another site."""
    return path if _OUR_PAGE.fullmatch(path) else "/"


ROUTES: dict[str, Callable[[Console, web.Request], Awaitable[web.Response]]] = {
    "GET /": _home,
    "GET /sign-in": _show,
    "POST /sign-in": _with_password,
    "GET /sign-in/oidc": _to_provider,
    f"GET {oidc.CALLBACK_PATH}": _from_provider,
    "POST /sign-out": _sign_out,
}
