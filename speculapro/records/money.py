"""Amounts: decimals in major units outside, whole minor units inside."""

from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from functools import cache

from speculapro.base.errors import UsageError
from speculapro.records.wire import Unreadable, quoted

MAX_MINOR = 10**15
MAX_DIGITS = 40

# The default context rounds to 28 digits, and rounding twice can move a half.
EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


@cache
def currencies() -> dict[str, int]:
    """The exponent of each ISO 4217 currency that has minor units defined."""
    from iso4217 import Currency  # parses an XML table on import

    return {currency.code: currency.exponent for currency in Currency if currency.exponent is not None}


def exponent(currency: str) -> int:
    try:
        return currencies()[currency.upper()]
    except KeyError:
        raise UsageError(f"{quoted(currency)} is not an ISO 4217 currency code, such as GHS or EUR") from None


def to_major(minor: int, exponent: int) -> Decimal:
    return Decimal(minor).scaleb(-exponent, EXACT)


def to_minor(amount: Decimal, exponent: int, field: str = "amount") -> int:
    """Whole minor units, rounding a half to even."""
    whole, _, fraction = str(amount).partition(".")
    if len(fraction) == exponent and (digits := whole + fraction).isdigit() and len(digits) <= 15:
        return int(digits)  # as nearly all are written
    minor = round(checked(amount, field).scaleb(exponent, EXACT))
    if minor > MAX_MINOR:
        raise _too_large(field)
    return minor


def checked(amount: Decimal, field: str) -> Decimal:
    """The amount, if it is one that can be stored and is cheap to do arithmetic on."""
    if not amount.is_finite():
        raise Unreadable("must be a finite number", field)
    if amount.is_signed():
        if amount:
            raise Unreadable("must not be negative; the direction says which way the money went", field)
        amount = amount.copy_abs()
    magnitude = amount.adjusted()
    if magnitude > 15:
        raise _too_large(field)
    if magnitude < -MAX_DIGITS or len(str(amount)) > MAX_DIGITS:
        raise Unreadable(f"has more than {MAX_DIGITS} digits", field, "limit")
    return amount


def _too_large(field: str) -> Unreadable:
    return Unreadable("is more than 10^15 minor units", field, "limit")
