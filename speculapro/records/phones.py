"""Phone numbers in one form, so that 024 000 0089 and +233240000089 are one counterparty.

Only calling codes, trunk prefixes and lengths are consulted. Which ranges are in service changes with
every release of the numbering data, and a fingerprint must not change with it.
"""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

import phonenumbers

_SHORTEST = 8  # digits, with the calling code
_WRITTEN = re.compile(r"[\s(]*\+?[0-9\s().-]{5,40}")
_SAVED_AS_NUMBER = re.compile(r"([0-9]+|[0-9]{1,3}(?:,[0-9]{3})+)(?:[.,]0+)?")
_MASK = re.compile(r"[*\u2022\u2026\uff0a]|\d(?:[#?]+|\.{3,}|_{3,})\d")
# By calling code. Here a mobile number's leading zero is no trunk prefix but its own; these digits follow it.
_AFTER_OWN_ZERO = {"225": "157", "229": "1", "242": "456"}


class _Numbering(NamedTuple):
    calling_code: str
    trunk_prefix: str
    trunk_prefixes: re.Pattern[str]  # some countries have several
    exit_prefix: str
    lengths: frozenset[int]  # of mobile and fixed numbers, without the trunk prefix
    mobile_lengths: frozenset[int]
    rewrites: bool  # the local form is more than a prefix away, as with Argentina's 15
    after_own_zero: str
    plan: re.Pattern[str]  # the loosest shape of its numbers, which has room for ranges not yet given out


@lru_cache(65536)
def phone_number(text: str, country: str) -> str:
    """Such as +233240000089, or "" if the text is no phone number. One from abroad needs its + or 00."""
    if not text.isascii():
        text = "".join(map(_in_ascii, unicodedata.normalize("NFKC", text)))
    if whole := _SAVED_AS_NUMBER.fullmatch(text):
        text = whole[1].replace(",", "")
    if not _WRITTEN.fullmatch(text) or is_masked(text):
        return ""
    has_plus, home = "+" in text, _numbering(country)
    written = re.sub(r"\D", "", text.replace("(0)", "") if has_plus else text)
    digits = international(written, has_plus, country)
    is_marked = has_plus or digits != written or (home and digits.startswith(home.calling_code))
    number = _anywhere(digits) if is_marked else None
    # A bank account or a customer's number can be as long as a local one, and must not pass for it.
    if number and home and not has_plus and not written.lstrip("0").startswith(home.calling_code):
        local = number.removeprefix(home.calling_code)
        if local != number and not home.plan.fullmatch(local):
            return ""
    return "+" + number if number and len(number) >= _SHORTEST else ""


def national(number: str, country: str) -> str:
    """What `phone_number` gave, as it is dialled in the country: 0240000089. "" for one from abroad."""
    home = _numbering(country)
    if home is None or not number.startswith(home.calling_code, 1):
        return ""
    bare = number[1 + len(home.calling_code) :]
    # North America's 1 is left out at home, and Colombia's 0 needs a carrier's code after it.
    has_prefix = home.trunk_prefix != home.calling_code and _national(home.trunk_prefix + bare, home)
    return home.trunk_prefix + bare if has_prefix else bare


def is_masked(text: str) -> bool:
    """Whether digits are hidden, as in 254711***001. Those that remain may look like a whole number."""
    return _MASK.search(text) is not None


def international(digits: str, has_plus: bool, country: str, *, restores_zero: bool = True) -> str:
    """The digits with their calling code if they have the shape of a phone number, else unchanged.

    Without `restores_zero`, a number that has lost a zero of its own stays, as older fingerprints need.
    """
    home = _numbering(country, restores_zero)
    if home is None:
        return digits
    if has_plus:
        return _at_home(digits, home) or digits
    for prefix in ("00", home.exit_prefix):
        if digits.startswith(prefix) and _anywhere(digits[len(prefix) :], restores_zero):
            return international(digits[len(prefix) :], True, country, restores_zero=restores_zero)
    if home.rewrites:
        return _rewritten(digits, country)
    return _national(digits, home) or _at_home(digits, home) or _bare(digits, home) or digits


def _national(digits: str, home: _Numbering) -> str | None:
    if trunk := home.trunk_prefixes.match(digits):
        number = digits[trunk.end() :]
        if len(number) in home.lengths and not number.startswith("0"):
            return home.calling_code + number
    return None


def _at_home(digits: str, home: _Numbering) -> str | None:
    """A number that starts with the home calling code, perhaps with the trunk prefix left in."""
    number = digits.removeprefix(home.calling_code)
    if number == digits:
        return None
    if home.trunk_prefix == "0" and number.startswith("0"):
        return _national(number, home)
    return digits if len(number) in home.lengths else _with_own_zero(number, home)


def _bare(digits: str, home: _Numbering) -> str | None:
    """A number with no prefix: the country has none, or a spreadsheet dropped the leading zero."""
    if not home.trunk_prefix:
        fits = len(digits) in home.lengths
    else:
        fits = len(digits) in home.mobile_lengths and not digits.startswith("0")
    return home.calling_code + digits if fits else _with_own_zero(digits, home)


def _with_own_zero(number: str, home: _Numbering) -> str | None:
    fits = len(number) + 1 in home.mobile_lengths and number[0] in home.after_own_zero
    return f"{home.calling_code}0{number}" if fits else None


def _rewritten(digits: str, country: str) -> str:
    try:
        number = phonenumbers.parse(digits, country)
    except phonenumbers.NumberParseException:
        return digits
    if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return digits
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)[1:]


def _anywhere(digits: str, restores_zero: bool = True) -> str | None:
    """A number that starts with any country's calling code."""
    if len(digits) < _SHORTEST or digits.startswith("0"):
        return None
    for size in (1, 2, 3):
        if abroad := _numbering(phonenumbers.region_code_for_country_code(int(digits[:size])), restores_zero):
            return _at_home(digits, abroad)
    return None


def _in_ascii(character: str) -> str:
    """Numbers pasted from a document bring direction marks, typographic dashes and other scripts' digits."""
    return {"Cf": "", "Pd": "-"}.get(
        unicodedata.category(character), str(unicodedata.decimal(character, character))
    )


@cache
def _numbering(country: str, restores_zero: bool = True) -> _Numbering | None:
    metadata = phonenumbers.PhoneMetadata.metadata_for_region(country)
    if metadata is None or metadata.mobile is None or metadata.fixed_line is None:
        return None
    mobile = frozenset(metadata.mobile.possible_length)
    exit_prefix = metadata.international_prefix or ""
    return _Numbering(
        calling_code=str(metadata.country_code),
        trunk_prefix=metadata.national_prefix or "",
        trunk_prefixes=re.compile(metadata.national_prefix_for_parsing or "(?!)"),
        exit_prefix=exit_prefix if exit_prefix.isdigit() else "00",
        lengths=mobile | frozenset(metadata.fixed_line.possible_length),
        mobile_lengths=mobile,
        rewrites=bool(metadata.national_prefix_transform_rule),
        after_own_zero=_AFTER_OWN_ZERO.get(str(metadata.country_code), "") if restores_zero else "",
        plan=re.compile((metadata.general_desc and metadata.general_desc.national_number_pattern) or r"\d+"),
    )
