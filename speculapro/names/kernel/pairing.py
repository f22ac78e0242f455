# cython: boundscheck=False, wraparound=False
"""Pairs the words of two names, and weighs what they share against what it costs to call them one."""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import cython

if not cython.compiled:  # otherwise the .pxd file supplies them
    from speculapro.names.kernel.likeness import Word, likeness

_REGROUPED = cython.declare(cython.double, 0.02)  # for words that are joined, split or in another order
_OTHER_FORM = cython.declare(cython.double, 0.35)
_INITIAL_COST = cython.declare(cython.double, 0.12)
_INITIAL_WEIGHT = cython.declare(cython.double, 0.15)
_CONTRADICTED = cython.declare(cython.double, 0.78)  # of the score, if each has a word that the other lacks
_LEAST_OMISSION = cython.declare(cython.double, 0.15)
_STEPS = cython.declare(cython.double, 20)  # to 1 of weight, in a byte
_GAIN_STEPS = cython.declare(cython.double, 50)
_DOUBT = cython.declare(cython.double, 0.3)  # with little shared, even equal names may be two people's
_EQUAL = cython.declare(cython.double, 0.56)  # at least shared by equal names of several words: a match


def ratio(shared: float, cost: float) -> float:
    return shared / (shared + cost + _DOUBT * max(0.0, 1.0 - shared))


def _best_case(
    alike: cython.int, shared: float, asked: cython.int, listed: cython.int, initials: cython.int
) -> float:
    """A score that a name cannot pass. `asked` and `listed` are the words that no initial can stand for."""
    only_asked: cython.int = max(0, asked - alike)
    only_listed: cython.int = max(0, listed - alike)
    contradictions: cython.int = min(only_asked, only_listed)
    if not _are_comparable(alike + initials, only_asked, only_listed):
        return 0.0
    if not (only_asked or only_listed):
        shared = max(shared, _EQUAL)
    best: cython.double = ratio(
        shared + _INITIAL_WEIGHT * initials, _LEAST_OMISSION * (only_asked + only_listed)
    )
    return best * _CONTRADICTED if contradictions else best


def _are_comparable(paired: cython.int, only_asked: cython.int, only_listed: cython.int) -> bool:
    """One word makes no match with a longer name, and two make none if the third is another."""
    contradictions: cython.int = min(only_asked, only_listed)
    return contradictions < 2 and paired >= (3 if contradictions else 2 if only_asked or only_listed else 1)


@cython.final
@cython.cclass
class Listed:
    """A word of one list."""

    def __init__(self, word: Word) -> None:
        self.word = word
        self.weight = word.weight  # less, if the list has it often
        self.entries = 0  # that have it
        self.names = array("i")  # the numbers of those that have it
        self.links: list[Link] | None = None  # during a search


@cython.final
@cython.cclass
class Near:
    def __init__(self, listed: Listed, cost: float, how: str) -> None:
        self.listed = listed
        self.cost = cost
        self.how = how


def near_words(asked: Word, among: Iterable[Listed]) -> list[Near]:
    listed: Listed
    found = []
    for listed in among:
        if like := likeness(asked, listed.word):
            found.append(Near(listed, like[0], like[1]))
    return found


@cython.final
@cython.cclass
class Piece:
    """Of the name that is asked about: a word, several as one, or a part of one."""

    def __init__(self, word: Word, start: int, end: int, how: str, near: list[Near], words: int = 1) -> None:
        self.word = word
        self.start = start  # among the name's letters
        self.end = end
        self.how = how  # joined or split
        self.near = near
        self.words = words
        self.is_barred = False


@cython.final
@cython.cclass
class Link:
    """A piece, taken for a listed word."""

    def __init__(self, piece: Piece, how: str, cost: float, shared: float) -> None:
        self.piece = piece
        self.how = how
        self.cost = cost + (_REGROUPED if piece.how else 0.0)
        self.shared = shared
        self.rank = 40 * self.cost - (piece.end - piece.start)  # the closest first, and then the longest


