"""What the supervisor runs. A role is a row here and a package of its name, whose role.py has `run`."""

from typing import NamedTuple


class Role(NamedTuple):
    runs_rules: bool
    workers: int | None = 1  # by default; None means SP_STREAM_WORKERS


ROLES = {
    "stream": Role(runs_rules=True, workers=None),
    "persist": Role(runs_rules=False),
    "api": Role(runs_rules=True),
}
