"""One way to talk to standalone Redis, Sentinel and Cluster."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from hashlib import sha1
from typing import Any
from uuid import uuid4

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    ConnectionError,
    NoPermissionError,
    NoScriptError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
)
from redis.exceptions import TimeoutError as RedisTimeout

from speculapro.base.settings import RedisSettings
from speculapro.services.redis_link import Command as Command
from speculapro.services.redis_link import Link

REDIS_ERRORS = (RedisError, RedisClusterException)

_TIMEOUT_S = 10
_SCRIPTS: list[bytes] = []


class LeaseExpired(RedisError):
    """The writer was too slow, or frozen: others may have done its work since."""


class ServerChanged(ConnectionError):
    """Work in hand must start again, since the server may lack its earlier steps."""

    def __init__(self) -> None:
        super().__init__("Redis has restarted or failed over")


class Script:
    """Lua that every client loads when a server turns out to lack it."""

    def __init__(self, text: bytes) -> None:
        self._sha = sha1(text, usedforsecurity=False).hexdigest().encode()
        _SCRIPTS.append(text)

    def call(self, prefix: bytes, *arguments: bytes | int) -> Command:
        # Neither key exists. While a cluster moves their slot, it refuses a call with two such keys, where
        # it would send a call with one to a node that has only some of the keys that the script uses.
        return ("EVALSHA", self._sha, 2, prefix, prefix + b"-", *arguments)


# With its first line, a script fails wherever a write would.
_TIME = Script(b"#!lua\nreturn tonumber(redis.call('TIME')[1])")


def _close(links: Iterable[Link]) -> None:
    for link in links:
        link.close()


class RedisClient:
    """Sockets open on first use and again after a failure, so making one succeeds while Redis is down."""

    def __init__(self, settings: RedisSettings, *, patient: bool = False) -> None:
        self._settings = settings
        self.is_cluster = settings.mode == "cluster"
        self.epoch = 0  # goes up when another server, or a restarted one, is found at the address
        self.token = b""
        self._idle: list[Link] = []
        self._links: set[Link] = set()
        self._ahead: asyncio.Task[None] | None = None
        self._recognising = asyncio.Lock()
        self._timeout_s = None if patient else _TIMEOUT_S
        self._sentinel: Sentinel | None = None
        self._primary: tuple[str, int] | None = None
        self._client = self._open()

    def _open(self) -> Any:
        settings = self._settings
        from_url: dict[str, Any] = dict(parse_url(settings.url)) if settings.url else {}
        options: dict[str, Any] = {
            "retry": Retry(NoBackoff(), 0),  # the caller retries whole batches
            "protocol": 2,
            "socket_timeout": self._timeout_s,
            "socket_connect_timeout": self._timeout_s and self._timeout_s / 2,
            "socket_read_size": 1 << 20,
        }
        if settings.tls or settings.url.startswith("rediss:"):
            options["ssl"] = True
            options["ssl_ca_certs"] = settings.tls_ca_file or None
            options["ssl_certfile"] = settings.tls_cert_file or None
            options["ssl_keyfile"] = settings.tls_key_file or None
        login: dict[str, Any] = {
            "username": settings.username or from_url.get("username"),
            "password": settings.password or from_url.get("password"),
        }
        addresses = settings.addrs or ((from_url.get("host", "localhost"), from_url.get("port", 6379)),)
        if settings.mode == "cluster":
            return RedisCluster(startup_nodes=[ClusterNode(*each) for each in addresses], **options, **login)
        login["db"] = from_url.get("db", 0)
        if settings.mode == "sentinel":
            asking = options | {
                "socket_timeout": 2,
                "username": settings.sentinel_username or None,
                "password": settings.sentinel_password or None,
            }
            self._sentinel = Sentinel(addresses, sentinel_kwargs=asking, **options, **login)
            return self._sentinel.master_for(settings.sentinel_master)
        host, port = addresses[0]
        return Redis(host=host, port=port, unix_socket_path=from_url.get("path"), **options, **login)

    async def run(self, commands: Sequence[Command]) -> list[Any]:
        """One pipelined round trip. The commands must be safe to repeat, since a lost script repeats them."""
        if ahead := self._ahead:
            self._ahead = None
            await ahead
        return await self._run(commands)

    async def run_ahead(self, commands: Sequence[Command]) -> None:
        """Let Redis work while the caller does. The next `run` waits for these, and raises if they failed."""

        async def run() -> None:
            try:
                await self._run(commands)
            except BaseException:
                self.epoch += 1  # ends all work in hand, whoever happens to get the error
                raise

        await self.run([])
        self._ahead = asyncio.create_task(run())
        await asyncio.sleep(0)  # in which it sends

    async def _run(self, commands: Sequence[Command]) -> list[Any]:
        if not commands:
            return []
        replies = await self._send(commands)
        if any(isinstance(reply, NoScriptError) for reply in replies):
            await self._load_scripts()
            replies = await self._send(commands)
        for reply in replies:
            if isinstance(reply, Exception):
                if "LEASE expired" in str(reply):
                    raise LeaseExpired("the batch outlived its lease on the feature store")
                if isinstance(reply, ReadOnlyError) and not self.is_cluster:
                    # A demoted primary keeps its sockets, though its address may lead to the new one by now.
                    await self._disconnect()
                raise reply
        return replies

    async def _load_scripts(self) -> None:
        if self.is_cluster:
            for text in _SCRIPTS:
                await self._client.script_load(text)
        else:
            await self._run([("SCRIPT", "LOAD", text) for text in _SCRIPTS])

    async def _send(self, commands: Sequence[Command]) -> list[Any]:
        if isinstance(self._client, RedisCluster):
            pipeline = self._client.pipeline()
            for command in commands:
                pipeline.execute_command(*command)
            return list(await pipeline.execute(raise_on_error=False))
        # On one primary there is nothing to route, and a pipeline object would double a trip's cost.
        epoch, link = self.epoch, self._idle_link() or await self._new_link()
        try:
            async with asyncio.timeout(self._timeout_s):
                if link not in self._links:
                    await self._recognise(link)
                replies = await link.exchange(commands) if epoch == self.epoch else []
            if epoch != self.epoch:
                raise ServerChanged  # and the link may lead to the old one
        except BaseException as error:
            link.close()
            if isinstance(error, TimeoutError):
                raise RedisTimeout(f"Redis did not answer within {self._timeout_s} s") from None
            raise
        self._idle.append(link)
        return replies

    def _idle_link(self) -> Link | None:
        while self._idle and not self._idle[-1].is_open:
            self._idle.pop()
        return self._idle.pop() if self._idle else None

    async def _new_link(self) -> Link:
        connection = self._client.connection_pool.make_connection()
        await connection.connect()
        return Link(connection)

    async def _recognise(self, link: Link) -> None:
        """A loaded script is neither saved nor replicated, so only the same process still has our token."""
        self._links = {link, *(each for each in self._links if each.is_open)}
        async with self._recognising:
            if self.token and await link.exchange([("SCRIPT", "EXISTS", self.token)]) == [[1]]:
                return
            [token] = await link.exchange([("SCRIPT", "LOAD", f"-- {uuid4()}")])
            if isinstance(token, Exception):
                raise token
            has_changed, self.token = bool(self.token), token
            if has_changed:
                self.epoch += 1
                _close(self._idle)  # they may still lead to the old server, as may the library's own
                await self._client.connection_pool.disconnect()

    async def _disconnect(self) -> None:
        _close(self._links)
        await self._client.connection_pool.disconnect()

    def by_slot(self, keys: list[bytes]) -> list[list[bytes]]:
        """Keys with different tags, in groups that one command may name."""
        return [[key] for key in keys] if self.is_cluster else [keys]

    async def now_s(self) -> int:
        """Fails wherever a write would. Work starts here, so a server that has changed is no error."""
        if self._sentinel and self._primary is None:
            self._primary = await self._sentinel.discover_master(self._settings.sentinel_master)
        asking = [_TIME.call(b"{sp}")]
        with suppress(ServerChanged):
            return int((await self.run(asking))[0])
        return int((await self.run(asking))[0])

    async def keys(self, pattern: str) -> AsyncIterator[bytes]:
        async for key in self._client.scan_iter(match=pattern, count=1000):
            yield key

    async def ping(self) -> None:
        await self.now_s()

    async def confirm_primary(self) -> None:
        """Raise if Sentinel has moved the primary: the old one goes on taking writes that will be lost."""
        if not self._sentinel:
            return
        before = self._primary
        self._primary = await self._sentinel.discover_master(self._settings.sentinel_master)
        if before not in (None, self._primary):
            await self._disconnect()
            raise ConnectionError(f"Sentinel moved the primary to {self._primary[0]}:{self._primary[1]}")

    async def warnings(self) -> list[str]:
        """Server settings under which tallies could be lost."""
        found = set()
        try:
            infos = await self._info_of_primaries()
        except NoPermissionError:
            return ["its ACL refuses INFO; allow +info, or check noeviction and appendonly yourself"]
        for info in infos:
            if info.get("maxmemory_policy", "noeviction") != "noeviction":
                found.add(
                    f"maxmemory-policy is {info['maxmemory_policy']}, so Redis may silently evict tallies;"
                    " set it to noeviction"
                )
            if not info.get("aof_enabled"):
                found.add("persistence is off, so a restart loses tallies; set appendonly yes")
        return sorted(found)

    async def _info_of_primaries(self) -> list[dict[str, Any]]:
        # INFO, because managed services refuse CONFIG.
        if not isinstance(self._client, RedisCluster):
            return [await self._client.info()]
        await self._client.initialize()
        return [await node.execute_command("INFO") for node in self._client.get_primaries()]

    async def close(self) -> None:
        _close(self._links)
        await self._client.aclose()
        if self._sentinel:
            await self._sentinel.aclose()