@cython.final
@cython.cclass
class Search:
    """For one name. It leaves marks on the list's words until it is closed, so one runs at a time."""

    def __init__(self, wholes: list[Piece], pieces: list[Piece]) -> None:
        piece: Piece
        near: Near
        self.wholes = wholes
        self.pieces = pieces
        self.links: list[Any] = []  # for each word of the name last paired, a Link or None
        self.only_asked: list[Word] = []
        self.only_listed: list[Word] = []
        for piece in pieces:
            for near in piece.near:
                shared: cython.double = min(
                    near.listed.weight, max(piece.word.weight, 0.6 if piece.how else 0)
                )
                if piece.word.is_minor or near.listed.word.is_minor:
                    shared = 0
                elif piece.word.lacks_vowels != near.listed.word.lacks_vowels:
                    shared *= 0.6
                if near.listed.links is None:
                    near.listed.links = []
                near.listed.links.append(Link(piece, near.how, near.cost, shared))

    def close(self) -> None:
        piece: Piece
        near: Near
        for piece in self.pieces:
            for near in piece.near:
                near.listed.links = None

    def run(
        self, names: list[list[Listed]], shapes: bytearray, support: float, least: float
    ) -> list[tuple[int, float, float, float]]:
        """Of each name that could reach `least` with that support: its number, shared, cost and factor.

        `shapes` has two bytes for each name: how many whole words it has, and how many initials.
        """
        piece: Piece
        near: Near
        number: cython.int
        at: cython.Py_ssize_t
        numbers: cython.int[::1]
        shape: cython.uchar[::1] = shapes
        # For each name, how many words are alike and what they weigh, in bytes that stop at their top.
        alike: cython.uchar[::1] = bytearray(len(shapes))
        # To reach `least`, a name's links must gain what it would cost to leave every word unpaired.
        gains: cython.uchar[::1] = bytearray(len(names))
        worth: cython.double = (1 - least) / least  # of shared weight, in cost
        size: cython.int = 0
        initials: cython.int = 0
        for piece in self.wholes:
            if piece.word.may_be_initials:
                initials += piece.word.size
            elif not piece.word.is_minor:
                size += 1
        found = []
        is_counting: cython.bint
        for is_counting in (True, False):
            for piece in self.pieces:
                for near in piece.near:
                    if near.listed.word.is_minor and piece.word.is_minor:
                        continue
                    numbers = near.listed.names
                    weight: cython.int = int(near.listed.weight * _STEPS) + 1
                    saved: cython.double = _LEAST_OMISSION * (piece.words + 1) - near.cost
                    gain: cython.int = max(0, int((worth * near.listed.weight + saved) * _GAIN_STEPS) + 1)
                    for at in range(len(numbers)):
                        number = 2 * numbers[at]
                        if is_counting:
                            alike[number] = min(255, alike[number] + piece.words)
                            alike[number + 1] = min(255, alike[number + 1] + weight)
                            gains[numbers[at]] = min(255, gains[numbers[at]] + gain)
                        elif alike[number]:
                            words: cython.int = max(0, size - shape[number + 1]) + max(
                                0, shape[number] - initials
                            )
                            if gains[numbers[at]] < min(
                                255, (_LEAST_OMISSION * words - worth * support) * _GAIN_STEPS
                            ):
                                continue
                            best: cython.double = _best_case(
                                alike[number],
                                alike[number + 1] / _STEPS + support,
                                size - shape[number + 1],
                                shape[number] - initials,
                                initials + shape[number + 1],
                            )
                            alike[number] = 0
                            is_worth_it: cython.bint = best >= least and self.pair(names[number // 2])
                            if is_worth_it and ratio(self.shared + support, self.cost) * self.factor >= least:
                                found.append((number // 2, self.shared, self.cost, self.factor))
        return found

    def pair(self, listed: Sequence[Listed]) -> bool:
        """False if they are not comparable. A word is taken apart only if each part finds a partner."""
        whole: Piece
        link: Link
        barred: list[Piece] = []
        while True:
            self._choose(listed)
            before: cython.Py_ssize_t = len(barred)
            for whole in self.wholes:
                if 0 < self._letters_covered(whole) < whole.end - whole.start:
                    for link in self.links:
                        if link is not None and whole.start <= link.piece.start < whole.end:
                            link.piece.is_barred = True
                            barred.append(link.piece)
            if len(barred) == before:
                break
        for whole in barred:
            whole.is_barred = False
        self.only_asked = []
        for whole in self.wholes:
            if not (self._letters_covered(whole) or self._pair_initials(whole, listed)):
                self.only_asked.append(whole.word)
        return self._weigh(listed)

    def _choose(self, listed: Sequence[Listed]) -> None:
        each: Listed
        link: Link
        at: cython.Py_ssize_t
        self.links = [None] * len(listed)
        while True:
            best: Link | None = None
            best_at: cython.Py_ssize_t = 0
            for at in range(len(listed)):
                each = listed[at]
                if each.links is not None and self.links[at] is None:
                    for link in each.links:
                        is_better: cython.bint = best is None or link.rank < best.rank
                        if is_better and not (link.piece.is_barred or self._letters_covered(link.piece)):
                            best, best_at = link, at
            if best is None:
                return
            self.links[best_at] = best

    def _letters_covered(self, piece: Piece) -> int:
        link: Link
        covered: cython.int = 0
        for link in self.links:
            if link is not None:
                covered += max(0, min(piece.end, link.piece.end) - max(piece.start, link.piece.start))
        return covered

    def _pair_initials(self, whole: Piece, listed: Sequence[Listed]) -> bool:
        """JC may stand for two listed words, and a listed J for John."""
        each: Listed
        at: cython.Py_ssize_t
        place: cython.Py_ssize_t
        asked: Word = whole.word
        taken: list[int] = []
        for place in range(
            0 if asked.is_minor or asked.is_number else asked.size if asked.may_be_initials else 1
        ):
            for at in range(len(listed)):
                each = listed[at]
                is_short: cython.bint = asked.may_be_initials or each.word.size == 1
                is_free: cython.bint = self.links[at] is None and not each.word.is_minor
                if is_short and is_free and each.word.text[0] == asked.text[place] and at not in taken:
                    taken.append(at)
                    break
            else:
                return False
        for at in taken:
            self.links[at] = Link(whole, "an initial", _INITIAL_COST, _INITIAL_WEIGHT)
        return bool(taken)

    def _weigh(self, listed: Sequence[Listed]) -> bool:
        each: Listed
        link: Link
        word: Word
        at: cython.Py_ssize_t
        named: cython.int = 0
        last_start: cython.int = -1
        self.shared, self.cost, self.is_reordered, self.only_listed = 0.0, 0.0, False, []
        for at in range(len(listed)):
            each, link = listed[at], self.links[at]
            if link is None:
                self.only_listed.append(each.word)
                continue
            self.shared += link.shared
            self.cost += link.cost
            if link.shared:
                named += 1
                self.is_reordered |= link.piece.start < last_start
                last_start = link.piece.start
        asked_more: cython.int = 0
        listed_more: cython.int = 0
        asked_form: cython.bint = False
        listed_form: cython.bint = False
        for word in self.only_asked:
            self.cost += word.omission
            asked_more += not word.is_minor
            asked_form |= word.company_form not in ("", "any")
        for word in self.only_listed:
            self.cost += word.omission
            listed_more += not word.is_minor
            listed_form |= word.company_form not in ("", "any")
        self.forms_differ = asked_form and listed_form
        self.cost += _REGROUPED * self.is_reordered + _OTHER_FORM * self.forms_differ
        if self.cost == 0 and len(listed) > 1:
            self.shared = max(self.shared, _EQUAL)
        self.factor = _CONTRADICTED if asked_more and listed_more else 1.0
        return _are_comparable(named, asked_more, listed_more)
