"""Finds a customer's references and names in text, and writes a mark in their place. No I/O."""

import re
from collections.abc import Callable, Iterable
from html import escape

import msgspec

MARK = "[erased]"
_JSON_TEXT = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?', re.DOTALL)
# A letter or a digit, but not of the scripts that put no spaces between words.
_IN_WORD = r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff]"
_FIELD_NAME = re.compile(r'"[a-z_.]+"')
_DATE_OR_AMOUNT = re.compile(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}([T ].*)?|-?[0-9,]+(\.[0-9]+|,?000)")


def is_telling(text: str) -> bool:
    """Whether it can be taken for the customer wherever it stands. `1001` may be an amount, `Ama` anyone."""
    if text.isdigit():
        return len(text) >= 7
    if text.isalpha():
        return len(text) >= (8 if text.isascii() else 3)
    return len(text) >= 3 and any(map(str.isalnum, text))


def is_telling_value(text: str) -> bool:
    """The same of an attribute's value. An ID number is theirs, and a country or a job is not."""
    has_form = "@" in text or any(map(str.isdigit, text))
    return has_form and len(text) >= 6 and is_telling(text) and not _DATE_OR_AMOUNT.fullmatch(text)


def like_patterns(terms: Iterable[str], *, in_bytes: bool = False) -> list[str]:
    """For LIKE, on text with its ASCII in lower case. They match whatever mentions a term, and more."""

    def pattern(text: str, keeps: Callable[[str], bool]) -> str:
        def literal(char: str) -> str:
            if not (char.isprintable() and keeps(char)) or char in " \"\\&<>'":
                return "%"
            return "\\" + char if char in "%_" else char.encode().lower().decode()

        return re.sub(r"(?<!\\)%%+", "%", f"%{''.join(map(literal, text))}%")

    def patterns(term: str) -> set[str]:
        found = pattern(term, lambda char: char.isascii() or (not in_bytes and char.upper() == char.lower()))
        if in_bytes or term.isascii() or len(found.replace("%", "")) >= 3:
            return {found}
        word = max(term.split(), key=len)  # as in Cyrillic, whose case PostgreSQL may not know
        return {pattern(each, bool) for each in (word, word.lower(), word.upper(), word.title())}

    return sorted({each for term in terms for each in patterns(term)})


class Mentions:
    def __init__(self, refs: Iterable[str], names: Iterable[str] = (), others: Iterable[str] = ()) -> None:
        """Names match in any case. `others` are other parties' references and names that contain these."""
        refs, names = set(refs), set(names)
        self.terms = refs | names
        self._others = set(others)
        choices = [
            (term, f"(?i:{_spelled(term)})" if term in names else _spelled(term)) for term in self.terms
        ] + [(other, re.escape(other)) for other in self._others]
        listed = "|".join(pattern for _, pattern in sorted(choices, key=lambda each: -len(each[0]))) or "(?!)"
        self._pattern = re.compile(rf"(?<!{_IN_WORD})(?:{listed})(?!{_IN_WORD}|\.[0-9])")

    def without(self, text: str) -> str:
        return self._pattern.sub(lambda match: match[0] if match[0] in self._others else MARK, text)

    def are_in(self, text: str) -> bool:
        return self.without(text) != text

    def json_without(self, value: msgspec.Raw) -> msgspec.Raw:
        """Only its texts change, so every number keeps its spelling."""

        def revised(match: re.Match[str]) -> str:
            if match[2] and _FIELD_NAME.fullmatch(match[1]):
                return match[0]
            text = self.without(old := msgspec.json.decode(match[1]))
            return match[0] if text == old else msgspec.json.encode(text).decode() + (match[2] or "")

        return msgspec.Raw(_JSON_TEXT.sub(revised, bytes(value).decode()).encode())


def _spelled(term: str) -> str:
    """With any spacing, and also as XML and HTML write it."""
    spellings = {term, escape(term, quote=False), escape(term).replace("&#x27;", "&#39;")}
    return "(?:" + "|".join(r"\s+".join(map(re.escape, each.split())) for each in spellings) + ")"
