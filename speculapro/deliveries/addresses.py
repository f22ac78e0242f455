"""Which addresses a webhook may reach. Whoever adds one must not get a way into the servers' own network."""

import asyncio
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, NewType

from yarl import URL

from speculapro.base.errors import Field, UsageError
from speculapro.base.settings import Network
from speculapro.base.text import checked_text

AllowedRanges = NewType("AllowedRanges", tuple[Network, ...])
_MAX_URL_CHARS = 2000
_LOOK_UP_S = 5.0
_CARRY_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))


class Refused(OSError):
    """Before any connection is made."""


def refusal(text: str, scheme: str, allowed: AllowedRanges) -> str:
    """Why this IP address may not be reached, if it may not."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address) and any(address in each for each in _CARRY_IPV4):
        address = IPv4Address(int(address) & 0xFFFF_FFFF)
    if any(address in each for each in allowed):
        return ""
    is_tunnel_or_site = isinstance(address, IPv6Address) and bool(address.sixtofour or address.is_site_local)
    if not address.is_global or address.is_multicast or address.is_reserved or is_tunnel_or_site:
        return f"{address} is not a public address; to allow it, list its range in SP_WEBHOOK_ALLOW"
    return "" if scheme == "https" else "events would cross the internet in clear; use https"


def guarded_socket(scheme: str, allowed: AllowedRanges, target: tuple[Any, ...]) -> socket.socket:
    """For each connection, with the very address that it will go to, whatever a name resolved to before."""
    family, kind, protocol, _, address = target
    if reason := refusal(address[0], scheme, allowed):
        raise Refused(reason)
    return socket.socket(family, kind, protocol)


async def checked_url(text: str, allowed: AllowedRanges) -> str:
    """A name that does not resolve yet is let through: every connection is checked as well."""
    text, url = checked_text("url", text, _MAX_URL_CHARS), None
    with suppress(ValueError):
        url = URL(text) if text.isprintable() and " " not in text else None
    if not (url and url.scheme in ("http", "https") and url.raw_host and url.port):
        raise UsageError(Field("url"), " is not like https://hooks.bank.example/alerts")
    found: list[tuple[Any, ...]] = []
    with suppress(OSError, UnicodeError):
        async with asyncio.timeout(_LOOK_UP_S):
            found += await asyncio.get_running_loop().getaddrinfo(
                url.raw_host, url.port, type=socket.SOCK_STREAM
            )
    reasons = [refusal(each[4][0], url.scheme, allowed) for each in found]
    if reasons and all(reasons):
        raise UsageError(f"{url.host} is refused: {reasons[0]}")
    return str(url)
