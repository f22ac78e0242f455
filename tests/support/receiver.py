"""A webhook's receiver, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network

from speculapro.servers.process import HOST, free_port

LOOPBACK = (ip_network("127.0.0.1"),)


class Receiver:
    """`answer` takes the path and the body, and gives the status and perhaps headers."""

    def __init__(self, answer=lambda path, body: 204, start=True) -> None:
        self.port, self.answer, self._server = free_port(), answer, None
        self.requests, self.accepted = [], []  # each is its path, headers and body
        if start:
            self.start()

    def url(self, path="/") -> str:
        return f"http://{HOST}:{self.port}{path}"

    def events(self, path="/") -> list[dict]:
        return [json.loads(body) for where, _, body in list(self.accepted) if where == path]

    def start(self) -> None:
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))
                receiver.requests.append(request)
                answer = receiver.answer(self.path, request[2])
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                if status < 300:
                    receiver.accepted.append(request)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

            def handle_error(self, *_):  # a sender that was killed
                pass

        self._server = Server((HOST, self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
