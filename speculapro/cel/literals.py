"""The text of literals, and their values."""

import math
import re

from speculapro.cel.errors import Mistake
from speculapro.cel.values import INT_MAX, INT_MIN, UINT_MAX, Uint

# Every alternative starts with a different character, so scanning never backtracks far.
_RAW = r"""[bB]?[rR](?:\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|"[^"\r\n]*+"|'[^'\r\n]*+')"""
_COOKED = (
    r"""[bB]?(?:\"\"\"(?:\\[\s\S]|[^\\])*?\"\"\"|'''(?:\\[\s\S]|[^\\])*?'''"""
    r"""|"(?!"")(?:\\.|[^\\"\r\n])*+"|'(?!'')(?:\\.|[^\\'\r\n])*+')"""
)
_LEXEME = re.compile(
    rf"(?P<comment>//[^\n]*)|(?P<string>{_RAW}|{_COOKED})|(?P<quoted>`[\w./ -]+`)"
    r"""|(?P<word>\w+)|(?P<unclosed>["'])|(?P<space>[\t\n\f\r])""",
    re.ASCII,
)
_ESCAPE = re.compile(r"\\(?:[xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|[\s\S])")
_SIMPLE_ESCAPES = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
KEYWORDS = {"true": True, "false": False, "null": None}


def mask(text: str) -> str:
    """The text on one line and of the same length, with plain stand-ins for what celpy mis-scans.

    Its string pattern takes exponential time on an unclosed string and misreads some escapes, it
    knows no `quoted` fields, and it loses the position of `true`. Values are read from the original.
    """
    return _LEXEME.sub(_stand_in, text)


def _stand_in(match: re.Match[str]) -> str:
    size = len(match[0])
    if match.lastgroup == "unclosed":
        raise Mistake(match.start(), f"this string is never closed; end it with {match[0]}")
    if match.lastgroup == "string":
        return '"' + "_" * (size - 2) + '"'
    if match.lastgroup == "word":
        # A name starting with "in" must not be taken for the operator.
        return match[0] if match[0] == "in" or not match[0].startswith((*KEYWORDS, "in")) else "_" * size
    return ("_" if match.lastgroup == "quoted" else " ") * size


def read_number(token_type: str, text: str, offset: int) -> int | float:
    if token_type == "FLOAT_LIT":
        if math.isinf(double := float(text)):
            raise Mistake(offset, "this number is too large for a double")
        return double
    unsigned = token_type == "UINT_LIT"
    low, high = (0, UINT_MAX) if unsigned else (INT_MIN, INT_MAX)
    digits = text.rstrip("uU")
    if len(digits) > 40 or not low <= (number := int(digits, 16 if "x" in digits else 10)) <= high:
        raise Mistake(offset, f"a whole number must be from {low} to {high}; add .0 to make it a double")
    return Uint(number) if unsigned else number


def read_string(text: str, offset: int) -> str | bytes:
    quoted = text.lstrip("bBrR")
    prefix = text[: len(text) - len(quoted)].lower()
    quotes = 3 if len(quoted) >= 6 and quoted[:3] == quoted[0] * 3 else 1
    body = quoted[quotes:-quotes]
    is_bytes = "b" in prefix
    if is_bytes:
        body = body.encode().decode("latin-1")  # a character a byte, as its escapes are
    if "r" not in prefix:
        body = _ESCAPE.sub(lambda match: _unescape(match[0], is_bytes, offset), body)
    return body.encode("latin-1") if is_bytes else body


def _unescape(escape: str, is_bytes: bool, offset: int) -> str:
    letter = escape[1]
    if letter in _SIMPLE_ESCAPES:
        return _SIMPLE_ESCAPES[letter]
    if len(escape) > 2 and not (is_bytes and letter in "uU"):
        code = int(escape[1:], 8) if letter.isdigit() else int(escape[2:], 16)
        if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
            return chr(code)
    raise Mistake(
        offset, f'{escape} is not a valid escape; double the backslash, or use a raw string: r"..."'
    )
