"""The words of one list, and which of them are like the words of a name, or like its joins and splits."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from speculapro.names.kernel.likeness import Spellings, Word, end_size, slips_allowed
from speculapro.names.kernel.pairing import Listed, Near, Piece, near_words
from speculapro.names.words import word

_RARE_UP_TO = 5  # entries that have a word
_MOST_JOINED = 4
_PREFIXES = ("al", "el", "bin", "ben", "de", "van", "ould")


class Lexicon:
    def __init__(self) -> None:
        self._listed: dict[tuple[str, float, bool, str], Listed] = {}
        self._by_key: dict[str, list[Listed]] = defaultdict(list)
        self._by_end: dict[tuple[str, int], Spellings] = defaultdict(Spellings)
        self._near = lru_cache(maxsize=20_000)(self._find_near)
        self._parts = lru_cache(maxsize=10_000)(self._find_parts)

    def add(self, word: Word, name: int, entrys_first_name: int) -> Listed:
        if (
            listed := self._listed.get(key := (word.text, word.weight, word.lacks_vowels, word.known_as))
        ) is None:
            listed = self._listed[key] = self._register(word)
        if not listed.names or listed.names[-1] < entrys_first_name:
            listed.entries += 1
            listed.weight = min(word.weight, max(0.35, 1 - 0.3 * math.log10(listed.entries / _RARE_UP_TO)))
        listed.names.append(name)
        return listed

    def _register(self, word: Word) -> Listed:
        listed = Listed(word)
        for form in {word.text, word.sound}:
            if form not in self._by_key:
                for size in {end_size(len(form) + change) for change in (-1, 0, 2)}:
                    for end in _ends(form, size):
                        self._by_end[end, len(form)].add(form)
            self._by_key[form].append(listed)
        self._by_key[f"*{word.consonants}"].append(listed)
        if word.known_as:
            self._by_key[f"={word.known_as}"].append(listed)
        return listed

    def pieces(self, words: Sequence[Word]) -> tuple[list[Piece], list[Piece]]:
        """A piece for each word; and those again, with the joins and splits that the list has."""
        starts = [0, *accumulate([each.size for each in words])]
        wholes, others = [], []
        for at, each in enumerate(words):
            start, text = starts[at], each.text
            wholes.append(Piece(each, start, starts[at + 1], "", self._near(each, True)))
            if each.company_form:
                continue
            for end in range(at + 2, min(at + _MOST_JOINED, len(words)) + 1):
                text += words[end - 1].text
                if near := self._near_without_slips(joined := word(text, each.lacks_vowels)):
                    others.append(Piece(joined, start, starts[end], "joined", near, end - at))
            for part, first, last, near in self._parts(each):
                others.append(Piece(part, start + first, start + last, "split", near))
        return wholes, wholes + others

    def _near_without_slips(self, asked: Word) -> list[Near]:
        keys = self._by_key
        is_listed = asked.sound in keys or asked.text in keys or f"={asked.known_as}" in keys
        return self._near(asked, False) if is_listed else []

    def _find_near(self, asked: Word, may_slip: bool) -> list[Near]:
        keys = [asked.text, asked.sound, f"={asked.known_as}"]
        if may_slip:
            keys.append(f"*{asked.consonants}")
            for form in dict.fromkeys((asked.text, asked.sound)):
                most = slips_allowed(len(form))
                for end in _ends(form, end_size(len(form))):
                    for length in range(len(form) - most, len(form) + most + 1):
                        if spellings := self._by_end.get((end, length)):
                            keys += spellings.within(form, most)
        return near_words(asked, dict.fromkeys([each for key in keys for each in self._by_key.get(key, ())]))

    def _find_parts(self, whole: Word) -> list[tuple[Word, int, int, list[Near]]]:
        """Two words written as one, of which the list has at least one in that very spelling."""
        text, keys, parts = whole.text, self._by_key, []
        if whole.known_as and not text.startswith(("abd", "abu", "al")):
            return []
        for cut in range(2, len(text) - 1):
            # In Abdulatif and Nurullah, one letter serves both words.
            for start in (cut, cut - 1) if text[cut - 1] in "lrsd" else (cut,):
                if not (text[:cut] in _PREFIXES or text[:cut] in keys or text[start:] in keys):
                    continue
                tail = word(text[start:], whole.lacks_vowels)
                if not (near_tail := self._near_without_slips(tail)):
                    continue
                if text[:cut] in _PREFIXES:
                    parts.append((tail, 0, len(text), near_tail))
                if near_head := self._near_without_slips(head := word(text[:cut], whole.lacks_vowels)):
                    parts += [(head, 0, cut, near_head), (tail, cut, len(text), near_tail)]
        return parts


def _ends(form: str, size: int) -> tuple[str, str]:
    return f"{form[:size]}-", f"-{form[-size:]}"
