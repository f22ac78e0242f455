"""The test's end of tests/faults/tripwire."""

import signal
import uuid
from pathlib import Path

from tests.support.stack import eventually


class Tripwire:
    def __init__(self, directory: Path) -> None:
        self._file = directory / f"tripwire-{uuid.uuid4().hex}"
        hook = Path(__file__).parents[1] / "faults" / "tripwire"
        self.env = {"PYTHONPATH": str(hook), "TRIPWIRE": str(self._file)}

    def arm(self, point: str, how: signal.Signals = signal.SIGKILL) -> None:
        draft = self._file.with_name(f"draft-{self._file.name}")
        draft.write_text(f"{point} {how.name}")
        draft.rename(self._file)

    def victim(self) -> int:
        """Wait for a worker to trip, and return its PID."""
        [taken] = eventually(lambda: list(self._file.parent.glob(f"{self._file.name}.*")))
        taken.unlink()
        return int(taken.suffix[1:])

    def trip(self, point: str, how: signal.Signals = signal.SIGKILL) -> int:
        self.arm(point, how)
        return self.victim()
