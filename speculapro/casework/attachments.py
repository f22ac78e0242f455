"""Files kept with a case. Only retention and erasure touch one. None is ever opened or shown."""

import hashlib
import re
from datetime import datetime
from uuid import UUID, uuid4

import msgspec

from speculapro.base.errors import Invalid, NotFound, TooLarge
from speculapro.base.text import File, checked_text
from speculapro.casework import changes
from speculapro.casework.case_actions import noted
from speculapro.casework.cases import Case, find_case, lock_open_case
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
MAX_BYTES = 10 << 20
_MAX_NAME_CHARS = 255


class Attachment(msgspec.Struct):
    id: UUID
    name: str
    size: int
    sha256: str
    added_by: str
    at: datetime


async def attach(by: Requester, id: str | UUID, name: str, content: bytes) -> Case:
    await keep(by, id, name, content)
    return await find_case(by, id)


async def keep(by: Requester, id: str | UUID, name: str, content: bytes) -> Attachment:
    by.require("casework")
    # Only the last part of a path, and nothing that hides or reorders the characters around it.
    name = checked_text("name", re.split(r"[/\\]", name)[-1], _MAX_NAME_CHARS)
    name = "".join(char if char.isprintable() else "_" for char in name)
    if len(content) > MAX_BYTES:
        raise TooLarge(f"{name} is over {MAX_BYTES >> 20} MiB, the limit for an attachment")
    if not content:
        raise Invalid(f"{name} is empty")
    facts = {"attachment": uuid4(), "name": name, "sha256": hashlib.sha256(content).hexdigest()}
    async with by.transaction():
        case = await find_case(by, id)
        # Before the lock, for which the stream may wait.
        await by.execute(SQL["add"], **facts, case=case.id, content=content, actor=by.actor.name)
        case = await lock_open_case(by, case.id)
        await changes.update(by, "case", case.id)
        await noted(by, case, "attached", "attach", {**facts, "size": len(content)})
        return next(each for each in await of_case(by, case.id) if each.id == facts["attachment"])


async def of_case(by: Requester, case: UUID) -> list[Attachment]:
    return await by.fetch_all(Attachment, SQL["list"], case=case)


async def download(by: Requester, id: str | UUID, attachment: str) -> File:
    case = await find_case(by, id)
    wanted = await rows.find_id(
        by.conn, by.workspace.id, "attachments", "attachment", attachment, "cases show"
    )
    for file in await by.fetch_all(File, SQL["content"], case=case.id, id=wanted):
        return file
    raise NotFound(f"case {case.id} has no attachment {wanted}")
