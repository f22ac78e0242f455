"""Finds the listed names that are like a given one, without comparing it with them all."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby

from speculapro.names import births
from speculapro.names.entries import LOWEST_SCORE, Entry, Match
from speculapro.names.kernel.likeness import Word
from speculapro.names.kernel.pairing import Listed, Search, ratio
from speculapro.names.lexicon import Lexicon
from speculapro.names.words import word, words_of

_WEAK_ALIAS, _WEAK_WORD = 0.85, 0.75  # of the score: an alias of several words, and of one
_MOST_FACTS = 20  # of each kind, since a hit keeps them
_BRACKETS = re.compile(r"\([^)]*\)")


class Index:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._lexicon = Lexicon()
        self._names: list[list[Listed]] = []
        self._origins: list[tuple[Entry, str, float]] = []  # each name's entry, text, and how far it counts
        self._shapes = bytearray()
        self._searching = threading.Lock()
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        """Before the first search."""
        first = len(self._names)
        for text, words, trust in _spellings_of(entry):
            self._names.append([self._lexicon.add(each, len(self._names), first) for each in words])
            self._origins.append((entry, text, trust))
            sizes = [each.size for each in words if not each.is_minor]
            self._shapes.extend((min(255, len(sizes) - sizes.count(1)), min(255, sizes.count(1))))

    def matches(
        self, name: str, birth_date: str = "", least: float = LOWEST_SCORE, most: int | None = None
    ) -> list[Match]:
        """The best first, with one for an entry. Their `list` is left empty."""
        if not self._names:
            return []
        support = births.MOST_SUPPORT * bool(birth_date)
        with self._searching, closing(Search(*self._lexicon.pieces(words_of(name)))) as search:
            found = []
            for number, shared, cost, factor in search.run(self._names, self._shapes, support, least - 0.001):
                entry, _, trust = self._origins[number]
                birth = births.compare(birth_date, entry.birth_dates)
                score = round(ratio(shared + birth.support, cost + birth.cost) * factor * trust, 3)
                if score >= least:
                    found.append((-score, entry.entry, number, birth.words))
            best = {each[1]: each for each in sorted(found, reverse=True)}
            return [
                self._match(search, name, -score, number, born)
                for score, _, number, born in sorted(best.values())[:most]
            ]

    def _match(self, search: Search, name: str, score: float, number: int, born: str) -> Match:
        entry, text, trust = self._origins[number]
        why = [*_explained(search, self._names[number]), "the list calls this alias weak" * (trust < 1), born]
        return Match(
            query=name,
            list="",
            entry=entry.entry,
            name=entry.name,
            score=score,
            listed_as=text,
            why="; ".join(filter(None, why)),
            birth_dates=entry.birth_dates[:_MOST_FACTS],
            nationalities=entry.nationalities[:_MOST_FACTS],
            programmes=entry.programmes[:_MOST_FACTS],
            digest=entry.digest,
        )


def _explained(search: Search, listed: list[Listed]) -> Iterator[str]:
    """Clauses, of which some are empty."""

    def naming(label: str, texts: list[str]) -> str:
        return f"{label}: {', '.join(texts)}" if texts else ""

    search.pair(listed)
    pairs = [(link, each) for link, each in zip(search.links, listed, strict=True) if link]
    pairs = sorted(
        (pair for pair in pairs if not pair[1].word.is_minor), key=lambda pair: pair[0].piece.start
    )
    yield naming("the same", [each.word.text for link, each in pairs if not (link.how or link.piece.how)])
    for link, each in pairs:
        if how := ", ".join(filter(None, (link.piece.how, link.how))):
            yield f"{' for '.join(dict.fromkeys((link.piece.word.text, each.word.text)))} ({how})"
    yield naming("only in the screened name", [each.text for each in search.only_asked])
    yield naming("only in the listed name", [each.text for each in search.only_listed])
    common = [each.word.text for _, each in pairs if each.word.known_as or each.weight < each.word.weight]
    yield naming("common, so weighing less", common)
    yield "the words are in another order" * search.is_reordered
    yield "the company forms differ" * search.forms_differ


def _spellings_of(entry: Entry) -> Iterator[tuple[str, list[Word], float]]:
    """Each name also without what it has in brackets, and with A.B.C. as one word."""
    seen = set()
    for text in (entry.name, *entry.aliases, *entry.weak_aliases):
        is_weak = text in entry.weak_aliases and text != entry.name and text not in entry.aliases
        words = words_of(text)
        for variant in (words, words_of(_BRACKETS.sub(" ", text)) if "(" in text else [], _acronyms(words)):
            if variant and (key := tuple(each.text for each in variant)) not in seen:
                seen.add(key)
                is_one_word = sum(not each.is_minor for each in variant) < 2
                yield text, variant, 1.0 if not is_weak else _WEAK_WORD if is_one_word else _WEAK_ALIAS


def _acronyms(words: list[Word]) -> list[Word]:
    if sum(len(each.text) == 1 for each in words) < 2:
        return []
    runs = ((is_letter, list(run)) for is_letter, run in groupby(words, lambda each: len(each.text) == 1))
    return [
        each
        for is_letter, run in runs
        for each in ([word("".join(w.text for w in run))] if is_letter else run)
    ]
