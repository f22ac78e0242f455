"""Answers that a browser saves, and never shows."""

import asyncio
import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import msgspec
from aiohttp import web

from speculapro.base.errors import Unavailable
from speculapro.base.text import File
from speculapro.roles.console.console import Console
from speculapro.services.postgres.listing import Listing
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.exports import export

_STALL_LIMIT_S = 60.0  # a reader who stops must not keep a connection and an export's place


def _headers(name: str, content_type: str) -> dict[str, str]:
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", name)
    return {
        "Content-Type": content_type,
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }


def file_response(file: File) -> web.Response:
    return web.Response(body=file.content, headers=_headers(file.name, "application/octet-stream"))


async def csv_response(
    console: Console,
    request: web.Request,
    by: Requester,
    name: str,
    listing: Listing[Any],
    row: type[msgspec.Struct],
) -> web.StreamResponse:
    if console.exporting.locked():
        raise Unavailable("two exports are already running; try again when one has ended")
    async with console.exporting:
        chunks = await export(by, name, listing, row)
        file_name = f"{by.workspace.name}-{name}-{datetime.now(UTC):%Y-%m-%d}.csv"
        response = web.StreamResponse(headers=_headers(file_name, "text/csv; charset=utf-8"))
        await response.prepare(request)
        async for chunk in chunks:
            try:
                async with asyncio.timeout(_STALL_LIMIT_S):
                    await response.write(chunk.encode())
            except TimeoutError:
                raise Unavailable("the export was not being read") from None
        await response.write_eof()
    return response
