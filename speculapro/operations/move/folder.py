"""An export's files: pieces of tables, the device key, and a manifest that has the digest of each."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from uuid import UUID

import msgspec
import zstandard

from speculapro.base.errors import Conflict, Invalid, Unavailable

FORMAT = 1
MANIFEST = "manifest.json"
SEAL = "manifest.sha256"
_UNFINISHED = "unfinished"
_OWN_NAME = re.compile(r".+\.\d{6,}\.zst|manifest\.json|manifest\.sha256")


class File(msgspec.Struct):
    name: str
    sha256: str


class TableFiles(msgspec.Struct):
    columns: list[str]
    rows: int = 0
    files: list[File] = []


class Position(msgspec.Struct):
    """The source has dealt with the workspace's records before this place."""

    topic_id: str
    partition: int
    next_offset: int


class _Versioned(msgspec.Struct):
    format: int
    release: str


class Manifest(_Versioned):
    migrations: list[str]
    name: str
    id: UUID
    generation: int
    exported_at: datetime
    next_transaction: int  # of the source's server, to which `stored_by` and `horizon` are relative
    positions: list[Position]
    cautions: list[str]
    device_key: File
    tables: dict[str, TableFiles]

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Starts afresh in a folder that is new, is empty or has an interrupted export."""
        path, mark = self.path, self.path / _UNFINISHED
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not mark.exists() and any(each.name != "lost+found" for each in path.iterdir()):
                raise Conflict(f"{path} is not empty; export to a new folder")
            path.chmod(0o700)
            with mark.open("a") as held:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for each in path.iterdir():
                    if _OWN_NAME.fullmatch(each.name):
                        each.unlink()
                yield
                mark.unlink()
                directory = os.open(path, os.O_RDONLY)
                os.fsync(directory)
                os.close(directory)
        except BlockingIOError:
            raise Conflict(f"another export is writing to {path}") from None
        except OSError as error:
            raise Unavailable(f"cannot write to {path}: {error.strerror}") from None

    def add(self, stem: str, number: int, content: bytes | bytearray) -> File:
        return self._write(f"{stem}.{number:06}.zst", zstandard.compress(content))

    def seal(self, manifest: Manifest) -> str:
        """Returns the manifest's digest, which stands for the whole export."""
        digest = self._write(MANIFEST, msgspec.json.format(msgspec.json.encode(manifest))).sha256
        self._write(SEAL, f"{digest}  {MANIFEST}\n".encode())
        return digest

    def _write(self, name: str, content: bytes) -> File:
        with open(self.path / name, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # the source may be deleted next
        return File(name, sha256(content).hexdigest())

    def manifest(self) -> tuple[Manifest, str]:
        """With its digest."""
        if os.access(self.path / _UNFINISHED, os.F_OK):
            raise Invalid(f"the export in {self.path} did not finish; export again")
        digest = self._read(SEAL)[:64].decode(errors="replace")
        content = self.checked(File(MANIFEST, digest))
        try:
            made = msgspec.json.decode(content, type=_Versioned)
            if made.format != FORMAT:
                raise Invalid(
                    f"{self.path} has format {made.format}, from speculapro {made.release},"
                    f" and this release reads format {FORMAT}; upgrade speculapro"
                )
            return msgspec.json.decode(content, type=Manifest), digest
        except msgspec.DecodeError as error:
            raise Invalid(f"{self.path / MANIFEST} is not an export's manifest: {error}") from None

    def content(self, file: File) -> bytes:
        return zstandard.decompress(self.checked(file))

    def checked(self, file: File) -> bytes:
        if sha256(content := self._read(file.name)).hexdigest() != file.sha256:
            raise Invalid(
                f"{self.path / file.name} does not match its digest, so it was cut off or changed;"
                " copy the export again"
            )
        return content

    def _read(self, name: str) -> bytes:
        path = self.path / Path(name).name
        try:
            return path.read_bytes()
        except OSError as error:
            raise Invalid(
                f"cannot read {path}: {error.strerror}; give the folder of a whole export"
            ) from None
