"""Imports a party file that was sent, and so has no path."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from speculapro.base.errors import Invalid, require_filter_in, spell
from speculapro.records.entities import PARTY_KINDS
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.designations import source_named
from speculapro.workspace.parties.party_file import read_party_file
from speculapro.workspace.parties.party_import import Imported, import_parties, remarks


class ImportedFile(Imported):
    notes: list[str] = msgspec.field(default_factory=list)  # such as the columns that were not read


async def import_file(
    by: Requester, content: bytes, kind: str | None = None, source: str | None = None, replace: bool = False
) -> ImportedFile:
    """A CSV, JSON Lines or xlsx file, whole or not at all. `kind` is for rows that give none.

    A `source` replaces only its own designations. With `replace`, parties that the file lacks lose them too.
    """
    by.require("write_rules")
    require_filter_in(PARTY_KINDS, kind=kind)
    notes: list[str] = []
    with TemporaryDirectory(prefix="speculapro-upload-") as directory:
        path = Path(directory, "file")
        path.write_bytes(content)
        try:
            updates = await asyncio.to_thread(
                read_party_file, path, by.workspace, kind, notes.append, source=source
            )
        except Invalid as error:
            raise Invalid(str(error).replace(f"{path}:", "line ", 1).replace("line  ", "", 1)) from None
    done = await import_parties(by, updates, replace=replace)
    notes = [
        *map(spell, remarks(done, source_named(source))),
        *(each.replace(f"{path}: ", "") for each in notes),
    ]
    return ImportedFile(**msgspec.structs.asdict(done), notes=notes)
