"""Which currencies a symbol or a local name can stand for."""

import re
from functools import cache, lru_cache

from speculapro.records.money import currencies

_DOLLARS = "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP JMD TTD BBD BSD BZD XCD FJD NAD LRD GYD SRD"
_SYMBOLS = {
    "$": _DOLLARS,
    "US$": "USD",
    "C$": "CAD NIO",
    "CA$": "CAD",
    "A$": "AUD",
    "AU$": "AUD",
    "NZ$": "NZD",
    "S$": "SGD",
    "HK$": "HKD",
    "R$": "BRL",
    "€": "EUR",
    "£": "GBP EGP GIP FKP SHP SSP LBP",
    "¥": "JPY CNY",
    "₹": "INR",
    "RS": "INR PKR LKR NPR MUR SCR",
    "₵": "GHS",
    "GH₵": "GHS",
    "GH¢": "GHS",
    "₦": "NGN",
    "₱": "PHP",
    "₩": "KRW",
    "₺": "TRY",
    "₪": "ILS",
    "₫": "VND",
    "₴": "UAH",
    "₽": "RUB",
    "฿": "THB",
    "৳": "BDT",
    **dict.fromkeys(("GHC", "CEDI", "CEDIS"), "GHS"),
    **dict.fromkeys(("N", "NAIRA"), "NGN"),
    **dict.fromkeys(("KSH", "KSHS"), "KES"),
    **dict.fromkeys(("USH", "USHS", "UGSH", "UGSHS"), "UGX"),
    **dict.fromkeys(("TSH", "TSHS"), "TZS"),
    **dict.fromkeys(("SH", "SHS"), "KES UGX TZS SOS"),
    **dict.fromkeys(("CFA", "FCFA", "CFAF", "FRCFA", "FRANCCFA", "FRANCSCFA"), "XOF XAF"),
    **dict.fromkeys(("F", "FRS", "FRANCS"), "XOF XAF GNF CDF RWF BIF DJF KMF CHF"),
    **dict.fromkeys(("FRW", "RF"), "RWF"),
    **dict.fromkeys(("BIRR", "BR"), "ETB"),
    **dict.fromkeys(("MT", "METICAIS"), "MZN"),
    **dict.fromkeys(("DH", "DHS"), "MAD AED"),
    "FBU": "BIF",
    "FC": "CDF KMF",
    "FG": "GNF",
    "K": "ZMW MWK MMK PGK",
    "ZK": "ZMW",
    "MK": "MWK",
    "KZ": "AOA",
    "AR": "MGA",
    "LE": "SLE EGP",
    "E£": "EGP",
    "N$": "NAD",
    "L$": "LRD",
    "P": "BWP PHP",
    "TK": "BDT",
    "TL": "TRY",
    "RMB": "CNY",
    "EUROS": "EUR",
    "SFR": "CHF",
    "R": "ZAR",
    "RM": "MYR",
    "RP": "IDR",
    "KČ": "CZK",
    "ZŁ": "PLN",
    "FT": "HUF",
    "KR": "SEK NOK DKK ISK",
    "FR": "CHF",
}


def currencies_of(symbol: str) -> list[str]:
    """Empty if it is neither a known symbol nor an ISO 4217 code or name."""
    symbol = _bare(symbol)
    return [symbol] if symbol in currencies() else (_SYMBOLS.get(symbol) or _names().get(symbol, "")).split()


@lru_cache(1024)
def code_of(cell: str, base_currency: str, has_base_amount: bool) -> str:
    """For a column of currencies. What it cannot settle stays, and may be a code of the user's own."""
    if has_base_amount and len(cell) >= 3 and cell.isascii() and cell.isalnum():
        return cell  # good as it stands, and a payment that is stored under it must stay the same payment
    codes = currencies_of(cell)
    return base_currency if base_currency in codes else codes[0] if len(codes) == 1 else cell


def _bare(symbol: str) -> str:
    return re.sub(r"[\s.]", "", symbol.upper())


@cache
def _names() -> dict[str, str]:
    from iso4217 import Currency

    names: dict[str, str] = {}
    for currency in Currency:
        if currency.code in currencies():
            name = _bare(currency.currency_name)
            names[name] = f"{names.get(name, '')} {currency.code}"
    return names
