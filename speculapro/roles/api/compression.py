"""Inflates a request's body, within a bound.

aiohttp would inflate as the bytes arrive, and go on to the end of a body that has already been refused.
"""

import zlib

from speculapro.roles.api.answers import MAX_BODY_BYTES, too_large
from speculapro.web.problems import Refusal

_MAX_MEMBERS = 100  # gzip files may be joined, and each costs a copy of the rest


def inflate(body: bytes, encoding: str) -> bytes:
    # Some clients send `deflate` without zlib's header.
    is_bare = encoding == "deflate" and body[:1] and body[0] & 0xF != 8
    window_bits = (
        16 + zlib.MAX_WBITS if encoding == "gzip" else -zlib.MAX_WBITS if is_bare else zlib.MAX_WBITS
    )
    inflated = b""
    for _ in range(_MAX_MEMBERS):
        member = zlib.decompressobj(window_bits)
        try:
            inflated += member.decompress(body, MAX_BODY_BYTES + 1 - len(inflated))
        except zlib.error:
            break
        if len(inflated) > MAX_BODY_BYTES:
            raise too_large()
        if not member.eof:
            break
        if not (body := member.unused_data):
            return inflated
    raise Refusal(400, "invalid_body", f"the body is not valid {encoding}")
