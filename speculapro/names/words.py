"""Splits a name into words, each with its sound and its weight."""

import re
import unicodedata
from functools import cache, lru_cache

from anyascii import anyascii

from speculapro.names import vocabulary
from speculapro.names.kernel.likeness import MINOR_WEIGHT, Word

# How much a shared word says, against 1 for a rare name.
_WEIGHTS = {"minor": MINOR_WEIGHT, "generic": 0.25, "commonest": 0.35, "common": 0.55}
_WEIGHT_BY_LENGTH = {1: 0.15, 2: 0.45, 3: 0.6, 4: 0.85}
_LONGEST_FORM = 8  # words

# Letters that languages use for the same sound. The longest is tried first.
_SOUNDS = {
    **dict.fromkeys(("shch", "tsch", "sch", "tch", "sh", "ch"), "c"),
    **dict.fromkeys(("dzh", "dsch", "dj", "zh"), "j"),
    "kh": "h",
    "ph": "f",
    "th": "t",
    "dh": "d",
    "gh": "g",
    "ck": "k",
    "q": "k",
    "c": "k",
    "x": "ks",
    "ce": "se",
    "ci": "si",
    "cy": "si",
    "z": "s",
    "tz": "ts",
    "w": "v",
    "y": "i",
    "ie": "i",
    "ee": "i",
    "ou": "u",
    "oo": "u",
}
_SOUND = re.compile("|".join(sorted(_SOUNDS, key=len, reverse=True)))
_DOUBLED = re.compile(r"([a-z])\1+")
_RESPELLINGS = {
    "^abd(?:[aeio]|ou)l(?=...)": "abdul",
    "^olu(?:wa)?(?=....)": "",  # Yoruba: Olufemi is Femi
    "^di(?=[ao])|gy(?=[ae])": "j",  # Diatta in Senegal is Jatta in the Gambia, and Gyamfi is Jamfi
    "^thi(?=[ao])|^ky(?=[ae])": "ch",
    "^ou(?=[ae])": "w",
    "^x(?=aa|ee|ii|oo|uu)": "h",  # Somali
}
_RESPELLED = re.compile("|".join(f"({each})" for each in _RESPELLINGS))
_LOOK_ALIKES = str.maketrans("АВЕКМНОРСТХаеорсухіј", "ABEKMHOPCTXaeopcyxij")  # Cyrillic  # noqa: RUF001
_ARABIC_LETTERS = str.maketrans("أإآیىکۀ", "اااييكه", "ـ")
_WITHOUT_VOWELS = re.compile("[\u05d0-\u06ff]")
_SYLLABIC = re.compile("([\u3400-\u9fff\uac00-\ud7a3])")
_INSIDE_A_WORD = re.compile("['`?´‘’ʻʼʾʿ\ufffd\u00ad\u200b-\u200f\u2060\ufeff\u064b-\u0670]")  # noqa: RUF001
_LATIN_WORD = re.compile("[a-z0-9]+")


def _spelled(name: str) -> list[tuple[str, bool]]:
    """Each word in ASCII, and whether its script leaves vowels out."""
    name = _INSIDE_A_WORD.sub("", name)
    if name.isascii():
        return [(text, False) for text in _LATIN_WORD.findall(name.lower())]
    found = []
    for part in _SYLLABIC.sub(r" \1 ", unicodedata.normalize("NFKC", name)).split():
        if lacks_vowels := bool(_WITHOUT_VOWELS.search(part)):
            part = re.sub("^(عبد)?ال(?=...)", r"\1 ", part.translate(_ARABIC_LETTERS))
        elif re.search("[a-zA-Z]", part):
            part = part.translate(_LOOK_ALIKES)
        latin = _INSIDE_A_WORD.sub("", anyascii(part)).lower()
        found += [(text, lacks_vowels) for text in _LATIN_WORD.findall(latin)]
    return found


