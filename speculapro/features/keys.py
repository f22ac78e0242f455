"""The names of a workspace's Redis keys, and the digests inside them."""

from functools import lru_cache
from uuid import UUID

from xxhash import xxh3_128_digest

from speculapro.records.model import Workspace

LAYOUT_VERSION = 2
_STEM = "sp1"  # every layout so far opens what the first one stored

# Their cluster slots are evenly spaced, so any number of shards gets a fair share.
TAGS = ("ma", "qp", "dj", "wz", "lg", "pv", "uh", "iy", "ly", "ph", "uv", "yc", "rz", "qn", "dt", "ha")

KEY_TTL_S = 200 * 86400
LEASE_S = 45


def tag_of(digest: bytes) -> int:
    return digest[15] & 15


@lru_cache(maxsize=4096)
def _prefixes(stem: str) -> list[bytes]:
    return [f"{stem}{{{tag}}}:".encode() for tag in TAGS]


# For what belongs to no workspace.
COMMON_PREFIXES = _prefixes(f"{_STEM}:stream:")


def pattern_of(workspace_id: UUID) -> str:
    """Matches the keys of all its generations."""
    return f"{_STEM}:{workspace_id.hex}:*"


def generation_in(key: bytes) -> int:
    return int(key.split(b":")[2])


class Keys:
    """Every key is one of `prefixes` and a name. The scripts build the same names."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace_id = workspace.id
        stem = f"{_STEM}:{workspace.id.hex}:{workspace.generation}:"
        self.pattern = f"{stem}*"
        self.prefixes = _prefixes(stem)
        self.record_salt = self.salt("record")
        self.history_salt = self.salt("history")

    def salt(self, kind: str, condition: str = "") -> bytes:
        """Goes before a name in its digest, so that equal names of different kinds stay apart."""
        return xxh3_128_digest(self._workspace_id.bytes + f"{kind}\0{condition}".encode())
