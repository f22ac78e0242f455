"""A relay to a test's own Redis that can lose the reply to a script which has already run."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from speculapro.features.scripts import script


class LossyProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, redis_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target = (urlsplit(redis_url).hostname, urlsplit(redis_url).port)
        self.url = f"redis://127.0.0.1:{self.server_address[1]}/0"
        self.doomed = b""
        self.lost = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def lose_reply_to(self, name: str) -> None:
        """A script, or in capitals a plain command."""
        self.lost.clear()
        self.doomed = f"\r\n{name}\r\n".encode() if name.isupper() else script(name, b"")[1]
        assert self.lost.wait(90), f"nobody ran {name}"

    def __exit__(self, *details) -> None:
        self.shutdown()
        super().__exit__(*details)


class _Relay(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        proxy, client, losing = self.server, self.request, False
        with suppress(OSError), socket.create_connection(proxy.target) as redis:
            while True:
                source = select.select([client, redis], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                if source is client:
                    losing = losing or bool(proxy.doomed and proxy.doomed in data)
                    redis.sendall(data)
                elif losing:
                    proxy.doomed = b""
                    return proxy.lost.set()
                else:
                    client.sendall(data)
