"""A whole listing as CSV, for an auditor to take away."""

import asyncio
import csv
import io
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from speculapro.base.text import csv_cell
from speculapro.services.postgres.listing import Listing
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

_CHUNK_CHARS = 1 << 16


async def export(
    by: Requester, name: str, listing: Listing[Any], row: type[msgspec.Struct]
) -> AsyncIterator[str]:
    """Logs the export, then gives its text in parts."""
    by.require("export")
    await listing.first()  # so that a bad filter is refused, and not logged
    filters = msgspec.structs.asdict(listing.filters) if listing.filters else {}
    async with by.transaction():
        await audit.record(by, "export", name, after={key: v for key, v in filters.items() if v is not None})
    return _chunks(listing, row.__struct_fields__)


async def _chunks(listing: Listing[Any], columns: tuple[str, ...]) -> AsyncIterator[str]:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    async for row in listing:
        writer.writerow(csv_cell(getattr(row, column)) for column in columns)
        if text.tell() > _CHUNK_CHARS:
            yield text.getvalue()
            text.truncate(text.seek(0))
            await asyncio.sleep(0)  # a quick reader never makes the writer wait, and others have requests too
    yield text.getvalue()
