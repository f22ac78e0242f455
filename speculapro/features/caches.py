"""The pages that a writer has fetched, so as to fetch less the next time."""

from xxhash import xxh3_64_intdigest

_PAGE_BYTES = 48 << 20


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
