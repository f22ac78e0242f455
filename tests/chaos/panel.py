"""A few words of memory that a worker shares with the run that breaks it."""

import mmap
from ctypes import Structure, c_int64, sizeof
from pathlib import Path

ACTIONS = ("crash", "kill", "pause", "freeze", "leave")
# Few, since a worker that starts reads each one's last batch again, and here they start often.
PARTITIONS = 12


class Panel(Structure):
    """It outlasts the worker, whose successor takes it over."""

    _fields_ = (
        ("pid", c_int64),
        ("busy", c_int64),  # the worker has work in hand
        ("awaits", c_int64),  # how often its tasks have been suspended while it was busy
        ("action", c_int64),  # an index into ACTIONS
        ("trip_at", c_int64),  # the value of `awaits` at which to act
        ("tripped_at", c_int64),  # the `trip_at` that was last acted on
        ("away", c_int64),  # a new worker does not start until this is cleared
        ("done", c_int64 * PARTITIONS),  # its role's progress in PostgreSQL, a moment ago
    )

    @classmethod
    def at(cls, path: Path) -> "Panel":
        with path.open("a+b") as file:
            file.truncate(sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))
