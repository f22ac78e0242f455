"""sd_notify: telling systemd that the service is ready, alive or stopping."""

import os
import socket
from contextlib import suppress


class Notifier:
    """Does nothing when the process was not started by systemd."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._ping_every_s = int(os.environ.get("WATCHDOG_USEC") or 0) / 2e6 if ours else 0.0
        self._next_ping = 0.0

    def send(self, *lines: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, self._address)

    def ping(self, now: float) -> None:
        """Shows that the supervisor's loop turns. An outage of a dependency must not restart the unit."""
        if self._ping_every_s and now >= self._next_ping:
            self._next_ping = now + self._ping_every_s
            self.send("WATCHDOG=1")
