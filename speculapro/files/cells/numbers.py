"""Numbers as banks and spreadsheets write them: $1,036.47, 1.234,56, 11'373.94, (20.00), 20.00 DR."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from speculapro.files.cells.convention import Ambiguous, Convention
from speculapro.files.cells.symbols import currencies_of
from speculapro.files.cells.text import as_text
from speculapro.records.money import currencies
from speculapro.records.wire import Unreadable, quoted

MAX_LENGTH = 80

_DOT = {"."}
_WHOLE = re.compile(r"-?[0-9]+")
_DECIMAL = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_WITH_CENTS = re.compile(r"-?[0-9]+(?:\.[0-9][0-9]?)?")
_NO_CENTS = re.compile(r"(?<=\d)(?: ?/[-=]|[.,][-\u2013\u2014]{1,2})$")  # as in 4,000/= and 25.-
_WRITTEN = re.compile(
    r"""(?P<before>(?:[^\d.,]|(?<=[^\W\d])\.)*)
        (?P<digits>[\d.,](?:[\d.,' ]*\d)?\.?)
        (?:[eE](?P<power>[-+]?\d{1,3}))?
        (?P<after>\D*)""",
    re.VERBOSE,
)
_MINUS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "\u200e": None, "\u200f": None})
_SIGN = re.compile(r"[-+()]|(?<![A-Z])[CD]R\b\.?", re.IGNORECASE)
_SIGNS = {"": 1, "+": 1, "CR": 1, "-": -1, "()": -1, "DR": -1}


def _shape(mark: str, other: str) -> re.Pattern[str]:
    group = f"[{other} ']"
    western = rf"[1-9]\d{{0,2}}({group})\d{{3}}(?:\2\d{{3}})*"
    indian = rf"[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return re.compile(rf"(?=.*\d)(\d*|{western}|{indian})(?:[{mark}](?P<fraction>\d*))?")


_SHAPES = {".": _shape(".", ","), ",": _shape(",", ".")}


class NumberColumn:
    """`mark` is the decimal mark, where it is known. `likely_dot` reads a lone 1.234 as a decimal."""

    def __init__(self, mark: str = "", likely_dot: bool = False) -> None:
        self._mark = mark
        self._likely_dot = likely_dot
        self._convention = Convention(mark or ".,")
        # Until the column shows that it has more than cents, 25.000 among 50.32s may be a slip for 25,000.
        self._takes_thousandths = bool(mark) or likely_dot

    def survey(self, values: Iterable[Any]) -> None:
        """Learn the decimal mark from values that are yet to be read."""
        if not self._mark:
            for text in {value for value in values if type(value) is str}:
                if not self._is_plain(text):
                    readings = _parsed(as_text(text))[0]
                    self._convention.observe(readings)
                    if len(readings) == 1 and _decimals(*readings.values()) >= 3:
                        self._takes_thousandths = True

    def read(self, value: Any, field: str, currency: str = "") -> Decimal:
        """With `currency`, a symbol or code in the cell must stand for it."""
        if type(value) is not str:
            if type(value) in (int, Decimal):
                return Decimal(value)
            raise Unreadable(f"{quoted(value)} is not a number", field)
        if self._is_plain(value):
            return Decimal(value)
        readings, symbol = _parsed(as_text(value))
        if not readings:
            raise Unreadable(f"{quoted(value)} is not a number", field)
        if symbol and currency and currency not in currencies_of(symbol):
            reason = f"{quoted(value)} is not in {currency}; give the row's `currency` in a column or mapping"
            raise Unreadable(reason, field)
        number = self._settled(value, readings, field)
        if not self._takes_thousandths and len(readings) > 1 and _decimals(number) == 3:
            _check_thousandths(value, readings, field, currency)
        return number

    def _is_plain(self, text: str) -> bool:
        """Whether `Decimal` reads it as it is meant, and it tells nothing new of the column."""
        if self._convention.possible != _DOT:
            return _WHOLE.fullmatch(text) is not None
        return (_DECIMAL if self._takes_thousandths else _WITH_CENTS).fullmatch(text) is not None

    def _settled(self, text: str, readings: dict[str, Decimal], field: str) -> Decimal:
        choices = self._convention.choices(readings, "." if self._likely_dot and "," not in text else "")
        if len(set(choices.values())) > 1:
            either = " or ".join(f"{number.normalize():f}" for number in choices.values())
            raise Ambiguous(f"{field}: {quoted(text)} could be {either}", '`decimal_mark: "."` or `","`')
        if not choices:
            (mark,) = self._convention.possible
            source = "the mapping's `decimal_mark`" if self._mark else "the decimal mark of earlier rows"
            raise Unreadable(f"{quoted(text)} does not fit {source}, {mark!r}", field)
        return choices.popitem()[1]


def _decimals(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def _check_thousandths(text: str, readings: dict[str, Decimal], field: str, currency: str) -> None:
    if (exponent := currencies().get(currency, 3)) < 3:
        either = " or ".join(f"{number.normalize():f}" for number in sorted(readings.values()))
        reason = f"{quoted(text)} has 3 decimals and {currency} has {exponent}, so it could be {either}"
        raise Unreadable(f"{reason}; correct it, or set `decimal_mark` in a mapping", field)


def sign_of(value: Any) -> int:
    """1 or -1 under either decimal mark; 0 for zero, and for what is no number."""
    if type(value) is str:
        is_plain = _DECIMAL.fullmatch(value)
        value = Decimal(value) if is_plain else next(iter(_parsed(as_text(value))[0].values()), 0)
    return (value > 0) - (value < 0) if type(value) in (int, Decimal) else 0


def coordinate(value: Any, field: str) -> float:
    """Degrees have no thousands, so either mark is the decimal one."""
    try:
        return float(as_text(value, field).translate(_MINUS).replace(",", "."))
    except ValueError:
        raise Unreadable(f"{quoted(value)} is not a number of degrees", field) from None


def _parsed(text: str) -> tuple[dict[str, Decimal], str]:
    """The number under each decimal mark that can explain it, and its currency symbol."""
    if len(text) > MAX_LENGTH:
        return {}, ""
    if not text.isascii():
        if any(unicodedata.category(each) == "No" for each in text):
            return {}, ""  # a footnote mark or a fraction, which normalising would turn into digits
        text = unicodedata.normalize("NFKC", text).translate(_MINUS)
    written = _WRITTEN.fullmatch(_NO_CENTS.sub("", text))
    if not written:
        return {}, ""
    around = f"{written['before']} {written['after']}"
    sign = _SIGNS.get("".join(_SIGN.findall(around)).upper().rstrip("."))
    symbol = " ".join(_SIGN.sub("", around).split())
    # A lone letter after a number is a multiplier, as in 5k, and never a currency.
    scaled = _SIGN.sub("", written["after"]).strip().lower() in ("k", "m", "b")
    if sign is None or scaled or (symbol and not currencies_of(symbol)):
        return {}, ""
    power = int(written["power"] or 0)
    readings = {}
    for mark, shape in _SHAPES.items():
        if parts := shape.fullmatch(written["digits"]):
            whole, fraction = re.sub(r"\D", "", parts[1]), parts["fraction"] or ""
            # A spreadsheet shows a long number as 1.23457E+11, and saves only what it shows.
            if written["power"] and (whole != parts[1] or (power > 10 and len(fraction) == 5)):
                continue
            number = Decimal(f"{'-' if sign < 0 else ''}{whole or 0}.{fraction}E{power}")
            readings[mark] = Decimal(f"{number:f}")
    return readings, symbol