def _joined(name: str) -> tuple[str, bool]:
    spelled = _spelled(name)
    return "".join(text for text, _ in spelled), spelled[0][1]


def _sound_of(text: str) -> str:
    text = _RESPELLED.sub(lambda found: [*_RESPELLINGS.values()][(found.lastindex or 0) - 1], text)
    sound = _DOUBLED.sub(r"\1", _SOUND.sub(lambda found: _SOUNDS[found[0]], text))
    return sound[:-1] if len(sound) > 3 and sound[-1] in "eh" else sound


@cache
def _known() -> dict[tuple[str, bool], tuple[str, float]]:
    known = {}
    for tier, text in (
        ("common", vocabulary.COMMON),
        ("commonest", vocabulary.COMMONEST),
        ("generic", vocabulary.GENERIC),
        ("minor", vocabulary.PARTICLES),
    ):
        for spellings in text.replace("/\n", "/").split():
            for spelling in spellings.split("/"):
                known[_joined(spelling)] = spellings.partition("/")[0], _WEIGHTS[tier]
    return known


@cache
def _known_by_sound() -> dict[str, tuple[str, float]]:
    return {
        _sound_of(text): known
        for (text, lacks_vowels), known in _known().items()
        if len(text) > 4 and not lacks_vowels and known[1] > MINOR_WEIGHT
    }


@cache
def _titles() -> frozenset[tuple[str, bool]]:
    return frozenset(map(_joined, vocabulary.TITLES.split()))


@cache
def _forms() -> dict[str, str]:
    return {
        text: kind
        for kind, forms in vocabulary.COMPANY_FORMS.items()
        for form in forms.split(",")
        for text in [_joined(form)[0]]
        for text in ([text, _DOUBLED.sub(r"\1", text)] if len(text) > 10 else [text])
    }


@lru_cache(maxsize=20_000)
def word(text: str, lacks_vowels: bool = False) -> Word:
    sound = _sound_of(text)
    known = _known().get((text, lacks_vowels)) or (not lacks_vowels and _known_by_sound().get(sound))
    known_as, weight = known or ("", _WEIGHT_BY_LENGTH.get(len(text), 1.0))
    if len(text) == 1:
        known_as, weight = "", _WEIGHT_BY_LENGTH[1]
    elif len(text) > 8 and text.isdecimal():  # a phone number, which senders put beside a name
        weight = MINOR_WEIGHT
    return Word(text, sound, weight, known_as, lacks_vowels)


def words_of(name: str) -> list[Word]:
    spelled, forms = _spelled(name), list[Word]()
    while len(forms) < 3 and (form := _take_form(spelled, at_start=False)):
        forms.append(form)
    if form := _take_form(spelled, at_start=True):
        forms.append(form)
    words = [word(*each) for each in spelled]
    if titles := [at for at, each in enumerate(spelled) if each in _titles()]:
        others = sum(not each.is_minor for at, each in enumerate(words) if at not in titles)
        # In General Electric, or Mullah Omar, it is half of the name.
        weight = MINOR_WEIGHT if others >= 2 else _WEIGHTS["generic"]
        for at in titles:
            title = words[at]
            words[at] = Word(title.text, title.sound, weight, title.known_as, title.lacks_vowels)
    return words + forms


def _take_form(spelled: list[tuple[str, bool]], at_start: bool) -> Word | None:
    """Removes a company's form from one end, however it is dotted and spaced."""
    for count in range(min(_LONGEST_FORM, len(spelled) - 1), 0, -1):
        part = slice(count) if at_start else slice(-count, None)
        text = "".join([each for each, _ in spelled[part]])
        kind = _forms().get(text) or (len(text) > 10 and _forms().get(_DOUBLED.sub(r"\1", text)))
        # Before a name, two letters are more often initials.
        if kind and not (at_start and (len(text) < 3 or kind == "any") and spelled[0][0] != "ao"):
            del spelled[part]
            return Word(text, text, MINOR_WEIGHT, f"({kind})", False, kind)
    return None
