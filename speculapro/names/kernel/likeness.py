"""A word of a name, and what it costs to take two words for the same."""

import re
from array import array

import cython
from rapidfuzz.distance import OSA

MINOR_WEIGHT = 0.05  # of a title, a particle or a company's form: any name may have one or not
Likeness = tuple[float, str]  # the cost, and how they are alike

_SAME, _SPELLING, _SCRIPT = (0.0, ""), (0.04, "another spelling"), (0.1, "another script")
_SWAPPED, _TWO_SLIPS = (0.15, "two letters swapped"), (0.55, "two typing errors")
_SLIP_BY_LENGTH = [(cost, "a typing error") for cost in (1, 1, 1, 0.42, 0.33, 0.28, 0.24, 0.24, 0.18)]
_VOWELS = dict.fromkeys(map(ord, "aeiouv"))
_is_initials = re.compile("[a-z]|[b-df-hj-np-tv-xz]{2,3}").fullmatch
_distance = OSA.distance


@cython.final
@cython.cclass
class Word:
    def __init__(
        self, text: str, sound: str, weight: float, known_as: str, lacks_vowels: bool, company_form: str = ""
    ) -> None:
        self.text = text  # in small ASCII letters
        self.sound = sound  # the same for most transliterations of it
        self.weight = weight  # how much it says of who is meant, against 1 for a rare name
        self.known_as = known_as  # the first spelling of a common name
        self.lacks_vowels = lacks_vowels  # as Arabic and Hebrew are written
        self.company_form = company_form  # its kind
        self.consonants = sound.translate(_VOWELS)
        self.size = len(text)
        self.is_minor = weight == MINOR_WEIGHT
        self.is_number = text.isdigit()
        self.may_be_initials = (
            self.size < 4 and not (self.is_minor or lacks_vowels) and bool(_is_initials(text))
        )
        self.omission = 0.015 if self.is_minor else 0.1 + 0.2 * weight  # the cost, if only one name has it


@cython.final
@cython.cclass
class Spellings:
    """Each one's letters are also kept as bits, side by side, so that most need not be read."""

    def __init__(self) -> None:
        self.forms: list[str] = []
        self.letters = array("i")

    def add(self, form: str) -> None:
        self.forms.append(form)
        self.letters.append(_letters_of(form))

    def within(self, form: str, most: cython.int) -> list[str]:
        """Those that are at most one or two slips from it."""
        at: cython.Py_ssize_t
        letters: cython.int[::1] = self.letters
        own: cython.int = _letters_of(form)
        found = []
        for at in range(len(letters)):
            is_close: cython.bint = _has_few(letters[at] & ~own, most) and _has_few(own & ~letters[at], most)
            if is_close and _distance(form, self.forms[at]) <= most:
                found.append(self.forms[at])
        return found


def _letters_of(form: str) -> int:
    letter: cython.Py_UCS4
    bits: cython.int = 0
    for letter in form:
        bits |= 1 << ord(letter) % 30
    return bits


def _has_few(bits: cython.int, most: cython.int) -> bool:
    for _ in range(most):
        bits &= bits - 1
    return bits == 0


def slips_allowed(length: cython.int) -> cython.int:
    return 2 if length >= 8 else 1


def end_size(length: cython.int) -> cython.int:
    """One typing error leaves one end of a word as it was. Words are only compared if they share an end."""
    return 1 if length < 5 else 2 if length < 7 else 3


def likeness(asked: Word, listed: Word) -> Likeness | None:
    """None if they are different words."""
    if asked.text == listed.text and asked.lacks_vowels == listed.lacks_vowels:
        return _SAME
    if asked.known_as and listed.known_as:
        return None if asked.known_as != listed.known_as else _SAME if asked.company_form else _SPELLING
    if asked.size < 2 or listed.size < 2 or asked.is_number or listed.is_number:
        return None
    if asked.lacks_vowels != listed.lacks_vowels:
        return _SCRIPT if asked.consonants == listed.consonants and len(asked.consonants) > 1 else None
    if asked.sound == listed.sound:
        return _SPELLING
    length: cython.int = max(asked.size, listed.size)
    if length < 3:
        return None
    slips: cython.int = _slips(asked.text, listed.text)
    if slips == 1 and asked.size == listed.size and sorted(asked.text) == sorted(listed.text):
        return _SWAPPED
    if slips > 1:
        slips = min(slips, _slips(asked.sound, listed.sound))
    if length >= 5 and not asked.lacks_vowels and asked.consonants == listed.consonants:
        vowels: cython.int = _distance(asked.sound, listed.sound)
        if vowels <= (2 if len(asked.consonants) > 2 else 1):
            return min(vowels, slips) * (0.12 if length > 6 else 0.2), "other vowels"
    return _SLIP_BY_LENGTH[min(length, 8)] if slips == 1 else _TWO_SLIPS if slips == 2 else None


def _slips(asked: str, listed: str) -> int:
    """3 if there are too many."""
    size: cython.int = end_size(len(asked))
    most: cython.int = slips_allowed(len(asked))
    if abs(len(asked) - len(listed)) > most:
        return 3
    if not (listed.startswith(asked[:size]) or listed.endswith(asked[-size:])):
        return 3
    slips: cython.int = _distance(asked, listed)
    return slips if slips <= most else 3
