"""Round trips on a socket that redis-py has opened. Its own way takes several coroutines for each reply."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import hiredis
from redis.asyncio.connection import DefaultParser
from redis.exceptions import ConnectionError, InvalidResponse

Command = tuple[str | bytes | int, ...]

_INCOMPLETE = object()
_pack: Callable[[Any], bytes] = hiredis.pack_command  # its stub allows only tuples of one


class Link(asyncio.Protocol):
    """One trip at a time. After a trip that raises, close it: the next would read that one's replies."""

    def __init__(self, connection: Any) -> None:
        self._stream, connection._writer = connection._writer, None  # it closes the socket when collected
        self._transport: asyncio.Transport = self._stream.transport
        self._transport.set_protocol(self)
        self._reader = hiredis.Reader(InvalidResponse, DefaultParser.parse_error, notEnoughData=_INCOMPLETE)
        self._replies: list[Any] = []
        self._expected = 0
        self._done: asyncio.Future[list[Any]] | None = None

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def exchange(self, commands: Sequence[Command]) -> asyncio.Future[list[Any]]:
        """Sends them at once. A command that fails has an exception for its reply."""
        if not self.is_open:
            raise ConnectionError("Redis closed the connection")
        self._replies, self._expected = [], len(commands)
        self._done = asyncio.get_running_loop().create_future()
        self._transport.write(b"".join(map(_pack, commands)))
        return self._done

    def close(self) -> None:
        self._transport.abort()

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        while (reply := self._reader.gets()) is not _INCOMPLETE:
            self._replies.append(reply)
        if self._done is None or self._done.done():  # only a server that is turning us away speaks unasked
            self.close()
        elif len(self._replies) >= self._expected:
            self._done.set_result(self._replies)
            self._done, self._replies = None, []

    def connection_lost(self, exc: Exception | None) -> None:
        if self._done and not self._done.done():
            self._done.set_exception(
                ConnectionError(f"Redis closed the connection{f': {exc}' if exc else ''}")
            )
