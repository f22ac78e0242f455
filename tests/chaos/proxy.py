"""Loopback relays between one worker and one service, which can break the next request but N."""

import select
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from speculapro.servers.process import HOST

_PATIENCE_S = 5.0


@dataclass
class Trap:
    how: str  # cut, half-request, late-request or lost-reply
    skip: int  # requests to let through first
    share: float  # of the request or the reply that gets through; or of a second, by which it is late
    only: bytes = b""  # what a request must contain to be counted
    sprung: threading.Event = field(default_factory=threading.Event)


class Proxy:
    """`ports` maps each of the service's ports to its relay's."""

    def __init__(self, targets: Iterable[int], is_busy: Callable[[], bool]) -> None:
        self.trap: Trap | None = None
        self._is_busy = is_busy
        self._lock = threading.Lock()
        self._relays = {target: _Relay(self, target) for target in targets}
        self.ports = {target: relay.server_address[1] for target, relay in self._relays.items()}

    def trap_for(self, request: bytes) -> Trap | None:
        with self._lock:
            if (trap := self.trap) and self._is_busy() and trap.only in request:
                trap.skip -= 1
                if trap.skip < 0:
                    self.trap = None
                    return trap
        return None

    def close(self) -> None:
        for relay in self._relays.values():
            relay.socket.shutdown(socket.SHUT_RDWR)  # wakes its thread
            relay.server_close()


class _Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, proxy: Proxy, target: int) -> None:
        super().__init__((HOST, 0), None)
        self._proxy, self._target = proxy, target
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                self.process_request(*self.get_request())

    def finish_request(self, client: socket.socket, _) -> None:
        with suppress(OSError), socket.create_connection((HOST, self._target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                if source is server:
                    client.sendall(data)
                elif trap := self._proxy.trap_for(data):
                    try:
                        return _spring(trap, data, client, server)
                    finally:
                        trap.sprung.set()
                else:
                    server.sendall(data)


def _spring(trap: Trap, request: bytes, client: socket.socket, server: socket.socket) -> None:
    server.settimeout(_PATIENCE_S)
    if trap.how == "lost-reply":
        server.sendall(request)
        client.sendall(_part(server.recv(1 << 16), trap.share))
    client.shutdown(socket.SHUT_RDWR)
    if trap.how == "half-request":
        server.sendall(_part(request, trap.share))
    elif trap.how == "late-request":
        time.sleep(trap.share)  # so that it may arrive after its own retry
        server.sendall(request)
    # Closing with replies unread would reset the connection, and the server might skip what it was sent.
    server.shutdown(socket.SHUT_WR)
    while server.recv(1 << 16):
        pass


def _part(data: bytes, share: float) -> bytes:
    return data[: int(len(data) * share)]
