"""A local service: one or more processes, and the settings that reach them."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Self

import msgspec

from speculapro.base.errors import Conflict
from speculapro.servers.process import Launch, Process


class Manifest(msgspec.Struct):
    kind: str  # such as "sentinel" or "apache"
    env: dict[str, str]
    launches: list[Launch]
    superuser_url: str = ""  # apart from `env`, since nothing that runs on the server may need it


def unused(data: Path) -> Path:
    """The place for a new server's data, which `delete` will remove: it must not hold anything else."""
    if data.exists():
        raise Conflict(f"{data} is in the way; move it, or choose another directory")
    data.parent.mkdir(parents=True, exist_ok=True)
    return data


class Server:
    """Its data is in DIRECTORY/NAME. A tied server ends with the process that started it."""

    name: ClassVar[str]

    def __init__(self, directory: Path, manifest: Manifest, *, tied: bool) -> None:
        self.directory = directory
        self.kind = manifest.kind
        self.env = manifest.env
        self.processes = [Process(directory, launch) for launch in manifest.launches]
        self._manifest = manifest
        self._tied = tied

    @classmethod
    def find(cls, directory: Path) -> Self | None:
        """The server that an earlier command saved here."""
        path = directory / f"{cls.name}.json"
        try:
            return cls(directory, msgspec.json.decode(path.read_bytes(), type=Manifest), tied=False)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise Conflict(f"cannot read {path}: {error.strerror}; is it another user's stack?") from None
        except msgspec.DecodeError:
            raise Conflict(f"{path} does not describe a local server; choose another directory") from None

    def save(self) -> None:
        path = self.directory / f"{self.name}.json"
        path.touch(mode=0o600)
        path.write_bytes(msgspec.json.encode(self._manifest))

    @property
    def pids(self) -> list[int]:
        return [pid for process in self.processes if (pid := process.pid)]

    def start(self) -> Self:
        """Start whichever processes are not running, on their old ports and data, and wait for them."""
        stopped = [process for process in self.processes if process.pid is None]
        try:
            for process in stopped:
                process.start(tied=self._tied)
                process.wait_for_log(process.launch.ready_text)
            self._finish_starting()
        except BaseException:
            for process in stopped:
                process.stop()
            raise
        return self

    def start_new(self, prepare: Callable[[], object] = lambda: None) -> Self:
        """The first start. If it fails, nothing stays behind to be in the way of the next try."""
        try:
            prepare()
            return self.start()
        except BaseException:
            self._delete_data()
            raise

    def _finish_starting(self) -> None:
        """Whatever the processes need, once each is up, before they serve together."""

    def stop(self) -> None:
        """Make it unreachable and keep its data, as an outage would."""
        self.shut_down()

    def shut_down(self) -> None:
        for process in reversed(self.processes):
            process.stop()

    def delete(self) -> None:
        self.shut_down()
        self._delete_data()
        for path in (self.directory / f"{self.name}.json", *(each.log for each in self.processes)):
            path.unlink(missing_ok=True)

    def _delete_data(self) -> None:
        data = self.directory / self.name
        shutil.rmtree(data.resolve(), ignore_errors=True)
        data.unlink(missing_ok=True)  # if it was a link

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()
