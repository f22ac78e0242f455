"""A few words of memory that a worker shares with the run that breaks it."""

import ctypes
import mmap
from pathlib import Path

ACTIONS = ("crash", "kill", "pause", "freeze", "leave")


class Panel(ctypes.Structure):
    """It outlasts the worker, whose successor takes it over."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            "pid",
            "busy",  # the worker has work in hand
            "awaits",  # how often its tasks have been suspended while it was busy
            "action",  # an index into ACTIONS
            "trip_at",  # the value of `awaits` at which to act
            "tripped_at",  # the `trip_at` that was last acted on
            "away",  # a new worker does not start until this is cleared
        )
    )

    @classmethod
    def at(cls, path: Path) -> "Panel":
        with path.open("a+b") as file:
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))
