"""The servers that a scenario runs on: private ones, or the user's."""

import asyncio
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from confluent_kafka.admin import AdminClient

from speculapro.base.errors import UsageError
from speculapro.base.settings import Settings, from_mapping, read_env_file
from speculapro.operations.migrate import PARTITIONS, TopicOptions, create_topics, migrate
from speculapro.servers.kafka import APACHE_VERSION, KafkaServer, start_apache_kafka
from speculapro.servers.postgres import start_postgres
from speculapro.servers.redis import start_redis
from speculapro.services.kafka.admin import Admin
from speculapro.services.kafka.config import client_config

_PRIVATE_SETTINGS = {
    "SP_HASH_KEY": "fixed, so that saved history can be used again",
    "SP_KAFKA_GROUP_PROTOCOL": "consumer",
}


@dataclass(frozen=True)
class Servers:
    env: dict[str, str]
    pids: dict[str, list[int]]  # by server; empty unless they are private
    run_id: str

    @property
    def private(self) -> bool:
        return bool(self.pids)

    @property
    def description(self) -> str:
        return f"private, with Apache Kafka {APACHE_VERSION}, fsync and AOF" if self.private else "the user's"

    @cached_property
    def settings(self) -> Settings:
        return from_mapping(self.env)


class ServerSource:
    """Gives each scenario topics and a group of its own, and if private a new PostgreSQL and Redis."""

    def __init__(self, directory: Path, env_file: Path | None, exits: ExitStack) -> None:
        self._directory = directory
        self._own_env = read_env_file(env_file) if env_file else None
        self._exits = exits

    @cached_property
    def _kafka(self) -> KafkaServer:
        return self._exits.enter_context(start_apache_kafka(self._directory))

    @contextmanager
    def open(
        self, settings: Mapping[str, str], *, new_broker: bool = False, partitions: int = PARTITIONS
    ) -> Iterator[Servers]:
        run_id, topics = secrets.token_hex(4), TopicOptions(partitions)
        # Last, so that no setting can turn test traffic onto a real topic.
        apart = {
            "SP_KAFKA_TOPIC": f"sp.loadtest.{run_id}",
            "SP_KAFKA_DEAD_LETTER_TOPIC": f"sp.loadtest.{run_id}.dead",
            "SP_STREAM_GROUP": f"speculapro-loadtest-{run_id}",
        }
        with ExitStack() as exits:
            if self._own_env is None:
                postgres = exits.enter_context(start_postgres(self._directory))
                redis = exits.enter_context(start_redis(self._directory))
                kafka = (
                    exits.enter_context(start_apache_kafka(self._directory)) if new_broker else self._kafka
                )
                started = (postgres, redis, kafka)
                env = {name: value for server in started for name, value in server.env.items()}
                pids = {server.name: server.pids for server in started}
                servers = Servers({**_PRIVATE_SETTINGS, **settings, **env, **apart}, pids, run_id)
                asyncio.run(migrate(servers.settings, topics))
            else:
                servers = Servers({**self._own_env, **settings, **apart}, {}, run_id)
                _create_own_topics(servers.settings, topics)
            exits.callback(_delete_topics, servers.settings)
            yield servers


def _create_own_topics(settings: Settings, options: TopicOptions) -> None:
    settings.require()
    if Admin(settings).cluster().is_builtin:
        raise UsageError("the built-in broker cannot hold a backlog; use `speculapro dev up --kafka apache`")
    create_topics(settings, options)


def _delete_topics(settings: Settings) -> None:
    admin = AdminClient(client_config(settings))
    topics = [settings.topic, settings.dead_letter_topic]
    for deletion in admin.delete_topics(topics, request_timeout=30).values():
        deletion.result()
