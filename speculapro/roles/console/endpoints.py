"""Serves a use case as a route of the management API."""

import re
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

import msgspec
from aiohttp import web

from speculapro.base.errors import Invalid, NotSignedIn, RevisionNeeded
from speculapro.base.text import File
from speculapro.roles.console import downloads
from speculapro.roles.console.binding import Binding, Input, from_texts
from speculapro.roles.console.console import Console
from speculapro.services.postgres.listing import Listing, Page
from speculapro.web.openapi import Operation, path_parts
from speculapro.web.problems import Refusal
from speculapro.web.serving import bearer_key, json_response, read_body
from speculapro.workspace.access import keys

PREFIX = "/v1/"
_PAGING = (Input("limit", int, 100), Input("cursor", str | None, None))
_LISTING = (*_PAGING, Input("backwards", bool, False), Input("format", Literal["json", "csv"], "json"))
_REFUSALS = {
    400: "An input is missing, unknown or wrong.",
    403: "The key has no user, or its user lacks the role.",
    404: "This workspace has no such thing.",
}
_ON_CHANGES = {409: "Not in this state.", 413: "Too large."}
_ON_CLOSING = {412: "It has changed since you read it.", 428: "If-Match is missing."}


class Endpoint:
    """Inputs that are not parts of the path come from a GET's query, or else from a JSON object."""

    def __init__(self, address: str, use_case: Callable[..., Any], summary: str, status: int = 200) -> None:
        self._bound = bound = Binding(use_case)
        self._status, self._only_reads = status, address.startswith("GET ")
        parts = path_parts(address)
        if strangers := set(parts) - bound.inputs.keys():
            raise TypeError(f"{address}: {use_case.__name__} has no parameter {', '.join(sorted(strangers))}")
        self._is_guarded = "revision" in bound.inputs
        self._kind = get_origin(bound.answer)
        answer, more = bound.answer, () if self._only_reads else (Input("reason", str, ""),)
        if self._kind in (Listing, list) and self._only_reads:
            answer = Page[get_args(answer)]  # type: ignore[misc]
            more = _LISTING if self._kind is Listing else _PAGING  # type: ignore[assignment]
        self._path = bound.struct(parts)
        self._sent = bound.struct((name for name in bound.inputs if name not in (*parts, "revision")), *more)
        self.operation = Operation(
            bound.name,
            summary,
            (status, bytes if answer is File else answer, "Done."),
            body=None if self._only_reads else self._sent,
            query=self._sent if self._only_reads else None,
            refusals=_REFUSALS
            | ({} if self._only_reads else _ON_CHANGES)
            | (_ON_CLOSING if self._is_guarded else {}),
            headers={"If-Match": "The ETag that you read: the revision, in quotes."}
            if self._is_guarded
            else {},
            description=bound.description,
        )

    async def serve(self, console: Console, request: web.Request) -> web.StreamResponse:
        if not (key := bearer_key(request)):
            raise NotSignedIn(
                "send `Authorization: Bearer KEY`, with a key from `speculapro keys create --user`"
            )
        if not self._only_reads:  # a body is read only for a user, and with no connection in hand
            async with console.connection() as conn:
                await keys.sign_in(conn, key)
            await read_body(request)
        async with console.connection() as conn:
            by = await keys.sign_in(conn, key)
            given = await self._given(request)
            try:
                result = await self._bound.call(by, given, console.supplied)
            except RevisionNeeded:
                raise RevisionNeeded("send If-Match, with the ETag of the version that you read") from None
            if isinstance(result, File):
                return downloads.file_response(result)
            if isinstance(result, Listing):
                if given["format"] == "csv":
                    name, [row] = request.path.rpartition("/")[2], get_args(self._bound.answer)
                    return await downloads.csv_response(console, request, by, name, result, row)
                result = await result.page(given["limit"], given["cursor"], backwards=given["backwards"])
            elif self._kind is list and self._only_reads:
                result = Page.of(result, given["limit"], given["cursor"])
        response = json_response(result, self._status)
        if revision := getattr(result, "revision", None):
            response.etag = str(revision)
        return response

    async def _given(self, request: web.Request) -> dict[str, Any]:
        query = request.query
        lists = {name: query.getall(name) for name in query if self._bound.takes_several(name)}
        repeated = any(len(query.getall(name)) > 1 for name in query if name not in lists)
        if repeated or (query and not self._only_reads):
            raise Invalid("give each input once: in the query of a GET, and otherwise in the body")
        given = from_texts(dict(request.match_info), self._path)
        if self._only_reads:
            return given | from_texts(dict(query) | lists, self._sent)
        try:
            sent = msgspec.json.decode(await request.read() or b"{}", type=self._sent)
        except msgspec.ValidationError as error:
            raise Invalid(str(error)) from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal(400, "invalid_json", f"the body is not valid JSON ({error})") from None
        return (
            given
            | msgspec.structs.asdict(sent)
            | {"revision": _revision(request.headers.get("If-Match", ""))}
        )


def _revision(tag: str) -> int | None:
    """`*` says nothing of what was read. A proxy that compresses may have made the tag weak."""
    if tag.strip() in ("", "*"):
        return None
    match = re.fullmatch(r'(?:W/)?"?([0-9]{1,18})"?', tag.strip())
    return int(match[1]) if match else 0
