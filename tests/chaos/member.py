"""One worker under a supervisor of its own, as if on a host of its own, with its hook and its proxies."""

import json
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.chaos.panel import Panel
from tests.chaos.proxy import Proxy
from tests.chaos.servers import redis_ports

_HERE = Path(__file__).parent


class Member:
    def __init__(self, stack, role: str, number: int, env: dict[str, str]) -> None:
        self.role, self.name = role, f"{role}-{number}"
        path = stack.directory / f"{self.name}.panel"
        self.panel = Panel.at(path)
        self._counting = threading.Lock()
        port = urlsplit(stack.settings.db_url).port
        self.proxies = {
            "postgres": Proxy([port], self.is_busy),
            "redis": Proxy(redis_ports(stack).values(), self.is_busy),
        }
        urls = {
            name: stack.env[name].replace(f":{port}/", f":{self.proxies['postgres'].ports[port]}/")
            for name in ("SP_DB_URL", "SP_DB_SYSTEM_URL")
        }
        self.supervisor = stack.supervisor(
            role,
            **env | urls,
            PYTHONPATH=f"{_HERE / 'hook'}:{_HERE.parents[1]}",
            PYTHONDONTWRITEBYTECODE="",  # every round starts six interpreters
            CHAOS_ROLE=role,
            CHAOS_PANEL=str(path),
            CHAOS_REDIS_PROXIES=json.dumps(self.proxies["redis"].ports),
        )

    def is_busy(self) -> bool:
        return bool(self.panel.busy)

    @contextmanager
    def asked(self):
        """An API worker is busy while a client waits for it."""
        with self._counting:
            self.panel.busy += 1
        try:
            yield
        finally:
            with self._counting:
                self.panel.busy -= 1

    def close(self) -> None:
        self.supervisor.process.kill()  # its worker goes with it, even if frozen
        self.supervisor.process.wait()
        for proxy in self.proxies.values():
            proxy.close()
