"""What systems write in a field that must be filled, when they have nothing to put there."""

import re

_PHRASES = (
    *("not provided", "not available", "not applicable", "not specified", "not given", "not set"),
    *("non ref", "no ref", "no reference", "none", "null", "nil", "n a", "unknown", "undefined"),
    *("unspecified", "unavailable", "missing", "non fourni", "sans ref", "sans reference", "inconnu"),
)
_FILLER = re.compile(
    r"[\W_]*(?:{})[\W_]*|[-_.?* ]+".format("|".join(phrase.replace(" ", r"[\W_]?") for phrase in _PHRASES)),
    re.IGNORECASE,
)


def is_filler(text: str) -> bool:
    """Such as NOTPROVIDED in ISO 20022 and NONREF in SWIFT. Zeros may be a counter's first value."""
    return not text[-1:].isdigit() and len(text) < 24 and _FILLER.fullmatch(text) is not None
