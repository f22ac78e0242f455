"""Questions to the cluster about topics and offsets, and the creation of topics."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from speculapro.errors import ConfigError, UserError
from speculapro.kafka.config import client_config
from speculapro.settings import Settings


class KafkaUnavailable(UserError):
    """The cluster did not answer, or refused the request."""


class TopicMissing(UserError):
    pass


@dataclass(frozen=True)
class Topic:
    name: str
    identity: str  # differs for a topic deleted and created again under the same name
    partitions: int
    replicas: int


@dataclass(frozen=True)
class Cluster:
    id: str
    brokers: int

    @property
    def is_builtin(self) -> bool:
        return self.id.startswith("mockCluster")


class Admin:
    def __init__(self, settings: Settings, timeout_s: float = 10.0) -> None:
        self._settings = settings
        self._timeout_s = timeout_s
        self._last_error = ""
        config = client_config(settings)
        config["error_cb"] = self._remember
        try:
            self._client = AdminClient(config)
        except KafkaException as error:
            raise ConfigError(f"config: SP_KAFKA_*: {error.args[0].str()}") from None

    def cluster(self) -> Cluster:
        with self._explained():
            metadata = self._client.list_topics(self._settings.topic, timeout=self._timeout_s)
        return Cluster(metadata.cluster_id or "", len(metadata.brokers))

    def topic(self, name: str) -> Topic:
        with self._explained(name):
            asked = self._client.describe_topics(TopicCollection([name]), request_timeout=self._timeout_s)
            found = asked[name].result()
        replicas = min(len(partition.replicas) for partition in found.partitions)
        return Topic(name, str(found.topic_id), len(found.partitions), replicas)

    def first_offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def end_offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def offset_at(self, topic: str, partition: int, timestamp_ms: int) -> int:
        """The first offset with this timestamp or a later one; negative if there is none."""
        return self._offsets(topic, [partition], OffsetSpec.for_timestamp(timestamp_ms))[partition]

    def retention_ms(self, topic: str) -> int:
        """How long the topic keeps records; -1 is for ever."""
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._explained(topic):
            config = self._client.describe_configs([resource], request_timeout=self._timeout_s)
            return int(config[resource].result()["retention.ms"].value)

    def create_topic(self, name: str, partitions: int, replicas: int, retention_ms: int) -> None:
        config = {
            "retention.ms": str(retention_ms),
            "cleanup.policy": "delete",
            "min.insync.replicas": str(max(1, replicas - 1)),
            # The timestamp is the record's receipt time, which no producer's clock should decide.
            "message.timestamp.type": "LogAppendTime",
        }
        new = NewTopic(name, num_partitions=partitions, replication_factor=replicas, config=config)
        with self._explained():
            try:
                self._client.create_topics([new], request_timeout=max(30.0, self._timeout_s))[name].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise

    def _offsets(self, topic: str, partitions: Iterable[int], spec: OffsetSpec) -> dict[int, int]:
        wanted = {TopicPartition(topic, partition): spec for partition in partitions}
        if not wanted:
            return {}
        with self._explained(topic):
            answers = self._client.list_offsets(wanted, request_timeout=self._timeout_s)
            return {place.partition: answer.result().offset for place, answer in answers.items()}

    def _remember(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    @contextmanager
    def _explained(self, topic: str = "") -> Iterator[None]:
        self._client.poll(0)
        self._last_error = ""
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            if topic and error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
                raise TopicMissing(f"Kafka has no topic {topic}; run `speculapro migrate`") from None
            self._client.poll(0)  # delivers the connection's own error, which says more than "timed out"
            raise KafkaUnavailable(
                f"Kafka at {self._settings.kafka.brokers}: {self._last_error or error.str()}; "
                "check that it is running, and the SP_KAFKA_* settings"
            ) from None
