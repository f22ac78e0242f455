"""Which currencies a symbol beside an amount can stand for."""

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
    "KSH": "KES",
    "USH": "UGX",
    "TSH": "TZS",
    "CFA": "XOF XAF",
    "FCFA": "XOF XAF",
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
    """Empty if it is neither a known symbol nor an ISO 4217 code."""
    symbol = symbol.upper().rstrip(".")
    return [symbol] if symbol in currencies() else _SYMBOLS.get(symbol, "").split()
