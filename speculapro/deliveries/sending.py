"""Sends a round of messages to one receiver, and says what became of each."""

import asyncio
import socket
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from speculapro.base.errors import UserError
from speculapro.base.settings import Settings
from speculapro.base.text import safe_text
from speculapro.deliveries.addresses import AllowedRanges, guarded_socket
from speculapro.deliveries.messages import Message, signed_headers
from speculapro.services.kafka.producer import Publisher

TIMEOUT_S = 15
_LANES = {"standard": 8, "slack": 1}
_ROUND_S = 5  # after which no more are started, so that what has arrived is soon written down
_LONGEST_WAIT_S = 3600
_MAX_ERROR_CHARS = 300
_AWAY = (408, 429, 502, 503, 504)


@dataclass
class Round:
    delivered: list[int] = field(default_factory=list)  # positions
    failed: dict[int, str] = field(default_factory=dict)
    wait_s: float = 0.0  # that the receiver asked for
    is_gone: bool = False
    is_away: bool = False  # the fault was not one event's


class _Resolver(AbstractResolver):
    """The event loop looks up only two names at once, so a slow name server would hold up other receivers."""

    _threads = ThreadPoolExecutor(1000)

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        asked = self._threads.submit(socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        return [
            ResolveResult(hostname=host, host=str(at[0]), port=port, family=kind, proto=protocol, flags=0)
            for kind, _, protocol, _, at in await asyncio.wrap_future(asked)
        ]

    async def close(self) -> None:
        pass


def open_session(url: str, allowed: AllowedRanges) -> aiohttp.ClientSession:
    guard = partial(guarded_socket, URL(url).scheme, allowed)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(socket_factory=guard, resolver=_Resolver()),
        timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


async def post(
    session: aiohttp.ClientSession, url: str, style: str, secret: str, messages: Sequence[Message]
) -> Round:
    """One alert's or case's events go in order. One that is refused holds up no other's."""
    lanes: dict[int, list[Message]] = defaultdict(list)
    for each in messages:
        lanes[hash(each.about) % _LANES[style]].append(each)
    done, until = Round(), time.monotonic() + _ROUND_S

    async def send(lane: list[Message]) -> None:
        held = set()
        for message in lane:
            if done.wait_s or done.is_gone or done.is_away or time.monotonic() > until:
                return
            if message.about in held:
                continue
            if error := await _attempt(session, url, secret, message, done):
                done.failed[message.position] = safe_text(error)[:_MAX_ERROR_CHARS]
                held.add(message.about)
            else:
                done.delivered.append(message.position)

    await asyncio.gather(*map(send, lanes.values()))
    return done


async def _attempt(
    session: aiohttp.ClientSession, url: str, secret: str, message: Message, done: Round
) -> str:
    """What went wrong, if anything. It never quotes the address, which may be a secret, or the answer."""
    status = 0
    try:
        headers = signed_headers(message, secret)
        async with session.post(url, data=message.body, headers=headers, allow_redirects=False) as answer:
            status = answer.status
            if not 200 <= status < 300:
                done.wait_s = max(done.wait_s, _retry_after_s(answer.headers.get("Retry-After", "")))
    except TimeoutError:
        return f"no answer in {TIMEOUT_S} s"
    except aiohttp.ClientConnectorCertificateError as error:
        return f"its certificate is not trusted: {error.certificate_error}"
    except aiohttp.ClientConnectorError as error:
        return f"no connection: {error.os_error}"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return f"no proper answer ({type(error).__name__})"
    finally:
        done.is_away |= status in (0, *_AWAY)
    done.is_gone |= status == HTTPStatus.GONE
    return (
        ""
        if 200 <= status < 300
        else f"it answered {status}" + ", and redirects are not followed" * (status // 100 == 3)
    )


def _retry_after_s(text: str) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        seconds = (
            int(text)
            if text.isdecimal()
            else (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
        )
        return max(0, min(seconds, _LONGEST_WAIT_S))
    return 0


class AlertsTopic:
    """One producer for all workspaces, in a thread."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._publisher: Publisher | None = None
        self._turn = asyncio.Lock()

    async def publish(self, workspace: str, messages: Sequence[Message]) -> Round:
        async with self._turn:
            try:
                await asyncio.to_thread(self._publish, workspace, messages)
            except UserError as error:
                self._publisher = None
                # The rest wait behind the first, so that they keep their order.
                return Round(failed={messages[0].position: safe_text(error)[:_MAX_ERROR_CHARS]})
        return Round([each.position for each in messages])

    def _publish(self, workspace: str, messages: Sequence[Message]) -> None:
        settings = self._settings
        self._publisher = self._publisher or Publisher(settings, settings.alerts_topic, timeout_s=TIMEOUT_S)
        for each in messages:
            key = f"{workspace}:{each.about}".encode()
            self._publisher.publish(key, each.body, [("id", each.id), ("workspace", workspace)])
        self._publisher.flush()
