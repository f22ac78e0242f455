"""One signed-in request for a page. Its forms are sent to its own address, so a refusal loses nothing."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlencode
from zoneinfo import ZoneInfo

import msgspec
from aiohttp import web
from multidict import MultiDict, MultiDictProxy

from speculapro.base.errors import Invalid, NotFound, UserError
from speculapro.base.text import File
from speculapro.roles.console import browser, downloads, formats, sign_in
from speculapro.roles.console.binding import Binding, Input, SessionToken, from_texts
from speculapro.roles.console.console import Console
from speculapro.services.postgres.listing import Listing
from speculapro.services.postgres.listing import Page as Rows
from speculapro.web.problems import as_refusal
from speculapro.workspace.access import sessions
from speculapro.workspace.access.requester import Requester

Row = TypeVar("Row")
ROWS_SHOWN = 50
_MAX_NOTICE_CHARS = 300
_UNSENT_FIELDS = ("text", "reason")


@dataclass
class Visit:
    console: Console
    request: web.Request
    by: Requester
    token: str
    workspaces: list[str]
    carried: dict[str, object] = field(default_factory=dict)  # added to the page's links and forms to itself
    # Of a form that was just sent, if the page is shown in answer to it.
    form: browser.Submitted = field(default_factory=lambda: MultiDictProxy(MultiDict()))
    result: Any = None
    error: UserError | None = None

    @cached_property
    def typed(self) -> dict[str, str]:
        return {name: browser.text_in(self.form, name) for name in self.form}

    @property
    def sent(self) -> str:
        return browser.text_in(self.form, "do")

    def part(self, name: str) -> str:
        return self.request.match_info[name]

    def asked(self, name: str, default: str = "") -> str:
        return self.request.query.get(name, "").strip() or default

    def value(self, form: str, name: str, default: object = "") -> object:
        """What a field shows: what was typed, if its form was not carried out."""
        return self.typed.get(name, "") if form == self.sent else default

    def url(self, *parts: object, **query: object) -> str:
        path = "/".join(quote(str(part), safe="") for part in (self.by.workspace.name, *parts))
        return _with_query(f"/w/{path}", query)

    def here(self, **changes: object) -> str:
        """This address with other values in its query. None removes one."""
        query = self.request.query
        return _with_query(
            self.request.rel_url.raw_path, {key: query.getall(key) for key in query} | self.carried | changes
        )

    def party_url(self, kind: str, ref: str) -> str:
        return self.url("party", kind=kind, ref=ref)  # in a path, a browser would take `..` for a step up

    async def rows(
        self, listing: Listing[Row], *, backwards: bool = False, size: int = ROWS_SHOWN
    ) -> Rows[Row]:
        return await listing.page(size, self.asked("cursor") or None, backwards=backwards)

    def some(self, rows: list[Row], size: int = ROWS_SHOWN) -> Rows[Row]:
        return Rows.of(rows, size, self.asked("cursor") or None)

    @property
    def wants_csv(self) -> bool:
        return self.asked("format") == "csv"

    async def csv(self, name: str, listing: Listing[Any], row: type[msgspec.Struct]) -> web.StreamResponse:
        return await downloads.csv_response(self.console, self.request, self.by, name, listing, row)

    def render(self, template: str, /, **context: Any) -> web.Response:
        notice = unquote(browser.cookie(self.console, self.request, "notice"))
        refusal = self.error and as_refusal(self.error)
        response = browser.render(
            self.console,
            template,
            refusal.status if refusal else 200,
            visit=self,
            url=self.url,
            may=self.by.may,
            me=self.by.actor.name,
            workspace=self.by.workspace,
            zone=ZoneInfo(self.by.workspace.timezone),
            now=datetime.now(UTC),
            csrf=browser.csrf_token(self.token),
            notice=notice,
            error=formats.for_page(self.error.message) if self.error else "",
            **context,
        )
        if notice:
            browser.set_cookie(self.console, response, "notice", "")
        return response


def _with_query(path: str, query: Mapping[str, object]) -> str:
    text = urlencode(
        {key: v for key, v in query.items() if v not in (None, "", [""])}, True, errors="replace"
    )
    return f"{path}?{text}" if text else path


class Form:
    """A use case behind a button.

    With `done`, a notice to show, the browser then goes to `then` or back to the page. If `done` is or gives
    nothing, the page is shown at once and has the result.
    """

    def __init__(
        self,
        use_case: Callable[..., Any],
        done: str | Callable[[Any], str] = "",
        then: Callable[[Visit, Any], str] | None = None,
    ) -> None:
        self.bound, self._done, self._then = Binding(use_case), done, then
        self._shape = self.bound.struct(self.bound.inputs, Input("reason", str, ""))

    async def submit(self, visit: Visit, sent: browser.Submitted) -> web.Response | None:
        supplied = {**visit.console.supplied, SessionToken: visit.token}
        visit.result = await self.bound.call(visit.by, self._given(visit, sent), supplied)
        if not (notice := self._done if isinstance(self._done, str) else self._done(visit.result)):
            return None
        response = browser.redirect(self._then(visit, visit.result) if self._then else visit.here())
        browser.set_cookie(visit.console, response, "notice", quote(notice[:_MAX_NOTICE_CHARS], safe=""))
        return response

    def _given(self, visit: Visit, sent: browser.Submitted) -> dict[str, Any]:
        texts: dict[str, Any] = {"reason": browser.text_in(sent, "reason")}
        upload = sent.get("content")
        for name, kind, default in self.bound.inputs.values():
            if name in visit.request.match_info:
                texts[name] = visit.part(name)
            elif kind == list[File]:
                files = (each for each in sent.getall(name, []) if isinstance(each, web.FileField))
                texts[name] = [File(each.filename, each.file.read()) for each in files]
            elif kind == bytes | None:
                texts[name] = upload.file.read() if isinstance(upload, web.FileField) else None
            elif self.bound.takes_several(name):
                texts[name] = sent.getall(name, [])
            elif kind is bytes:
                if not isinstance(upload, web.FileField):
                    raise Invalid("choose a file")
                texts[name] = upload.file.read()
            elif name == "name" and isinstance(upload, web.FileField):
                texts[name] = upload.filename
            elif (text := browser.text_in(sent, name)) or default is msgspec.NODEFAULT:
                texts[name] = text
        return from_texts(texts, self._shape)


class Page(NamedTuple):
    show: Callable[[Visit], Awaitable[web.StreamResponse]]
    forms: Mapping[str, Form] = {}  # by the value of their field `do`


async def serve(console: Console, page: Page, request: web.Request) -> web.StreamResponse:
    token, name = browser.cookie(console, request, "session"), request.match_info["workspace"]
    sent = None
    if request.method == "POST" and token:
        sent = await browser.read_form(request, token)  # it may be slow, so with no connection in hand
    async with console.connection() as conn:
        workspaces = await sessions.workspaces_of(conn, token)
        if workspaces and name not in workspaces:
            raise NotFound("your sign-in does not open this workspace")
        if not (by := await sessions.resume(conn, token, name, console.limits)):
            return _to_sign_in(console, request, sent)
        visit = Visit(console, request, by, token, workspaces)
        if sent is not None:
            visit.form = sent
            if visit.sent not in page.forms:
                raise Invalid("this page has no such form")
            try:
                if response := await page.forms[visit.sent].submit(visit, sent):
                    return response
            except UserError as error:
                visit.error = error
        return await page.show(visit)


def _to_sign_in(console: Console, request: web.Request, sent: browser.Submitted | None) -> web.Response:
    if request.method == "GET":
        return browser.redirect(_with_query("/sign-in", {"next": request.raw_path}))
    unsent = tuple(text for name in _UNSENT_FIELDS if sent and (text := browser.text_in(sent, name)))
    error = "Your session has ended, so nothing was changed. Sign in, and do it again."
    return sign_in.form(console, request, 401, then=request.raw_path, error=error, unsent=unsent)
