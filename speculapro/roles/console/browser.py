"""Dealing with a browser: pages, redirects, cookies, and the proof that a form came from one of our pages."""

import asyncio
import hashlib
import hmac
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from multidict import MultiDictProxy

from speculapro.base.errors import Forbidden, Invalid
from speculapro.roles.console.console import Console

Submitted = MultiDictProxy[Any]
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATIC = {path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("static").iterdir())}
_EDITION = hashlib.sha256(b"".join(_STATIC.values())).hexdigest()[:10]
_FORM_LIMIT_S = 120.0
# What aiohttp's parsers of forms raise.
_DAMAGED = (
    TimeoutError,
    ConnectionError,
    ValueError,
    LookupError,
    AssertionError,
    RuntimeError,
    HttpProcessingError,
    web.RequestPayloadError,
)


async def static_file(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in _STATIC:
        raise web.HTTPNotFound
    headers = {"Cache-Control": "public, max-age=31536000"}  # pages name the edition
    return web.Response(body=_STATIC[name], content_type=_TYPES[Path(name).suffix], headers=headers)


def render(console: Console, template: str, status: int = 200, /, **context: Any) -> web.Response:
    text = console.templates.get_template(f"{template}.html.j2").render(edition=_EDITION, **context)
    return web.Response(
        body=text.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
    )


def redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location})


def _cookie_name(console: Console, name: str) -> str:
    """The prefix keeps another site of the same domain from setting it."""
    return f"__Host-sp_{name}" if console.is_https else f"sp_{name}"


def cookie(console: Console, request: web.Request, name: str) -> str:
    value = request.cookies.get(_cookie_name(console, name), "")
    return value if value.isascii() else ""


def set_cookie(console: Console, response: web.StreamResponse, name: str, value: str) -> None:
    """Until the browser closes. An empty value removes it."""
    options: dict[str, Any] = {"httponly": True, "samesite": "Lax", "secure": console.is_https}
    response.set_cookie(_cookie_name(console, name), value, max_age=None if value else 0, **options)


def csrf_token(secret: str) -> str:
    return hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()


async def read_form(request: web.Request, secret: str) -> Submitted:
    """`secret` is the cookie that the form's token was made from."""
    try:
        async with asyncio.timeout(_FORM_LIMIT_S):
            form = await request.post()
    except _DAMAGED:
        raise Invalid("the form was cut off or damaged; go back and send it again") from None
    is_ours = request.headers.get("Sec-Fetch-Site", "same-origin") in ("same-origin", "none")
    token = text_in(form, "csrf").encode(errors="replace")
    if not (is_ours and secret and hmac.compare_digest(token, csrf_token(secret).encode())):
        raise Forbidden(
            "this form is from an earlier sign-in or another site; go back, and load the page again"
        )
    return form


def text_in(form: Submitted, name: str) -> str:
    """A browser sends a line break as two characters."""
    value = form.get(name, "")
    return value.replace("\r\n", "\n") if isinstance(value, str) else ""
