"""A listed party, and a name's match with one."""

import re

import msgspec
from xxhash import xxh3_64_hexdigest

THRESHOLD = 0.8
LOWEST_SCORE = 0.7  # a weaker likeness is not looked for, and reads as 0
MAX_NAME_CHARS = 1000
is_list_name = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}").fullmatch


class Entry(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    entry: str  # the list's own reference
    name: str
    kind: str = ""  # person, organisation, vessel and so on
    aliases: tuple[str, ...] = ()
    weak_aliases: tuple[str, ...] = ()  # that the publisher says are not enough to identify the party
    birth_dates: tuple[str, ...] = ()  # as written
    nationalities: tuple[str, ...] = ()
    programmes: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        """Of what tells who it is, in whatever order the publisher gives that."""
        facts = (self.aliases, self.weak_aliases, self.birth_dates, self.nationalities)
        return xxh3_64_hexdigest(msgspec.json.encode([self.name, self.kind, *map(sorted, facts)]))

    @property
    def name_count(self) -> int:
        return 1 + len(self.aliases) + len(self.weak_aliases)


class Match(msgspec.Struct, frozen=True, kw_only=True):
    query: str
    list: str
    entry: str
    name: str  # the entry's main one
    score: float
    listed_as: str  # the name or alias that matched
    why: str
    birth_dates: tuple[str, ...]
    nationalities: tuple[str, ...]
    programmes: tuple[str, ...]
    digest: str  # of the entry as it then was
