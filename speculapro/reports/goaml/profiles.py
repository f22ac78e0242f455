"""The profile and schema that a workspace keeps, so that officers need no files."""

import asyncio
import hashlib
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from speculapro.base.errors import Action, Invalid, NotFound
from speculapro.base.yaml_file import read_text
from speculapro.reports.goaml import schema as schemas
from speculapro.reports.goaml.profile import Profile, read_profile
from speculapro.reports.goaml.schema import Schema
from speculapro.services.postgres import rows
from speculapro.services.postgres.sql import load_queries
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)


class Unit(NamedTuple):
    """All that is needed to write for one financial intelligence unit."""

    profile: Profile
    schema: Schema


class KeptProfile(msgspec.Struct):
    profile: str
    schema_sha256: str
    set_at: datetime
    set_by: str


def read_files(path: Path) -> tuple[str, bytes]:
    """A profile, and the schema that it names."""
    text = read_text(path)
    if not (name := read_profile(text, str(path)).schema_path):
        raise Invalid(
            f"{path}: schema is missing; name the unit's XSD file, which may lie beside the profile"
        )
    try:
        with (path.parent / name).open("rb") as file:
            return text, file.read(schemas.MAX_BYTES + 1)
    except OSError as error:
        raise Invalid(f"{path}: its schema {name}: {error.strerror}") from None


def unit_of(profile: str, schema: bytes) -> Unit:
    return Unit(read_profile(profile, "the profile"), Schema(schema, "the schema"))


async def set_profile(by: Requester, profile: str, schema: bytes | None = None) -> KeptProfile:
    """`profile` is the YAML, and `schema` the unit's XSD. Without one, the schema that is kept stays."""
    by.require("set_up_reports")
    async with by.transaction():
        before = await by.fetch_all(rows.untyped, SQL["read"])
        if not (schema := schema or (before[0]["schema"] if before else None)):
            raise Invalid("give the unit's schema too")
        await asyncio.to_thread(unit_of, profile, schema)
        await by.execute(SQL["store"], profile=profile, schema=schema, by=by.actor.name)
        kept = await show_profile(by)
        after = {"profile": profile, "schema_sha256": kept.schema_sha256}
        await audit.record(by, "report.set_profile", "goaml", after=after)
        return kept


async def show_profile(by: Requester) -> KeptProfile:
    by.require("set_up_reports")
    for row in await by.fetch_all(rows.untyped, SQL["read"]):
        return KeptProfile(schema_sha256=hashlib.sha256(row.pop("schema")).hexdigest(), **row)
    raise _none_kept(by)


async def kept_unit(by: Requester) -> Unit:
    for row in await by.fetch_all(rows.untyped, SQL["read"]):
        return await asyncio.to_thread(unit_of, row["profile"], row["schema"])
    raise _none_kept(by)


def _none_kept(by: Requester) -> NotFound:
    return NotFound(f"{by.workspace.name} has no goAML profile yet; see ", Action("reports set-profile"))
