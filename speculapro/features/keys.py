"""The names of a workspace's Redis keys, and the digests inside them."""

from xxhash import xxh3_128_digest

from speculapro.records.model import Workspace

LAYOUT_VERSION = 1

# Their cluster slots are evenly spaced, so any number of shards gets a fair share.
TAGS = ("ma", "qp", "dj", "wz", "lg", "pv", "uh", "iy", "ly", "ph", "uv", "yc", "rz", "qn", "dt", "ha")

KEY_TTL_S = 200 * 86400
LEASE_S = 45

# For what belongs to no workspace.
COMMON_PREFIXES = [f"sp{LAYOUT_VERSION}:stream:{{{tag}}}:".encode() for tag in TAGS]


def tag_of(digest: bytes) -> int:
    return digest[15] & 15


class Keys:
    """Every key is one of `prefixes` and a name. The scripts build the same names."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace_id = workspace.id
        stem = f"sp{LAYOUT_VERSION}:{workspace.id.hex}:{workspace.generation}:"
        self.pattern = f"{stem}*"
        self.prefixes = [f"{stem}{{{tag}}}:".encode() for tag in TAGS]
        self.record_salt = self.salt("record")

    def salt(self, kind: str, condition: str = "") -> bytes:
        """Goes before a name in its digest, so that equal names of different kinds stay apart."""
        return xxh3_128_digest(self._workspace_id.bytes + f"{kind}\0{condition}".encode())
