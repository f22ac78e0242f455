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
    by: Requester,
    content: bytes,
    kind: str | None = None,
    *,
    source: str | None = None,
    replace: bool = False,
    mapping: str | None = None,
) -> ImportedFile:
    """A CSV, JSON Lines or xlsx file, whole or not at all. `kind` is for rows that give none.

    A `source` replaces only its own designations. With `replace`, parties that the file lacks lose them too.
    `mapping` is the text of a mapping file.
    """
    by.require("write_rules")
    require_filter_in(PARTY_KINDS, kind=kind)
    source_name = source_named(source)
    notes: list[str] = []
    with TemporaryDirectory(prefix="speculapro-upload-") as directory:
        path, mapping_path = Path(directory, "file"), None
        path.write_bytes(content)
        if mapping and mapping.strip():
            (mapping_path := Path(directory, "mapping")).write_text(mapping, encoding="utf-8")
        try:
            updates = await asyncio.to_thread(
                read_party_file, path, by.workspace, kind, notes.append, source=source, mapping=mapping_path
            )
        except Invalid as error:
            raise Invalid(_without_paths(str(error), path)) from None
    done = await import_parties(by, updates, replace=replace)
    said = [*map(spell, remarks(done, source_name)), *(_without_paths(each, path) for each in notes)]
    return ImportedFile(**msgspec.structs.asdict(done), notes=said)


def _without_paths(message: str, path: Path) -> str:
    return message.replace(f"{path}: ", "").replace(f"{path}:", "line ").replace(f"{path.parent}/", "")
