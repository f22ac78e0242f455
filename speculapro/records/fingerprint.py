"""The names under which counterparties and devices are tallied.

They are stored, so a change to anything here orphans every existing counterparty or device.
"""

import hmac
import unicodedata
from hashlib import blake2b
from typing import NamedTuple
from uuid import UUID

from speculapro.records.model import Workspace
from speculapro.records.phones import international, is_masked, phone_number

_DIGEST_BYTES = 16


class Keying(NamedTuple):
    """What a workspace's fingerprints depend on. It is quicker to hash than the workspace."""

    country: str
    counterparty_key: str
    wallets: bool
    keeps_first_fingerprints: bool


def keying_of(workspace: Workspace) -> Keying:
    return Keying(
        workspace.country, workspace.counterparty_key, workspace.wallets, workspace.keeps_first_fingerprints
    )


def _is_separator(character: str) -> bool:
    category = unicodedata.category(character)
    return character != "@" and (category[0] in "ZP" or category in ("Cc", "Cf") or character in "+\u2212")


_ASCII_SEPARATORS = bytes(code for code in range(128) if _is_separator(chr(code)))


def folded(text: str) -> str:
    """The text without its case, Unicode form, spacing and separators."""
    if text.isascii():
        return text.encode().translate(None, _ASCII_SEPARATORS).lower().decode()
    # Folding case can undo normalisation, hence the second pass.
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())
    return "".join(str(unicodedata.decimal(each, each)) for each in text if not _is_separator(each))


def identifier_key(identifier: str, country: str, *, as_first_read: bool = False) -> str:
    """What every spelling of one identifier has in common; use it to match a counterparty by identifier.

    `as_first_read` takes a masked number for a whole one, and puts back no zero, as stored fingerprints did.
    """
    has_plus = "+" in identifier or "\uff0b" in identifier
    key = folded(identifier.replace("(0)", "") if has_plus else identifier)
    if country and key.isascii() and key.isdigit() and (as_first_read or not is_masked(identifier)):
        return international(key, has_plus, country, restores_zero=not as_first_read)
    return key


def fingerprint(workspace: Workspace, identifier: str, provider: str = "", name: str = "") -> str:
    """A counterparty's fingerprint, or "" if these values identify nobody."""
    return fingerprint_in(keying_of(workspace), identifier, provider, name)


def fingerprint_in(keying: Keying, identifier: str, provider: str, name: str) -> str:
    if keying.wallets and (number := phone_number(identifier, keying.country)):
        identifier, provider, name = number, "", ""
    identifier = identifier_key(identifier, keying.country, as_first_read=keying.keeps_first_fingerprints)
    # With no identifier the name is all that tells two counterparties apart.
    name = "" if identifier and keying.counterparty_key == "identifier" else folded(name)
    if not identifier and not name:
        return ""
    text = f"{identifier}\0{folded(provider)}\0{name}"
    return blake2b(text.encode(), digest_size=_DIGEST_BYTES).hexdigest()


def device_key(hash_key: bytes, workspace: Workspace) -> bytes:
    """A workspace's own, so that two cannot tell that they share a device. It goes along in a move."""
    if workspace.wrapped_device_key:
        return wrapped(workspace.wrapped_device_key, hash_key, workspace.id)
    return hmac.digest(hash_key, b"device\0" + workspace.name.encode(), "sha256")


def wrapped(key: bytes, hash_key: bytes, workspace_id: UUID) -> bytes:
    """Its own inverse. A workspace only ever has one key, so no pad covers two."""
    pad = hmac.digest(hash_key, b"wrapped device key\0" + workspace_id.bytes, "sha256")
    return bytes(one ^ other for one, other in zip(key, pad, strict=True))


class DeviceHasher:
    def __init__(self, key: bytes) -> None:
        self._keyed = blake2b(key=key, digest_size=_DIGEST_BYTES)

    def hash(self, device_fingerprint: str) -> str:
        digest = self._keyed.copy()
        digest.update(device_fingerprint.encode())
        return digest.hexdigest()
