"""HTTP for probes and scrapes, on the supervisor's own loop.

Ready-made servers need a thread or a running event loop, and a process that forks can have neither.
"""

import selectors
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

from speculapro.base.errors import ConfigError
from speculapro.base.settings import Address

Page = tuple[HTTPStatus, str, bytes]  # status, content type, body

_MAX_CLIENTS = 64
_MAX_REQUEST_BYTES = 16 * 1024
_CLIENT_TIMEOUT_S = 10.0


def plain(status: HTTPStatus, text: str = "") -> Page:
    return status, "text/plain; charset=utf-8", f"{text or status.phrase}\n".encode()


@dataclass
class _Exchange:
    deadline: float
    request: bytes = b""
    reply: bytes = b""


class Endpoint:
    def __init__(
        self, address: Address, selector: selectors.BaseSelector, pages: Mapping[str, Callable[[], Page]]
    ) -> None:
        host, port = address
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._listener = socket.create_server(address, family=family)
        except OSError as error:
            reason = (error.strerror or str(error)).partition(" (")[0]
            raise ConfigError(
                f"config: SP_METRICS_ADDR: cannot listen on {host}:{port}: {reason}; "
                "each supervisor on a host needs a port of its own"
            ) from None
        self._listener.setblocking(False)
        self.address = f"{f'[{host}]' if ':' in host else host}:{self._listener.getsockname()[1]}"
        self._selector = selector
        self._pages = pages
        self._clients: dict[socket.socket, _Exchange] = {}
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def drop_slow_clients(self, now: float) -> None:
        for client in [client for client, exchange in self._clients.items() if now > exchange.deadline]:
            self._drop(client)

    def close(self) -> None:
        """Leaves the selector alone, which a forked child shares with its parent."""
        for held in (self._listener, *self._clients):
            held.close()

    def _accept(self) -> None:
        try:
            client, _ = self._listener.accept()
        except OSError:
            return
        if len(self._clients) >= _MAX_CLIENTS:
            self._drop(next(iter(self._clients)))
        client.setblocking(False)
        self._clients[client] = _Exchange(time.monotonic() + _CLIENT_TIMEOUT_S)
        self._selector.register(client, selectors.EVENT_READ, partial(self._serve, client))

    def _serve(self, client: socket.socket) -> None:
        if (exchange := self._clients.get(client)) is None:
            return
        try:
            more = self._write(client, exchange) if exchange.reply else self._read(client, exchange)
        except OSError as error:
            more = isinstance(error, BlockingIOError)
        if not more:
            self._drop(client)

    def _read(self, client: socket.socket, exchange: _Exchange) -> bool:
        data = client.recv(_MAX_REQUEST_BYTES)
        exchange.request += data
        if b"\n\n" in exchange.request.replace(b"\r", b""):
            exchange.reply = self._answer(exchange.request)
            self._selector.modify(client, selectors.EVENT_WRITE, partial(self._serve, client))
        return bool(data) and len(exchange.request) <= _MAX_REQUEST_BYTES

    def _write(self, client: socket.socket, exchange: _Exchange) -> bool:
        exchange.reply = exchange.reply[client.send(exchange.reply) :]
        return bool(exchange.reply)

    def _answer(self, request: bytes) -> bytes:
        method, target, *_ = [*request.decode("latin-1").split(maxsplit=2), "", ""]
        page = self._pages.get(target.partition("?")[0], partial(plain, HTTPStatus.NOT_FOUND))
        status, kind, body = page() if method in ("GET", "HEAD") else plain(HTTPStatus.METHOD_NOT_ALLOWED)
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n"
            f"Content-Length: {len(body)}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
        )
        return head.encode() + (b"" if method == "HEAD" else body)

    def _drop(self, client: socket.socket) -> None:
        self._selector.unregister(client)
        del self._clients[client]
        client.close()
