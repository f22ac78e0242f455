"""PostgreSQL, Redis and Kafka in one directory, migrated, with an env file that reaches them."""

import asyncio
import fcntl
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from speculapro.base.errors import NotFound, UsageError
from speculapro.base.settings import DEFAULTS, Settings, from_mapping, read_env_file
from speculapro.operations.migrate import DEAD_LETTER_PARTITIONS, PARTITIONS, migrate
from speculapro.servers.kafka import KafkaServer, start_apache_kafka, start_builtin_kafka
from speculapro.servers.postgres import PostgresServer, start_postgres
from speculapro.servers.process import HOST
from speculapro.servers.redis import RedisServer, start_redis
from speculapro.servers.server import Server

_TOPICS = {
    DEFAULTS["SP_KAFKA_TOPIC"]: PARTITIONS,
    DEFAULTS["SP_KAFKA_DEAD_LETTER_TOPIC"]: DEAD_LETTER_PARTITIONS,
    "sp.alerts": DEAD_LETTER_PARTITIONS,  # for SP_KAFKA_ALERTS_TOPIC; this broker cannot add one later
}
_OWN_FILES = ("env", "lock")


class Stack:
    """As a context manager it is private: leaving stops the servers and deletes their data."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.env_file = self.directory / "env"
        self.servers: dict[str, Server] = {}
        self._find_servers()

    @property
    def env(self) -> dict[str, str]:
        return read_env_file(self.env_file)

    @property
    def settings(self) -> Settings:
        return from_mapping(self.env)

    def up(
        self, *, kafka: str | None = None, redis: str | None = None, durable: bool = True, tied: bool = True
    ) -> Self:
        """Start what is not running, then migrate. A failure stops whatever this call started.

        `durable` is PostgreSQL's fsync. Tied servers end with this process, however it ends.
        """
        makers: dict[str, Callable[[], Server]] = {
            "postgres": lambda: start_postgres(self.directory, durable=durable, tied=tied),
            "redis": lambda: start_redis(self.directory, redis or "standalone", tied=tied),
            "kafka": lambda: (
                start_apache_kafka(self.directory, tied=tied)
                if kafka == "apache"
                else start_builtin_kafka(self.directory, _TOPICS, tied=tied)
            ),
        }
        with self._locked(), ExitStack() as undo:
            self._find_servers()
            self._refuse_a_change(kafka=kafka, redis=redis)
            for name, make in makers.items():
                self._bring_up(name, make, undo)
            self._write_env()
            hash_key = self.env.get("SP_HASH_KEY", "")
            # The env file may have been edited to name other servers, which are not ours to change.
            asyncio.run(migrate(from_mapping(self._server_env() | {"SP_HASH_KEY": hash_key})))
            undo.pop_all()
        return self

    def start(self, name: str) -> None:
        self._server(name).start()

    def stop(self, name: str) -> None:
        self._server(name).stop()

    def down(self) -> None:
        for server in self.servers.values():
            server.shut_down()

    def delete(self) -> None:
        """Remove what the stack wrote, and the directory if that was all it held."""
        if not self.servers:
            return
        while self.servers:
            self.servers.popitem()[1].delete()
        for name in _OWN_FILES:
            (self.directory / name).unlink(missing_ok=True)
        if not any(self.directory.iterdir()) and not self.directory.is_symlink():
            self.directory.rmdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()

    def _find_servers(self) -> None:
        for kind in (PostgresServer, RedisServer, KafkaServer):
            if kind.name not in self.servers and (server := kind.find(self.directory)):
                self.servers[kind.name] = server

    def _server(self, name: str) -> Server:
        if name not in self.servers:
            raise NotFound(f"there is no local stack in {self.directory}; run `speculapro dev up`")
        return self.servers[name]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            lock = (self.directory / "lock").open("a")
        except OSError as error:
            raise UsageError(f"cannot use {self.directory}: {error.strerror}; choose another --dir") from None
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _refuse_a_change(self, **wanted: str | None) -> None:
        if not self.servers and self.env_file.exists():
            raise UsageError(f"{self.env_file} is not a local stack's; choose another --dir")
        for name, kind in wanted.items():
            if kind and name in self.servers and self.servers[name].kind != kind:
                raise UsageError(
                    f"the stack in {self.directory} has --{name} {self.servers[name].kind}; "
                    "choose another --dir, or remove it with `speculapro dev down --delete`"
                )

    def _bring_up(self, name: str, make: Callable[[], Server], undo: ExitStack) -> None:
        if server := self.servers.get(name):
            if not server.pids:
                undo.callback(server.shut_down)
            server.start()
        else:
            server = self.servers[name] = make()
            undo.callback(lambda: self.servers.pop(name).delete())
            server.save()
            if len(self.servers) == 1:
                undo.callback(self.env_file.unlink, missing_ok=True)

    def _server_env(self) -> dict[str, str]:
        return {name: value for server in self.servers.values() for name, value in server.env.items()}

    def _write_env(self) -> None:
        """Once: afterwards the file holds the hash key, and whatever the user has added."""
        if self.env_file.exists():
            return
        env = self._server_env() | {
            "SP_KAFKA_GROUP_PROTOCOL": "consumer",  # both local brokers have it, and it rebalances at once
            "SP_HASH_KEY": secrets.token_hex(32),
            "SP_METRICS_ADDR": f"{HOST}:0",  # any free port, so that several supervisors can share the file
        }
        self.env_file.touch(mode=0o600)
        self.env_file.write_text("".join(f"{name}={value}\n" for name, value in env.items()))
