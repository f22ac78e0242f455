"""Passwords, kept as Argon2id hashes. Hashing is slow by design, so it runs in a thread."""

import asyncio
import secrets
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from speculapro.base.errors import Field, UsageError

MIN_CHARS, MAX_CHARS = 12, 256
_HASHER = PasswordHasher()
_THREADS = ThreadPoolExecutor(2)  # each hash takes 64 MiB


def generate() -> str:
    return "-".join(
        "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(5)) for _ in range(4)
    )


async def hashed(password: str) -> str:
    if not MIN_CHARS <= len(password) <= MAX_CHARS:
        raise UsageError(Field("password"), f" must have {MIN_CHARS} to {MAX_CHARS} characters")
    return await asyncio.wrap_future(_THREADS.submit(_HASHER.hash, _as_bytes(password)))


async def matches(stored: str | None, password: str) -> bool:
    """With no hash it takes as long, so that the time does not tell who has an account."""

    def verify() -> bool:
        try:
            return _HASHER.verify(stored or _unguessable(), _as_bytes(password))
        except VerificationError:
            return False

    return await asyncio.wrap_future(_THREADS.submit(verify))


@cache
def _unguessable() -> str:
    return _HASHER.hash(secrets.token_bytes())


def _as_bytes(password: str) -> bytes:
    """Keyboards differ in how they compose an accent."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
