"""Phone numbers in one form, so that 024 000 0089 and +233240000089 are one counterparty.

Only calling codes, trunk prefixes and lengths are consulted. Which ranges are in service changes with
every release of the numbering data, and a fingerprint must not change with it.
"""

import re
from functools import cache
from typing import NamedTuple

import phonenumbers


class _Numbering(NamedTuple):
    calling_code: str
    trunk_prefix: str
    trunk_prefixes: re.Pattern[str]  # some countries have several
    exit_prefix: str
    lengths: frozenset[int]  # of mobile and fixed numbers, without the trunk prefix
    mobile_lengths: frozenset[int]
    rewrites: bool  # the local form is more than a prefix away, as with Argentina's 15


def international(digits: str, has_plus: bool, country: str) -> str:
    """The digits with their calling code if they have the shape of a phone number, else unchanged."""
    home = _numbering(country)
    if home is None:
        return digits
    if has_plus:
        return _at_home(digits, home) or digits
    for prefix in ("00", home.exit_prefix):
        if digits.startswith(prefix) and _is_international(digits[len(prefix) :]):
            return international(digits[len(prefix) :], True, country)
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
    return digits if len(number) in home.lengths else None


def _bare(digits: str, home: _Numbering) -> str | None:
    """A number with no prefix: the country has none, or a spreadsheet dropped the leading zero."""
    if not home.trunk_prefix:
        fits = len(digits) in home.lengths
    else:
        fits = len(digits) in home.mobile_lengths and not digits.startswith("0")
    return home.calling_code + digits if fits else None


def _rewritten(digits: str, country: str) -> str:
    try:
        number = phonenumbers.parse(digits, country)
    except phonenumbers.NumberParseException:
        return digits
    if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return digits
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)[1:]


def _is_international(digits: str) -> bool:
    if len(digits) < 8 or digits.startswith("0"):
        return False
    for size in (1, 2, 3):
        if abroad := _numbering(phonenumbers.region_code_for_country_code(int(digits[:size]))):
            return _at_home(digits, abroad) is not None
    return False


@cache
def _numbering(country: str) -> _Numbering | None:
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
    )
