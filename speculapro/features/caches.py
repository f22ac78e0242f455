"""What a writer keeps of the journals that it has fetched, so as to fetch less the next time."""

from collections import OrderedDict

from xxhash import xxh3_64_intdigest

_PAGE_BYTES = 48 << 20
_BASE_BYTES = 96 << 20
_ENTRY_BYTES = 300  # what Python spends on keeping one
_SMALLEST_BASE = 1024  # a smaller one is cheaper to fetch than to look after


class PageCache:
    """Pages by content hash, so none is ever stale. The half that went unused for longest is dropped."""

    def __init__(self) -> None:
        self._recent: dict[int, bytes] = {}
        self._older: dict[int, bytes] = {}
        self._recent_bytes = 0

    def get(self, content_hash: int) -> bytes | None:
        page = self._recent.get(content_hash)
        if page is None and (page := self._older.pop(content_hash, None)):
            self.put(page, content_hash)
        return page

    def put(self, page: bytes, content_hash: int | None = None) -> None:
        if self._recent_bytes > _PAGE_BYTES // 2:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0
        self._recent[content_hash or xxh3_64_intdigest(page)] = page
        self._recent_bytes += len(page) + 128


class BaseCache:
    """Bases by the key of their tail, each with the marker and stamp of that tail's first row.

    Only a fold changes a base, and it always cuts off that row. So a base is current while it is first.
    """

    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, tuple[bytes, bytes]] = OrderedDict()
        self._bytes = 0
        self.get = self._entries.get

    def put(self, tail_key: bytes, base: bytes | None, tail: bytes | None) -> None:
        if base and tail and len(base) >= _SMALLEST_BASE:
            self.drop(tail_key)
            self._entries[tail_key] = tail[:16], base
            self._bytes += len(base) + _ENTRY_BYTES
            while self._bytes > _BASE_BYTES:
                self.drop(next(iter(self._entries)))

    def drop(self, tail_key: bytes) -> None:
        if entry := self._entries.pop(tail_key, None):
            self._bytes -= len(entry[1]) + _ENTRY_BYTES
