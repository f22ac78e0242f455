"""A screening list as rules use it: the best match that nobody has cleared."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
from xxhash import xxh3_128_hexdigest

from speculapro.names.entries import LOWEST_SCORE, Entry, Match

if TYPE_CHECKING:
    from speculapro.names.index import Index


class KeptMatch(Match, frozen=True, kw_only=True):
    """As a hit keeps it."""

    mark: str  # the same until the party, its name or birth date, or the entry changes


class Watchlist:
    def __init__(self, name: str, index: "Index", cleared: frozenset[str] = frozenset()) -> None:
        self.name = name
        self.index = index
        self._cleared = cleared
        self._best = lru_cache(maxsize=20_000)(lambda name, born: index.matches(name, born, most=1))

    def matches(self, whose: str, name: str, birth_date: str, least: float = LOWEST_SCORE) -> list[KeptMatch]:
        """`whose` names the party, since a match that is cleared for one says nothing of a namesake."""
        found = (self._kept(each, whose, birth_date) for each in self.index.matches(name, birth_date, least))
        return [each for each in found if each.mark not in self._cleared]

    def best(self, whose: str, name: str, birth_date: str) -> KeptMatch | None:
        if not (found := self._best(name, birth_date)):
            return None
        if (first := self._kept(found[0], whose, birth_date)).mark not in self._cleared:
            return first
        return next(iter(self.matches(whose, name, birth_date)), None)

    def _kept(self, match: Match, whose: str, birth_date: str) -> KeptMatch:
        sides = (whose, match.query.casefold().split(), birth_date, self.name, match.entry, match.digest)
        mark = xxh3_128_hexdigest(msgspec.json.encode(sides))
        return KeptMatch(**msgspec.structs.asdict(msgspec.structs.replace(match, list=self.name)), mark=mark)


Watchlists = Mapping[str, Watchlist]


def watchlist_of(name: str, entries: Iterable[Entry]) -> Watchlist:
    from speculapro.names.index import Index  # most processes never screen

    return Watchlist(name, Index(entries))
