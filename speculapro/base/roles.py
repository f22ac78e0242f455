"""The roles. Each is a row here and a package of its name in `roles`, whose role.py has `run`."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from speculapro.base.settings import Settings


class Role(NamedTuple):
    runs_rules: bool
    workers: int | None = 1  # by default; None means SP_STREAM_WORKERS
    group: Callable[[Settings], str] | None = None  # its consumer group, if it reads the topic
    needs: tuple[str, ...] = ()  # the settings that it cannot start without, if not all


ROLES = {
    "stream": Role(runs_rules=True, workers=None, group=attrgetter("stream_group")),
    "persist": Role(runs_rules=False, group=attrgetter("persist_group")),
    "api": Role(runs_rules=True),
    "console": Role(runs_rules=True),
    "worker": Role(runs_rules=False, needs=("SP_DB_URL",)),  # its children run them
}
GROUP_OF = {name: role.group for name, role in ROLES.items() if role.group}
READERS = tuple(GROUP_OF)
