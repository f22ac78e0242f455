"""Settles a value that reads two ways, such as 03/04/2026 or 1,234, by the rest of its column."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


class Ambiguous(Exception):
    """Nothing in the column says which reading is meant. The rest of the file is in the same doubt."""

    def __init__(self, doubt: str, setting: str) -> None:
        super().__init__(doubt)
        self.setting = setting  # what a mapping can say to settle it


class Convention:
    """The ways of writing that every value so far agrees with."""

    def __init__(self, ways: Iterable[str]) -> None:
        self.possible = set(ways)

    def observe(self, readings: Mapping[str, object]) -> None:
        if readings:
            self.possible.intersection_update(readings)

    def choices(self, readings: Mapping[str, T], likely: str = "") -> dict[str, T]:
        """The readings that remain, by way of writing: none if the value goes against its column."""
        if not self.possible:  # the column mixes ways, so each value stands alone
            return dict(readings)
        fitting = {way: value for way, value in readings.items() if way in self.possible}
        self.observe(fitting)
        return {likely: fitting[likely]} if likely in fitting else fitting
